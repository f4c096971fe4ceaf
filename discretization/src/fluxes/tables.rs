//! The tables of multigrid on fluxes, and the operations on them.
//!
//! The children of an owned cell `c` are `8c..8c + 8`, and have its shape. The *owner* of a face is the lower of its
//! cells. The rank of that cell owns the face, and numbers its faces cell by cell. Ghost cells and ghost faces come
//! after the owned ones.

use std::sync::Arc;

use halogrid_comm::{Halo, Result};
use halogrid_linalg::backend::{Buffer, Exchange, Memory, Real};
use halogrid_linalg::{Csr, Device, Matrix, Terms};

/// No link, no face, or the end of a list.
pub(super) const NONE: u32 = u32::MAX;
/// The most sides of a cell.
pub(super) const MAX_SIDES: usize = 6;
/// The most cells that a [`link`] can name.
pub(super) const MAX_CELLS: usize = 1 << 26;
/// The room for the fine faces to which a side of a cell contributes.
pub(super) const MAX_SHARES: usize = 16;

/// In an entry of [`Cells::faces`]: the unknown is the flux into the cell, not out of it.
pub(super) const INWARD: u32 = 1;
/// In an entry of [`Cells::faces`]: this cell is the face's owner.
pub(super) const OWNER: u32 = 2;
/// In [`Templates::places`]: the child's side lies on a side of its parent.
pub(super) const OUTER: u32 = 1 << 8;
/// In [`Templates::places`] and [`Templates::across`]: the side has three corners, not four.
pub(super) const TRIANGLE: u32 = 1 << 9;

/// A side of a cell, with a number below 4 that names one of its corners or edges.
#[inline(always)]
pub(super) const fn link(cell: usize, side: usize, corner: usize) -> u32 {
    (cell << 5 | side << 2 | corner) as u32
}

/// The inverse of [`link`].
#[inline(always)]
pub(super) const fn unlink(link: u32) -> (usize, usize, usize) {
    ((link >> 5) as usize, (link >> 2 & 7) as usize, (link & 3) as usize)
}

/// The cells of a level. The corners of a side run anticlockwise, seen from outside.
pub(super) struct Cells {
    /// The length of a cell's row in the tables below. A smaller cell's row ends in [`NONE`].
    pub(super) sides: usize,
    /// The [`link`] to the other cell's view of each side, with the corner there that is corner 0
    /// here; or [`NONE`] on the boundary.
    pub(super) links: Buffer<u32>,
    /// For each side `4 · face`, with [`OWNER`] and [`INWARD`]; or [`NONE`] if it is essential.
    pub(super) faces: Buffer<u32>,
    /// For each face the [`link`] to it in its owner, with [`INWARD`]; or [`NONE`] if it is essential.
    pub(super) owners: Buffer<u32>,
}

/// The ways to cut a cell into eight; each table has an entry for each way. A side has four
/// *pieces*: one at each corner, and in a triangle last the middle, which is turned half round.
pub(super) struct Templates {
    /// `[child][side]`: what [`Cells::links`] has for a sibling. Or [`OUTER`] with the [`link`] to
    /// (piece, parent's side, the piece's corner that is like that side's corner 0).
    pub(super) places: Buffer<[[u32; MAX_SIDES]; 8]>,
    /// `[side]`: the [`link`]s to (child, side, that corner) of its pieces, then those to the inner
    /// faces that its flux reaches, in their owners.
    pub(super) shares: Buffer<[[u32; MAX_SHARES]; MAX_SIDES]>,
    /// `[side][edge]`: the [`link`] to that edge in its other side. Edge `k` starts at corner `k`.
    pub(super) across: Buffer<[[u32; 4]; MAX_SIDES]>,
    /// `[child][side][parent's side]`: the flux out of the one for a unit flux out of the other.
    pub(super) weights: Buffer<[[[f32; MAX_SIDES]; MAX_SIDES]; 8]>,
}

/// The local cells of a level, with the halo whose slots are their faces.
pub(super) struct Connectivity {
    pub(super) cells: Cells,
    pub(super) halo: Halo,
}

impl Connectivity {
    pub(super) fn upload(&self, device: &Device) -> Result<Self> {
        let Cells { sides, links, faces, owners } = &self.cells;
        let (links, faces, owners) = (device.upload(links)?, device.upload(faces)?, device.upload(owners)?);
        Ok(Self { cells: Cells { sides: *sides, links, faces, owners }, halo: self.halo.clone() })
    }
}

/// The cutting of a rank's cells. The *name* of a fine cell is `8 · parent + child`, which for an owned one is its slot.
pub(super) struct Refinement {
    pub(super) coarse: Arc<Connectivity>,
    pub(super) templates: Arc<Templates>,
    /// The number of owned coarse cells.
    pub(super) parents: usize,
    /// The entry of `templates` for each coarse cell; any, if none of its children is here.
    pub(super) kinds: Buffer<u8>,
    /// The name of each fine ghost cell.
    pub(super) ghost_names: Buffer<u32>,
    /// For each name after those of the owned cells, its slot or [`NONE`].
    pub(super) ghost_cells: Buffer<u32>,
    /// For each fine ghost cell, 1 if a lower rank owns it.
    pub(super) is_lower: Buffer<u8>,
}

/// The edge-face incidence, which is the curl `C`. Its column for an edge is a unit flux through the *ring* of faces
/// around that. A ring on the boundary is open, and one that meets an essential face or no owned face is left out.
pub(super) struct EdgeFaces {
    /// Where each ring starts, and where the last one ends.
    pub(super) offsets: Buffer<u32>,
    /// In order around the edge: `2 · face`, plus 1 where the entry is −1.
    pub(super) faces: Buffer<u32>,
    /// For each edge of each face: `2 · (ring + 1)`, plus 1 where the entry is −1; or 0.
    pub(super) edges: Buffer<[u32; 4]>,
}

/// The diagonal of `CᵀAC`.
pub(super) struct EdgeEnergies {
    /// `cᵢᵀ A cᵢ`, times the share of the ring's faces that this rank owns. So a sum over the ranks counts it once.
    pub(super) diagonal: Buffer<f64>,
    /// `1 / cᵢᵀ A cᵢ`, or zero where that is not positive.
    pub(super) inverse: Buffer<f64>,
    /// The least and the most of `cᵢᵀ diag(A) cᵢ / |cᵢᵀ A cᵢ|`: how much of `A` cancels.
    pub(super) cancellation: [f64; 2],
}

/// A vector with a value for each face.
#[derive(Clone, Copy)]
pub(super) struct WithGhosts<'a, T> {
    pub(super) owned: &'a Buffer<T>,
    pub(super) ghosts: &'a Buffer<T>,
}

/// A matrix with a row and a column for each face.
pub(super) struct Overlapped<'a> {
    pub(super) own: &'a Matrix,
    /// The face of each of its ghost columns, or [`NONE`].
    pub(super) ghost_slots: Buffer<u32>,
    /// All of one length. An entry whose column is no face here has [`NONE`].
    pub(super) ghost_rows: Csr,
}

impl<'a> Overlapped<'a> {
    /// Fetches the rows of the ghost faces. Collective.
    pub(super) fn new(own: &'a Matrix, Connectivity { cells, halo }: &Connectivity) -> Result<Self> {
        let (device, count, length) = (own.device(), halo.ghosts().len(), 2 * cells.sides - 1);
        let (packed, mut scatter) = (device.pack_rows(own, halo.shared(), length)?, halo.scatter().clone());
        scatter.outgoing.indices = (0..halo.shared().len() as u32).collect();
        let exchange = Exchange::new(device, &scatter, count, 2 * length)?;
        let fetched = exchange.fetch(&packed, 2 * length, || Ok(()))?;
        // The ghost columns of the own rows follow, to be turned into slots in the same pass.
        let ghost_columns = Vec::from_iter(own.halo().ghosts().iter().flat_map(|&id| [id as f64, 0.0]));
        let (columns, values) = device.unpack_rows(&fetched.extended(fetched.len(), &ghost_columns)?, halo)?;
        let mut ghost_slots = device.unset(own.halo().ghosts().len())?;
        ghost_slots.copy_from(0, &columns, count * length..columns.len())?;
        let offsets = Vec::from_iter((0..=count).map(|row| (row * length) as u32));
        // A rank without ghosts saves the copy.
        let offsets = device.upload(if count > 0 { &offsets } else { &[] })?;
        let ghost_rows = Csr { offsets, columns, values, column_count: halo.slots() };
        Ok(Self { own, ghost_slots, ghost_rows })
    }
}

halogrid_linalg::operations! {
    /// `fine` is always the level that `step` makes.
    pub(super) trait FluxOps {
        /// The fine cells. Without `inward`, each unknown is the flux out of its owner. The faces of the ghost cells are
        /// not set yet, and a side whose owner is one of them has no face number.
        fn refine(&self, step: &Refinement, inward: Option<&Buffer<u8>>) -> Result<Cells>;
        /// Replaces some `rows` of a table with the `values` for them. One that repeats has the same values.
        fn overwrite_rows(&self, rows: &[u32], values: &[u32], table: &mut Buffer<u32>) -> Result<()>;
        /// The global column and the value of `length` entries for each of some `rows`. Spare entries have column −1.
        fn pack_rows(&self, a: &Matrix, rows: &[u32], length: usize) -> Result<Buffer<f64>>;
        /// The columns of such entries as slots of `halo` or [`NONE`], and their values.
        fn unpack_rows(&self, packed: &Buffer<f64>, halo: &Halo) -> Result<(Buffer<u32>, Buffer<f64>)>;
        /// The rings, in the order of the faces at which they start: the lowest, or the lower end.
        fn edge_faces(&self, step: &Refinement, fine: &Connectivity) -> Result<EdgeFaces>;
        /// See [`EdgeEnergies`].
        fn edge_energies(&self, edges: &EdgeFaces, a: &Overlapped) -> Result<EdgeEnergies>;
        /// Each owned parent's share of `PᵀAP` in outward fluxes, for a matrix that couples only faces of one cell. A
        /// diagonal entry of `A` counts in its face's owner.
        fn coarsen_cells(&self, step: &Refinement, fine: &Connectivity, a: &Overlapped) -> Result<Buffer<f64>>;
        /// The owned rows of the sum of such `matrices`, one for each local cell. A row has its diagonal first.
        fn join_cells(&self, level: &Connectivity, matrices: &Buffer<f64>) -> Result<Csr>;

        /// `potentials ← diag(of_edges) Cᵀ diag(of_faces) r`.
        fn circulate<T: Real>(
            &self,
            edges: &EdgeFaces,
            factors: [&Buffer<T>; 2],
            r: WithGhosts<T>,
            potentials: &mut Buffer<T>,
        ) -> Result<()>;
        /// The fused product with `C`.
        fn add_curl<T: Real>(&self, edges: &EdgeFaces, potentials: &Buffer<T>, terms: &Terms<T>, x: &mut Buffer<T>)
            -> Result<()>;
        /// The owned cells' share of `diag(of_coarse) Pᵀ diag(of_fine) r`, in the owned and in the ghost faces. A fine
        /// face counts in its owner, as in the prolongation.
        fn restrict_fluxes<T: Real>(
            &self,
            step: &Refinement,
            fine: &Connectivity,
            factors: [&Buffer<T>; 2],
            r: &Buffer<T>,
            b: &mut Buffer<T>,
            ghosts: &mut Buffer<T>,
        ) -> Result<()>;
        /// `x ← x + factor · P coarse`.
        fn prolong_fluxes<T: Real>(
            &self,
            step: &Refinement,
            fine: &Connectivity,
            factor: f64,
            coarse: WithGhosts<T>,
            x: &mut Buffer<T>,
        ) -> Result<()>;
    }
}
