//! The surfaces that a file pairs. Gmsh pairs them to make a mesh periodic, but also just to make
//! their meshes match, so not all of them are to be joined.

use std::collections::{BTreeSet, HashMap, HashSet};

use halogrid_cell::sorted_key;
use halogrid_comm::{Result, ensure_input};
use nalgebra::Vector3;
use rayon::prelude::*;

use super::{Draft, Tie, name_elements};
use crate::incidences::{Bucket, Cells, Incidences, Use, sense};
use crate::{Boundary, Periodic};

/// The cure for pairs that cannot be joined.
pub(super) const NOT_PERIODIC: &str = "if paired faces are only to match, give them a condition, or set `mesh.periodic` \
                                       in a case file, and else the option `periodic`, to false";

/// An outer facet and its image.
struct FacetPair {
    keys: [[u32; 4]; 2],
    uses: [Use; 2],
}

impl Draft {
    /// The pairs of facets that `periodic` asks to join. It notes how many faces that joins.
    pub(super) fn chosen_pairs(&mut self, periodic: &Periodic) -> Result<Vec<Tie>> {
        let pairings = std::mem::take(&mut self.pairings);
        let excepted = match periodic {
            _ if pairings.is_empty() => return Ok(Vec::new()),
            Periodic::Apart => return Ok(Vec::new()),
            Periodic::Joined => HashSet::new(),
            Periodic::JoinedExcept(boundaries) => self.facets_on(boundaries),
        };
        let uses = self.outer_facets_from(pairings.iter().flatten().flatten().copied());
        let outer = |key: &[u32; 4]| uses.get(key).copied();
        let mut outer_from = HashMap::<u32, Vec<_>>::new();
        uses.keys().for_each(|key| outer_from.entry(key[0]).or_default().push(key));

        let is_embedded = self.space_dimension(self.bounds()) > self.dimension();
        let (mut chosen, mut partners) = (Vec::new(), HashMap::new());
        for pairing in pairings {
            let images = HashMap::<u32, u32>::from_iter(pairing.iter().map(|&[vertex, image]| (vertex, image)));
            let with_image = |key: &[u32; 4]| {
                let vertices = key.iter().filter(|&&vertex| vertex != u32::MAX);
                let image: Option<Vec<_>> = vertices.map(|vertex| images.get(vertex).copied()).collect();
                let image = sorted_key(image?.into_iter());
                (image != *key).then_some(FacetPair { keys: [*key, image], uses: [outer(key)?, outer(&image)?] })
            };
            let candidates = images.keys().filter_map(|vertex| outer_from.get(vertex)).flatten();
            let pairs = Vec::from_iter(candidates.copied().filter_map(with_image));
            if pairs.is_empty() || pairs.iter().flat_map(|pair| &pair.keys).any(|key| excepted.contains(key)) {
                continue;
            }
            let mut misfits = Vec::new();
            for pair in &pairs {
                let [a, b] = pair.keys;
                let has_two_images = *partners.entry(a).or_insert(b) != b || *partners.entry(b).or_insert(a) != a;
                // A surface may be joined with a twist, as the Möbius strip is.
                if has_two_images || !(is_embedded || self.fit_together(pair, &images)) {
                    misfits.extend(pair.uses.map(|using| self.cells.numbers[using.cell()]));
                }
            }
            ensure_input!(
                misfits.is_empty(),
                "`$Periodic` pairs faces in mirror image, or one with several, which cannot be joined (those of {}); for \
                 a periodic mesh, pair opposite sides by a translation or a rotation; {NOT_PERIODIC}",
                name_elements(misfits)
            );
            chosen.extend(self.ties_of(&pairs, &images));
        }
        chosen.sort_unstable_by_key(|tie: &Tie| tie.key(0));
        chosen.dedup_by_key(|tie| tie.key(0));
        self.properties.joins.periodic_faces = partners.len() as u64;
        Ok(chosen)
    }

    /// All surfaces are tied to the side that lies lower along one oblique direction, so no chain of ties is a circle.
    fn ties_of(&self, pairs: &[FacetPair], images: &HashMap<u32, u32>) -> Vec<Tie> {
        const DIRECTION: Vector3<f64> = Vector3::new(0.8147, 0.5469, 0.1576);
        let (cells, d) = (Cells::of(&self.cells, self.points.len()), self.dimension() - 1);
        let tie = |pair: &FacetPair| Tie(cells.corners(pair.uses[0], d).map(|own| [own, images[&own]]).collect());
        let mut ties = Vec::from_iter(pairs.iter().map(tie));
        ties.sort_unstable();
        let height = |vertex: u32| DIRECTION.dot(&Vector3::from(self.points[vertex as usize]));
        if ties.iter().flat_map(|tie| &tie.0).map(|&[own, image]| height(own) - height(image)).sum::<f64>() < 0.0 {
            ties.iter_mut().flat_map(|tie| &mut tie.0).for_each(|pair| pair.reverse());
        }
        ties
    }

    /// The outer facets whose lowest vertex is one of `vertices`.
    pub(super) fn outer_facets_from(&self, vertices: impl Iterator<Item = u32>) -> HashMap<[u32; 4], Use> {
        let mut is_wanted = vec![false; self.points.len()];
        vertices.for_each(|vertex| is_wanted[vertex as usize] = true);
        let cells = Cells::of(&self.cells, self.points.len());
        let facets = Incidences::among(cells, self.dimension() - 1, |vertex| is_wanted[vertex as usize]);
        let outer = |bucket: Bucket<4>| bucket.entities.into_iter().filter(|facet| facet.uses == 1);
        facets.buckets().flat_map_iter(outer).map(|facet| (facet.key, facet.first)).collect()
    }

    /// The listed facets on any of `boundaries`. A name or a tag that the file lacks has none.
    fn facets_on(&self, boundaries: &[Boundary]) -> HashSet<[u32; 4]> {
        let groups = &self.facets.groups;
        let mut tags = BTreeSet::new();
        for boundary in boundaries {
            match boundary {
                Boundary::Named(name) => tags.extend(groups.names.get(name).into_iter().flatten()),
                Boundary::Tag(tag) => tags.extend([tag]),
                Boundary::All => tags.extend(groups.labels_by_tag().keys()),
                // What is outer is only known once the pairs are joined.
                Boundary::OuterExcept(_) => {}
            }
        }
        let labels = groups.labels_with(tags);
        let facets = self.facets.iter().filter(|facet| labels.contains(&facet.label));
        facets.map(|facet| facet.key()).collect()
    }

    /// Whether the two cells would lie on opposite sides of their joined facets.
    fn fit_together(&self, pair: &FacetPair, images: &HashMap<u32, u32>) -> bool {
        let ([a, b], d) = (pair.uses, self.dimension() - 1);
        let cells = Cells::of(&self.cells, self.points.len());
        let moved = cells.corners(a, d).map(|vertex| *images.get(&vertex).unwrap_or(&vertex));
        let are_opposed = sense(a.local(), moved) == -sense(b.local(), cells.corners(b, d));
        let is_mirrored = |using: Use| self.cells.geometry(using.cell(), &self.points).is_mirrored();
        are_opposed == (is_mirrored(a) == is_mirrored(b))
    }
}
