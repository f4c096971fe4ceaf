//! Uniform refinement: every cell becomes 2, 4 or 8 of its own shape, but a pyramid six
//! pyramids and four tetrahedra.

mod hanging;
mod local;
mod numbering;
mod template;

use std::sync::{Arc, OnceLock};

use halogrid_comm::{Halo, Layout, Result, ensure_input};
pub(crate) use numbering::Numbering;
use rayon::prelude::*;
pub(crate) use template::Template;
pub use template::reference_children;

use crate::connectivity::known_or_deferred;
use crate::distribute::distribute;
use crate::groups::Side;
use crate::mesh::{MeshLevel, Origin};
use crate::{Hanging, Mesh, Shape};

/// With this many cells a part, METIS balances well and cuts little.
const CELLS_PER_PART: u64 = 200;

/// The most cells on a rank. A cell brings about three edges and three faces.
const MAX_CELLS_PER_RANK: usize = Layout::MAX_OWNED / 4;

impl Mesh {
    /// The mesh with every edge halved `times` times. It keeps the coarser levels.
    ///
    /// A mesh with too few cells to balance is refined whole and split again. After that, each
    /// rank refines only its own part. The cells are the same on any number of ranks.
    pub fn refined(&self, times: usize) -> Result<Self> {
        let comm = self.comm();
        comm.together(|| {
            self.ensure_room(times)?;
            let target = self.refinements() + times;
            let split_level = self.level_to_split(comm.size()).min(target);
            let mut mesh = self.clone();
            if split_level > self.refinements() {
                mesh = distribute(comm, |_| self.whole().refined(split_level))?;
            }
            (mesh.refinements()..target).try_fold(mesh, |mesh, _| refine(&mesh))
        })
    }

    /// The number of refinements after which the file's mesh has enough cells for `parts`.
    pub(crate) fn level_to_split(&self, parts: usize) -> usize {
        let wanted = if parts == 1 { 0 } else { CELLS_PER_PART.saturating_mul(parts as u64) };
        let in_file = self.levels().last().map_or(0, Self::cell_count);
        let counts = std::iter::successors(Some(in_file), |cells| cells.checked_mul(1 << self.dimension()));
        counts.take_while(|&cells| cells < wanted).count()
    }

    /// The index among the sides of [`Mesh::coarser`] of the one that a side is a piece of.
    pub(crate) fn parent_side(&self, side: usize) -> usize {
        let Origin::Refinement { coarser, parents, embeddings } = &self.0.origin else { return side };
        let Side { cell, facet, .. } = self.0.sides[side];
        let (parent, embedding) = (parents[cell as usize], embeddings[cell as usize]);
        let facets = &Template::of(coarser.shape(parent as usize), embedding / template::CHILDREN).facets;
        let whole = facets.iter().position(|pieces| pieces.contains(&(embedding % template::CHILDREN, facet)));
        let whole = (parent, whole.expect("a side lies in a facet of its cell's parent") as u8);
        coarser.0.sides.partition_point(|side| (side.cell, side.facet) < whole)
    }

    fn ensure_room(&self, times: usize) -> Result<()> {
        let comm = self.comm();
        let cells = self.cell_count() as f64 * 2f64.powf(self.dimension() as f64 * times as f64);
        let job = format!("refining {} cells {times} times", self.cell_count());
        let cells_per_rank = cells / comm.size() as f64;
        ensure_input!(
            cells_per_rank <= MAX_CELLS_PER_RANK as f64,
            "{job} gives {cells:.3e}, more than the limit of {MAX_CELLS_PER_RANK} a rank; refine \
             less, or use more ranks"
        );
        // A row in each table, a point, and scratch; half as much again on the coarser levels.
        let slots: usize = (0..self.dimension()).map(|d| self.stride(d)).sum();
        let bytes_per_cell = 1.5 * (size_of::<u32>() * slots + 64) as f64;
        comm.ensure_memory(cells_per_rank * bytes_per_cell, &job)
    }
}

/// Which variant of its parent's refinement template, as [`reference_children`] counts them, has made a cell.
#[inline]
pub fn template_variant(mesh: &Mesh, cell: usize) -> u8 {
    match &mesh.0.origin {
        Origin::Unrefined(_) => 0,
        Origin::Refinement { embeddings, .. } => embeddings[cell] / template::CHILDREN,
    }
}

/// Where the children of the owned cells lie: parent by parent, in global ids as in slots.
struct ChildRanges {
    dimension: usize,
    /// The first child of each cell and the end of the last; empty if all have 2ᵈ.
    starts: Vec<usize>,
}

impl ChildRanges {
    fn new(coarse: &Mesh) -> Self {
        let mut starts = Vec::new();
        if coarse.has_pyramids() {
            starts.push(0);
            for cell in 0..coarse.cells().layout().owned_len() {
                starts.push(starts[cell] + Template::of(coarse.shape(cell), 0).children.len());
            }
        }
        Self { dimension: coarse.dimension(), starts }
    }

    #[inline]
    fn first(&self, parent: usize) -> usize {
        self.starts.get(parent).copied().unwrap_or(parent << self.dimension)
    }

    /// The parent of a fine cell, and which of its children that is.
    #[inline]
    fn name(&self, cell: usize) -> ChildId {
        let after = self.starts.partition_point(|&start| start <= cell);
        let parent = after.checked_sub(1).unwrap_or(cell >> self.dimension);
        (parent as u32, (cell - self.first(parent)) as u8)
    }
}

/// A fine cell, as its parent and its place among the children.
type ChildId = (u32, u8);

/// Refines this rank's part once. Without pyramids, the children of cell c are 2ᵈc..2ᵈ(c + 1).
fn refine(coarse: &Mesh) -> Result<Mesh> {
    let dimension = coarse.dimension();
    let (owned, local) = (coarse.cells().layout().owned_len(), coarse.cells().slots());
    let variant = |cell| {
        let inherited = match &coarse.0.origin {
            _ if coarse.shape(cell) != Shape::Tetrahedron => Some(0),
            Origin::Refinement { embeddings, .. } if coarse.geometry_order() == 1 => {
                template::inherited_diagonal(embeddings[cell])
            }
            _ => None,
        };
        inherited.unwrap_or_else(|| template::best_variant(&coarse.geometry(cell)))
    };
    let variants: Vec<_> = (0..local).into_par_iter().map(variant).collect();
    let template = |cell: u32| Template::of(coarse.shape(cell as usize), variants[cell as usize]);
    let child = |(parent, child): ChildId| &template(parent).children[usize::from(child)];
    let (roles, child_ranges) = (numbering::roles(coarse), ChildRanges::new(coarse));
    let layout = Layout::new(coarse.comm(), child_ranges.first(owned))?;

    let pieces_of = |whole| {
        let &Hanging { cell, master, .. } = whole;
        let pieces = hanging::pieces(coarse, whole, [cell, master].map(template));
        pieces.map(move |piece| ((cell, piece.cell as u8), (master, piece.master as u8), piece))
    };
    let hanging: Vec<_> = coarse.0.hanging.par_iter().flat_map_iter(pieces_of).collect();

    // Ghosts are the fine cells that touch owned ones, and the masters of those.
    let children = |parent: u32| (0..template(parent).children.len() as u8).map(move |child| (parent, child));
    let touches = |&name: &ChildId| child(name).touches & roles[name.0 as usize] != 0;
    let mut ghosts: Vec<_> = (owned as u32..local as u32).flat_map(children).filter(touches).collect();
    ghosts.extend(hanging.iter().map(|&(_, master, _)| master).filter(|master| master.0 as usize >= owned));
    ghosts.sort_unstable();
    ghosts.dedup();
    let names =
        (0..layout.owned_len()).into_par_iter().map(|cell| child_ranges.name(cell)).chain(ghosts.par_iter().copied());
    let embed = |(parent, child): ChildId| (parent, Template::embedding(variants[parent as usize], child));
    let (parents, embeddings): (Vec<_>, Vec<_>) = names.clone().map(embed).unzip();
    let shape = |name: ChildId| if coarse.has_pyramids() { child(name).shape } else { coarse.shape(name.0 as usize) };
    let shapes = names.map(shape).collect();

    let embedded_ghosts: Vec<_> = ghosts.iter().copied().map(embed).collect();
    let numbered = (0..dimension).map(|d| Numbering::new(coarse, d, &roles, &embedded_ghosts));
    let (numberings, mut halos): (Vec<_>, Vec<_>) = numbered.collect::<Result<_>>()?;
    let firsts = coarse.cells().fetch(|parent| layout.owned().start + child_ranges.first(parent) as u64)?;
    let id = |&(parent, child): &ChildId| firsts[parent as usize - owned] + u64::from(child);
    halos.push(Halo::covering(&layout, ghosts.iter().map(id))?);

    let mut points = owned_points(coarse, &roles[..owned]);
    points.extend(halos[0].fetch(|vertex| points[vertex])?);

    let slot = |name: ChildId| {
        if (name.0 as usize) < owned {
            Some(child_ranges.first(name.0 as usize) as u32 + u32::from(name.1))
        } else {
            ghosts.binary_search(&name).ok().map(|ghost| (layout.owned_len() + ghost) as u32)
        }
    };
    let pieces = |&side: &Side| {
        let pieces = template(side.cell).facets[usize::from(side.facet)].iter();
        pieces.filter_map(move |&(child, facet)| Some(Side { cell: slot((side.cell, child))?, facet, ..side }))
    };
    let mut sides: Vec<_> = coarse.0.sides.par_iter().flat_map_iter(pieces).collect();
    sides.par_sort_unstable_by_key(|side| (side.cell, side.facet));

    let placed = |(cell, master, piece)| Some(Hanging { cell: slot(cell)?, master: slot(master)?, ..piece });
    let mut hanging: Vec<_> = hanging.into_iter().filter_map(placed).collect();
    hanging.sort_unstable_by_key(|hanging| (hanging.cell, hanging.facet));

    let tables = known_or_deferred([numberings[0].connectivity(coarse, &parents, &embeddings)], dimension);
    let origin = Origin::Refinement { coarser: coarse.clone(), parents, embeddings };
    Ok(Mesh(Arc::new(MeshLevel {
        halos: known_or_deferred(halos, dimension + 1),
        tables,
        numberings,
        shapes,
        points,
        sides,
        sides_by_label: OnceLock::new(),
        hanging,
        properties: coarse.0.properties,
        origin,
    })))
}

/// The centres of the hosts of owned vertices. Opposite corners are added first, so that the bits
/// of a straight mesh do not depend on which cell leads.
fn owned_points(coarse: &Mesh, roles: &[u32]) -> Vec<[f64; 3]> {
    let centres = |(cell, &role): (usize, &u32)| {
        let (shape, vertices) = (coarse.shape(cell), coarse.cell_entities(cell, 0));
        let curve = coarse.curve(cell);
        numbering::led_hosts(shape, role, 0).map(move |host| {
            let corners = shape.entities(host.dimension)[host.index];
            if let Some(curve) = curve.as_ref().filter(|_| host.dimension > 0) {
                return curve.map(template::centre_of(shape, corners)).0;
            }
            let point = |i: usize| coarse.points()[vertices[usize::from(corners[i])] as usize];
            let (pairs, opposite) = (corners.len().div_ceil(2), corners.len() / 2);
            let sum = |axis: usize| (0..pairs).map(|i| point(i)[axis] + point(i + opposite)[axis]).sum::<f64>();
            [0, 1, 2].map(|axis| sum(axis) / (2 * pairs) as f64)
        })
    };
    roles.par_iter().enumerate().flat_map_iter(centres).collect()
}
