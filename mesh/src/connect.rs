//! Makes a whole mesh of a draft: matches the facets of its cells, checks them, and finds its sides.

use std::sync::{Arc, OnceLock};

use halogrid_cell::Label;
use halogrid_comm::{Comm, Error, Halo, Layout, Result, ensure_input};
use rayon::prelude::*;

use crate::connectivity::known_or_deferred;
use crate::draft::{Draft, name_elements};
use crate::groups::Side;
use crate::hanging;
use crate::incidences::{Bucket, Cells, Entity, Incidences, Use};
use crate::mesh::{Mesh, MeshLevel, Origin, Unrefined};

/// What the facets of one bucket contribute.
#[derive(Default)]
struct Findings {
    sides: Vec<Side>,
    /// The cells that overlap a neighbour.
    tangled: Vec<usize>,
    /// The numbers of the listed facets that no cell has.
    strays: Vec<u64>,
}

impl Draft {
    /// The whole mesh on the one rank of `comm`, with its cells and vertices in their present order.
    pub(crate) fn connect(mut self, comm: &Comm) -> Result<Mesh> {
        let mut sides = self.sides()?;
        let lone = sides.iter().filter(|side| side.outer).map(|side| Use::new(side.cell as usize, side.facet.into()));
        let hanging = hanging::find(&self, || lone.collect());
        hanging::mark_interior_sides(&mut sides, &hanging, &mut self.facets.groups, !self.facets.shapes.is_empty());
        self.properties.has_hanging_nodes = !hanging.is_empty();
        self.properties.is_anisotropic |=
            hanging.iter().any(|part| part.is_anisotropic(self.cells.shapes[part.cell as usize]));

        let (dimension, marks) = (self.dimension(), self.take_marks());
        let mut cells = self.cells;
        cells.curves.resize(if self.properties.has_curves() { cells.len() } else { 0 }, None);
        let halo = |count| Halo::with_ghosts(&Layout::new(comm, count)?, Vec::new());
        let mut halos = Vec::from_iter((0..=dimension).map(|_| OnceLock::new()));
        (halos[0], halos[dimension]) = (halo(self.points.len())?.into(), halo(cells.len())?.into());
        Ok(Mesh(Arc::new(MeshLevel {
            halos: halos.into(),
            tables: known_or_deferred([cells.connectivity], dimension),
            numberings: Vec::new(),
            shapes: cells.shapes,
            points: self.points,
            sides,
            sides_by_label: OnceLock::new(),
            hanging,
            properties: self.properties,
            origin: Origin::Unrefined(Box::new(Unrefined {
                cell_groups: cells.groups,
                facet_groups: self.facets.groups,
                labels: cells.labels.into(),
                curves: cells.curves,
                numbers: cells.numbers.into(),
                marks,
                data: self.data.into(),
                midpoints: self.midpoints,
                ties: self.ties,
                ..Unrefined::default()
            })),
        })))
    }

    /// The uses of the cells' facets.
    pub(crate) fn facet_incidences(&self) -> Incidences<'_, 4> {
        Incidences::new(Cells::of(&self.cells, self.points.len()), self.dimension() - 1)
    }

    /// The same for the listed facets, each of which uses itself.
    pub(crate) fn listed_incidences(&self) -> Incidences<'_, 4> {
        Incidences::new(Cells::of(&self.facets, self.points.len()), self.dimension() - 1)
    }

    /// Both sides of the listed facets, and the outer ones. It refuses a tangled mesh.
    fn sides(&mut self) -> Result<Vec<Side>> {
        let unlisted = self.facets.is_empty().then(|| self.facets.groups.default_label());
        let (facets, listed) = (self.facet_incidences(), self.listed_incidences());
        let buckets = facets.buckets().zip(listed.buckets());
        let found: Vec<_> = buckets.map(|(facets, listed)| self.examine(&facets, &listed, unlisted)).collect();

        self.ensure_untangled(found.iter().flat_map(|found| found.tangled.iter().copied()))?;
        let strays = Vec::from_iter(found.iter().flat_map(|found| found.strays.iter().copied()));
        ensure_input!(
            strays.is_empty(),
            "no cell has boundary {} as a face; remove such elements, or save the cells that they \
             bound too (in Gmsh, by putting those in a physical group)",
            name_elements(strays)
        );
        let mut sides = Vec::from_iter(found.iter().map(|found| &found.sides[..])).concat();
        sides.par_sort_unstable_by_key(|side| Use::new(side.cell as usize, side.facet.into()));
        Ok(sides)
    }

    fn examine(&self, facets: &Bucket<4>, listed: &Bucket<4>, unlisted: Option<Label>) -> Findings {
        // Positive cells lie on opposite sides of a facet only if they see it turn in opposite senses.
        let is_tangled = |facet: &Entity<4>| match facet.uses {
            1 => false,
            2 => !self.properties.is_one_sided && !facet.is_opposed(),
            _ => true,
        };
        let mut found = Findings::default();
        if facets.entities.iter().any(is_tangled) {
            found.tangled.extend(facets.uses().filter(|(_, facet)| is_tangled(facet)).map(|(using, _)| using.cell()));
        }
        let side = |using: Use, outer, label| Side {
            cell: using.cell() as u32,
            facet: using.local() as u8,
            outer,
            hangs: false,
            label,
        };
        let label = |listed: &Entity<4>| self.facets.labels[listed.first.cell()];
        for facet in facets.entities.iter().filter(|facet| facet.uses == 1) {
            found.sides.push(side(facet.first, true, listed.find(&facet.key).map(label).or(unlisted)));
        }
        for listed in &listed.entities {
            match facets.find(&listed.key) {
                None => found.strays.push(self.facets.numbers[listed.first.cell()]),
                Some(Entity { uses: 1, .. }) => {}
                Some(facet) => {
                    found.sides.extend([facet.first, facet.last].map(|using| side(using, false, Some(label(listed)))));
                }
            }
        }
        found
    }

    fn ensure_untangled(&self, tangled: impl Iterator<Item = usize>) -> Result<()> {
        let (mirrored, others): (Vec<_>, Vec<_>) = tangled.partition(|&cell| self.mirrored.get(cell) == Some(&true));
        // The folded cells are those whose orientation in the file is the less common one.
        let suspects =
            if 2 * self.count_mirrored() > self.cells.len() { [others, mirrored] } else { [mirrored, others] };
        suspects.iter().find(|cells| !cells.is_empty()).map_or(Ok(()), |cells| {
            Err(Error::Input(format!(
                "the mesh is tangled: inverted cells overlap their neighbours ({}); move their \
                 vertices back, or mesh that part again",
                name_elements(cells.iter().map(|&cell| self.cells.numbers[cell]).collect())
            )))
        })
    }
}
