//! Uniform refinement: every cell becomes 4 or 8 of its own shape.

mod numbering;
mod template;

use std::sync::{Arc, OnceLock};
use std::thread;

use halogrid_comm::{Halo, Layout, Result, ensure_input};
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use crate::distribute::distribute;
use crate::groups::Side;
use crate::mesh::{Level, Origin, Table};
use crate::{Mesh, Shape};

pub(crate) use numbering::Numbering;
pub(crate) use template::Template;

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

    /// Which of its parent's cuts, as [`Shape::children`] counts them, has made a cell.
    #[doc(hidden)]
    #[inline]
    pub fn variant(&self, cell: usize) -> u8 {
        match &self.0.origin {
            Origin::File(_) => 0,
            Origin::Refinement { embeddings, .. } => embeddings[cell] / template::CHILDREN,
        }
    }

    /// The number of refinements after which the file's mesh has enough cells for `parts`.
    pub(crate) fn level_to_split(&self, parts: usize) -> usize {
        let wanted = if parts == 1 { 0 } else { CELLS_PER_PART.saturating_mul(parts as u64) };
        let in_file = self.cell_count() >> (self.dimension() * self.refinements());
        let counts = std::iter::successors(Some(in_file), |cells| cells.checked_mul(1 << self.dimension()));
        counts.take_while(|&cells| cells < wanted).count()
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

/// Refines this rank's part once. The children of cell `c` are `c * family..(c + 1) * family`,
/// both in global ids and in owned slots.
fn refine(coarse: &Mesh) -> Result<Mesh> {
    let dimension = coarse.dimension();
    let family = 1 << dimension;
    let (owned, local) = (coarse.cells().layout().owned_len(), coarse.cells().slots());
    let variant = |cell| match coarse.shape(cell) {
        Shape::Tetrahedron => {
            let inherited = match &coarse.0.origin {
                Origin::Refinement { embeddings, .. } => template::inherited_diagonal(embeddings[cell]),
                Origin::File(_) => None,
            };
            inherited.unwrap_or_else(|| template::best_diagonal(&coarse.cell_points(cell)))
        }
        _ => 0,
    };
    let variants: Vec<_> = (0..local).into_par_iter().map(variant).collect();
    let template = |cell: usize| Template::of(coarse.shape(cell), variants[cell]);
    let roles = numbering::roles(coarse);

    // Fine cells are first named `parent * family + child`. Ghosts are those that touch owned ones.
    let touches = |&name: &usize| template(name / family).children[name % family].touches & roles[name / family] != 0;
    let ghosts: Vec<_> = (owned * family..local * family).filter(touches).collect();
    let names = || (0..owned * family).into_par_iter().chain(ghosts.par_iter().copied());
    let embed = |name: usize| {
        let parent = name >> dimension;
        (parent as u32, Template::embedding(variants[parent], (name & (family - 1)) as u8))
    };
    let (parents, embeddings): (Vec<_>, Vec<_>) = names().map(embed).unzip();
    let shapes = parents.par_iter().map(|&parent| coarse.shape(parent as usize)).collect();

    let embedded_ghosts: Vec<_> = ghosts.iter().map(|&name| embed(name)).collect();
    let numbered = (0..dimension).map(|d| Numbering::new(coarse, d, &roles, &embedded_ghosts));
    let (numberings, mut halos): (Vec<_>, Vec<_>) = numbered.collect::<Result<_>>()?;
    let id = |&name: &usize| coarse.cells().id((name / family) as u32) * family as u64 + (name % family) as u64;
    halos.push(Halo::covering(&Layout::new(coarse.comm(), owned * family)?, ghosts.iter().map(id))?);

    let mut points = owned_points(coarse, &roles[..owned]);
    points.extend(halos[0].fetch(|vertex| points[vertex])?);

    let slot = |name: usize| match name < owned * family {
        true => Some(name),
        false => ghosts.binary_search(&name).ok().map(|ghost| owned * family + ghost),
    };
    let pieces = |&side: &Side| {
        let parent = side.cell as usize;
        template(parent).facets[usize::from(side.facet)].iter().filter_map(move |&(child, facet)| {
            Some(Side { cell: slot(parent * family + usize::from(child))? as u32, facet, ..side })
        })
    };
    let mut sides: Vec<_> = coarse.0.sides.par_iter().flat_map_iter(pieces).collect();
    sides.par_sort_unstable_by_key(|side| (side.cell, side.facet));

    let mut tables = vec![OnceLock::from(numberings[0].table(coarse, &parents, &embeddings))];
    tables.resize_with(dimension, OnceLock::new);
    let origin = Origin::Refinement { coarser: coarse.clone(), parents, embeddings };
    Ok(Mesh(Arc::new(Level { halos, tables, numberings, shapes, points, sides, origin })))
}

/// The centres of the hosts of owned vertices. Opposite corners are added first, so that the bits
/// do not depend on which cell leads.
fn owned_points(coarse: &Mesh, roles: &[u32]) -> Vec<[f64; 3]> {
    let centres = |(cell, &role): (usize, &u32)| {
        let (shape, vertices) = (coarse.shape(cell), coarse.cell_entities(cell, 0));
        numbering::led_hosts(shape, role, 0).map(move |host| {
            let corners = shape.entities(host.dimension)[host.index];
            let point = |i: usize| coarse.points()[vertices[usize::from(corners[i])] as usize];
            let (pairs, opposite) = (corners.len().div_ceil(2), corners.len() / 2);
            let sum = |axis: usize| (0..pairs).map(|i| point(i)[axis] + point(i + opposite)[axis]).sum::<f64>();
            [0, 1, 2].map(|axis| sum(axis) / (2 * pairs) as f64)
        })
    };
    roles.par_iter().enumerate().flat_map_iter(centres).collect()
}

/// Fills a refined mesh's table of dimension `d`.
///
/// The caller may be in a parallel loop whose other tasks wait for this very table. A thread of
/// their pool could steal one of them and wait for itself, so the work gets threads of its own.
#[cold]
pub(crate) fn table_on_demand(mesh: &Mesh, d: usize) -> Table {
    let Origin::Refinement { coarser, parents, embeddings } = &mesh.0.origin else {
        unreachable!("an unrefined mesh has all its tables");
    };
    let pool = ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
    let pool = pool.build().expect("threads can be started");
    let fill = || pool.install(|| mesh.0.numberings[d].table(coarser, parents, embeddings));
    thread::scope(|scope| scope.spawn(fill).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
