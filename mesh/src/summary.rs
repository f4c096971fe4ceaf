//! What `halogrid mesh` tells about a mesh.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use halogrid_cell::arrays::GRAIN;
use halogrid_cell::quadrature::{MAX_DEGREE, rule};
use halogrid_cell::{Geometry, Groups, Label};
use halogrid_comm::{Result, ensure_input};
use nalgebra::Vector3;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::groups::cell_label;
use crate::partition::Graph;
use crate::{Contact, Joins, Mesh, Shape};

/// How many of the worst cells are named.
const WORST_CELLS: usize = 5;

/// A mesh's counts, sizes, groups and worst cells.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// That of the cells: 1, 2 or 3.
    pub dimension: usize,
    /// The number of coordinates.
    pub space_dimension: usize,
    /// The highest degree of a cell's map: 1 if all are straight-sided.
    pub geometry_order: usize,
    /// Whether opposite sides are joined.
    pub periodic: bool,
    /// The faces of the file that were joined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub joined: Option<Joins>,
    /// Where parts touch or overlap without sharing faces.
    pub contacts: Vec<Contact>,
    /// The number of faces that are a part of a larger one.
    pub hanging_faces: u64,
    /// The number of cells.
    pub cells: u64,
    /// The number of vertices that cells use.
    pub vertices: u64,
    /// The number of faces; of edges, in two dimensions.
    pub faces: u64,
    /// The number of faces that touch one cell only.
    pub boundary_faces: u64,
    /// The volume; the area in two dimensions, and the length in one.
    pub volume: f64,
    /// The number of cells of each shape.
    pub shapes: BTreeMap<Shape, u64>,
    /// The groups of cells.
    pub regions: Vec<Group>,
    /// The groups of faces.
    pub boundaries: Vec<Group>,
    /// The most distorted cells of the file, worst first.
    pub worst_cells: Vec<CellQuality>,
    /// From [`Mesh::summary_in_parts`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<Partition>,
}

/// A named group, or a tag that has no name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// Its name in the file.
    pub name: Option<String>,
    /// The tags that make it up.
    pub tags: Vec<i32>,
    /// The number of its cells or faces.
    pub count: u64,
    /// Their volume, area or length.
    pub measure: f64,
}

/// How distorted a cell is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CellQuality {
    /// Its number in the file.
    pub element: u64,
    /// Its shape.
    pub shape: Shape,
    /// 1/κ of the map from a regular cell, at the worst corner: 1 is ideal and 0 is flat.
    pub quality: f64,
}

/// How well a mesh splits.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Partition {
    /// The number of parts.
    pub parts: usize,
    /// The cells of the smallest part.
    pub smallest: u64,
    /// The cells of the largest part.
    pub largest: u64,
    /// The largest part over the mean.
    pub balance: f64,
    /// The number of faces between different parts.
    pub cut: u64,
}

/// A partial sum is looked for among this many.
const RECENT_LABELS: usize = 8;

/// A count and a measure. Both are fractions while an interior facet has been seen from one side.
type Total = [f64; 2];

fn add([a, b]: Total, [c, d]: Total) -> Total {
    [a + c, b + d]
}

impl Mesh {
    /// Counts and measures the mesh, on all ranks.
    pub fn summary(&self) -> Result<Summary> {
        self.comm().together(|| {
            let (comm, dimension, file) = (self.comm(), self.dimension(), self.unrefined());
            let [regions, boundaries] = self.group_totals()?;
            let outer = self.owned_sides().iter().filter(|side| side.outer).count() as u64;
            let hanging = self.hanging_facets().iter().filter(|facet| !facet.is_tie()).count();
            Ok(Summary {
                dimension,
                space_dimension: self.space_dimension(),
                geometry_order: self.geometry_order(),
                periodic: self.is_periodic(),
                joined: self.joins(),
                contacts: comm.broadcast(|| Ok(self.whole().contacts()))?,
                hanging_faces: comm.all_reduce(hanging as u64, |a, b| a + b)?,
                cells: self.cell_count(),
                vertices: self.entities(0).layout().global_len(),
                faces: self.entities(dimension - 1).layout().global_len(),
                boundary_faces: comm.all_reduce(outer, |a, b| a + b)?,
                volume: regions.iter().map(|[_, volume]| volume).sum(),
                shapes: self.shape_counts()?,
                regions: list(&file.cell_groups, &regions),
                boundaries: list(&file.facet_groups, &boundaries),
                worst_cells: comm.broadcast(|| Ok(self.whole().worst_cells()))?,
                partition: None,
            })
        })
    }

    /// Like [`Mesh::summary`], with the partition that a run on `parts` ranks would get.
    pub fn summary_in_parts(&self, parts: usize) -> Result<Summary> {
        ensure_input!(parts > 0, "a mesh cannot be split into 0 parts; ask for at least 1");
        let partition = Some(self.comm().broadcast(|| self.partition(parts))?);
        Ok(Summary { partition, ..self.summary()? })
    }

    /// The regions and the boundaries of [`Mesh::summary`], without the rest.
    pub fn groups(&self) -> Result<[Vec<Group>; 2]> {
        let [regions, boundaries] = self.group_totals()?;
        Ok([list(&self.unrefined().cell_groups, &regions), list(&self.unrefined().facet_groups, &boundaries)])
    }

    /// The total of each label of the cells, and of each label of the facets.
    fn group_totals(&self) -> Result<[Vec<Total>; 2]> {
        let (dimension, file) = (self.dimension(), self.unrefined());
        let (cells, sides) = (self.cells().layout().owned_len(), self.owned_sides());
        // Volumes of polynomial cells are exact. The rest converge fast, and faster on finer levels.
        let degree = dimension * self.geometry_order() + 16usize.saturating_sub(4 * self.refinements());
        let rules = Shape::ALL.map(|shape| {
            let straight = if shape.is_simplex() { 0 } else { 2 };
            let is_polynomial = shape.dimension() == self.space_dimension() && !self.is_nurbs();
            let curved = if is_polynomial { dimension * self.geometry_order() - 1 } else { degree.min(MAX_DEGREE) };
            [straight, curved].map(|degree| rule(shape, degree))
        });
        let measure = |part: Geometry| part.measure(&rules[part.shape as usize][usize::from(part.is_curved())]);
        let volume = |cell| match (self.cell_entities(cell, 0), self.shape(cell), self.curve(cell)) {
            (&[a, b, c, d], Shape::Tetrahedron, None) => {
                let [a, b, c, d] = [a, b, c, d].map(|vertex| Vector3::from(self.points()[vertex as usize]));
                (b - a).cross(&(c - a)).dot(&(d - a)) / 6.0
            }
            (&[a, b, c, d, e, f, g, h], Shape::Hexahedron, None) => {
                hexahedron_volume([a, b, c, d, e, f, g, h].map(|vertex| self.points()[vertex as usize].into()))
            }
            _ => measure(self.geometry(cell)),
        };
        let regions =
            self.totals(&file.cell_groups, cells, |cell| Some((cell_label(self, cell), [1.0, volume(cell)])))?;
        let boundaries = self.totals(&file.facet_groups, sides.len(), |i| {
            let side = &sides[i];
            let share = if side.outer { 1.0 } else { 0.5 };
            Some((side.label?, [share, share * measure(self.geometry(side.cell as usize).facet(side.facet.into()))]))
        })?;
        Ok([regions, boundaries])
    }

    fn shape_counts(&self) -> Result<BTreeMap<Shape, u64>> {
        let mut counts = [0; Shape::ALL.len()];
        (0..self.cells().layout().owned_len()).for_each(|cell| counts[self.shape(cell) as usize] += 1);
        let counts = self.comm().all_reduce(counts, |a, b| std::array::from_fn(|i| a[i] + b[i]))?;
        Ok(Shape::ALL.into_iter().zip(counts).filter(|&(_, count)| count > 0).collect())
    }

    /// For each label, the sum of its items over all ranks. Short partial sums limit round-off.
    fn totals(
        &self,
        groups: &Groups,
        items: usize,
        item: impl Fn(usize) -> Option<(Label, Total)> + Sync,
    ) -> Result<Vec<Total>> {
        let sums_from = |first: usize| {
            let mut sums = Vec::<(Label, Total)>::new();
            for (label, total) in (first..items.min(first + GRAIN)).filter_map(&item) {
                match sums.iter_mut().rev().take(RECENT_LABELS).find(|(own, _)| *own == label) {
                    Some((_, sum)) => *sum = add(*sum, total),
                    None => sums.push((label, total)),
                }
            }
            sums
        };
        let partial: Vec<_> = (0..items).into_par_iter().step_by(GRAIN).map(sums_from).collect();
        let mut totals = vec![Total::default(); groups.tags.len()];
        for (label, total) in partial.into_iter().flatten() {
            totals[label as usize] = add(totals[label as usize], total);
        }
        self.comm().all_reduce(totals, |a, b| a.into_iter().zip(b).map(|(a, b)| add(a, b)).collect())
    }

    fn worst_cells(&self) -> Vec<CellQuality> {
        let rate = |(cell, &element)| {
            let shape = self.shape(cell);
            CellQuality { element, shape, quality: self.geometry(cell).quality() }
        };
        let mut cells: Vec<_> = self.unrefined().numbers.par_iter().enumerate().map(rate).collect();
        cells.par_sort_unstable_by(|a, b| a.quality.total_cmp(&b.quality).then(a.element.cmp(&b.element)));
        cells.iter().take(WORST_CELLS).cloned().collect()
    }

    /// Later refinements multiply the cells of all parts alike, but for pyramids, and likewise the cut faces.
    fn partition(&self, parts: usize) -> Result<Partition> {
        let level = self.level_to_split(parts).min(self.refinements());
        let (later, dimension) = (self.refinements() - level, self.dimension());
        let mesh = self.whole().refined(level)?;
        let graph = Graph::dual(&mesh);
        let owners = graph.split(parts)?;
        // Parts beyond the number of cells are empty, and one stands for them all.
        let mut sizes = vec![0u64; parts.min(owners.len() + 1)];
        let mut cut = 0;
        for (cell, &owner) in owners.iter().enumerate() {
            let usual = 1 << (dimension * later);
            sizes[owner as usize] +=
                if mesh.shape(cell) == Shape::Pyramid { 2 * usual - 6u64.pow(later as u32) } else { usual };
            cut += graph.links(cell).filter(|&(other, _)| owners[other] < owner).count() as u64;
        }
        sizes.sort_unstable();
        let (smallest, largest) = (sizes[0], sizes[sizes.len() - 1]);
        let balance = largest as f64 * parts as f64 / self.cell_count() as f64;
        Ok(Partition { parts, smallest, largest, balance, cut: cut << ((dimension - 1) * later) })
    }
}

/// That of the trilinear map: Grandy, "Efficient computation of volume of hexahedral cells", UCRL-ID-128886 (1997).
fn hexahedron_volume([a, b, c, d, e, f, g, h]: [Vector3<f64>; 8]) -> f64 {
    let triple = |u: Vector3<f64>, v: Vector3<f64>, w: Vector3<f64>| u.dot(&v.cross(&w));
    let sum = triple((g - b) + (h - a), g - d, c - a)
        + triple(h - a, (g - d) + (f - a), g - e)
        + triple(g - b, f - a, (g - e) + (c - a));
    sum / 12.0
}

/// The named groups and the other tags, ordered by tag.
fn list(groups: &Groups, totals: &[Total]) -> Vec<Group> {
    let group = |name: Option<&String>, tags: Vec<i32>| {
        let labels = groups.labels_with(&tags);
        let [count, measure] = labels.iter().map(|&label| totals[label as usize]).fold([0.0; 2], add);
        Group { name: name.cloned(), tags, count: count as u64, measure }
    };
    let named = groups.names.iter().map(|(name, tags)| group(Some(name), tags.iter().copied().collect()));
    let has_name: BTreeSet<_> = groups.names.values().flatten().collect();
    let unnamed = groups.labels_by_tag().keys().filter(|tag| !has_name.contains(tag));
    let mut all: Vec<_> = named.chain(unnamed.map(|&tag| group(None, vec![tag]))).collect();
    all.sort_by(|a, b| a.tags.cmp(&b.tags));
    all
}

/// Ten significant digits, without trailing zeros.
fn rounded(value: f64) -> String {
    format!("{:?}", format!("{value:.9e}").parse().unwrap_or(value))
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let measures = &["count", "length", "area", "volume"][self.dimension - 1..];
        let shapes: Vec<_> = self.shapes.iter().map(|(shape, count)| format!("{shape}: {count}")).collect();
        writeln!(f, "cells      {} ({})", self.cells, shapes.join(", "))?;
        let features = [
            (self.geometry_order > 1).then(|| format!("curved, of order {}", self.geometry_order)),
            (self.space_dimension > self.dimension)
                .then(|| format!("{}D in {}D", self.dimension, self.space_dimension)),
            self.periodic.then(|| "periodic".into()),
            (self.hanging_faces > 0).then(|| format!("non-conforming, with {} hanging faces", self.hanging_faces)),
        ];
        if features.iter().any(Option::is_some) {
            writeln!(f, "geometry   {}", Vec::from_iter(features.into_iter().flatten()).join("; "))?;
        }
        if let Some(joins) = self.joined {
            writeln!(f, "{joins}")?;
        }
        writeln!(f, "vertices   {}", self.vertices)?;
        writeln!(f, "faces      {} ({} on the boundary)", self.faces, self.boundary_faces)?;
        write!(f, "{:10} {}", measures[1], rounded(self.volume))?;
        for (kind, groups, items, measured) in
            [("region", &self.regions, "cells", measures[1]), ("boundary", &self.boundaries, "faces", measures[0])]
        {
            for Group { name, tags, count, measure } in groups {
                let name = name.as_ref().map_or(String::new(), |name| format!("`{name}`, "));
                let tags = tags.iter().map(i32::to_string).collect::<Vec<_>>().join(" ");
                write!(f, "\n{kind:10} {name}tag {tags}: {count} {items}, {measured} {}", rounded(*measure))?;
            }
        }
        for contact in &self.contacts {
            write!(f, "\ncontact    {contact}")?;
        }
        for CellQuality { element, shape, quality } in &self.worst_cells {
            write!(f, "\nworst      element {element} ({shape}): quality {quality:.3}")?;
        }
        if let Some(Partition { parts, smallest, largest, balance, cut }) = self.partition {
            write!(f, "\nparts      {parts} of {smallest} to {largest} cells: balance {balance:.3}, cut {cut} faces")?;
        }
        Ok(())
    }
}
