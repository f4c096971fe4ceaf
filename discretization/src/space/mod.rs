//! Finite element spaces on a mesh.

mod boundary;
mod constrain;
mod cut;
mod hanging;
mod numbering;
mod probe;
mod skeleton;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use halogrid_comm::{Comm, Halo, Layout, Result, ensure_input};
use halogrid_mesh::Mesh;
use rayon::prelude::*;

pub(crate) use self::boundary::Essential;
pub(crate) use self::cut::Seams;
use self::hanging::Constraints;
pub(crate) use self::hanging::{face_ids, merged, to_owners};
use self::numbering::Numbering;
pub(crate) use self::numbering::shapes;
pub(crate) use self::probe::{Probe, Sampler};
use crate::element::{DofTransformation, Element, Family, MAX_ORDER, Operator, Orientation};
use crate::form::Boxes;
use crate::geometry::Piola;
use crate::quadrature::MAX_DEGREE;

/// One space of the de Rham complex H1 → H(curl) → H(div) → L2. Cloning it is cheap.
///
/// Orders run from 1 to 6. The four spaces of one order form a complex, so 1 is the lowest for all.
#[derive(Clone)]
pub struct Space {
    mesh: Mesh,
    family: Family,
    order: usize,
    quadrature_degree: Option<usize>,
    has_cheap_loads: bool,
    /// Whether the unknowns inside the cells are left out.
    is_skeleton: bool,
    /// Where its functions may jump, if it is in H1 and has been cut.
    seams: Option<Arc<Seams>>,
    numbering: Arc<Numbering>,
    boxes: Arc<OnceLock<Boxes>>,
}

/// What a quadrature rule is chosen for.
#[derive(Clone, Copy)]
pub(crate) enum Integrand {
    /// A product of two basis functions.
    Matrix,
    /// Given data times a basis function.
    Load,
    /// The square of a difference from given data.
    Error,
}

/// The unknowns of one cell.
#[derive(Clone, Copy)]
pub(crate) struct CellDofs<'a> {
    pub(crate) element: &'static Element,
    pub(crate) slots: &'a [u32],
    pub(crate) orientation: Orientation,
}

impl Space {
    /// The highest order of the elements.
    pub const MAX_ORDER: usize = MAX_ORDER;

    /// Continuous functions: Lagrange elements of degree `order`.
    pub fn h1(mesh: &Mesh, order: usize) -> Result<Self> {
        Self::new(mesh, Family::H1, order)
    }

    /// Vector fields with continuous tangential parts: Nédélec elements of the first kind.
    pub fn hcurl(mesh: &Mesh, order: usize) -> Result<Self> {
        Self::new(mesh, Family::Hcurl, order)
    }

    /// Vector fields with continuous normal parts: Raviart-Thomas elements.
    pub fn hdiv(mesh: &Mesh, order: usize) -> Result<Self> {
        Self::new(mesh, Family::Hdiv, order)
    }

    /// Discontinuous functions of degree `order − 1`.
    pub fn l2(mesh: &Mesh, order: usize) -> Result<Self> {
        Self::new(mesh, Family::L2, order)
    }

    pub(crate) fn new(mesh: &Mesh, family: Family, order: usize) -> Result<Self> {
        mesh.comm().together(|| {
            ensure_input!(
                (1..=MAX_ORDER).contains(&order),
                "there are no {family} elements of order {order}; choose one from 1 to {MAX_ORDER}"
            );
            ensure_input!(
                mesh.dimension() > 1 || matches!(family, Family::H1 | Family::L2),
                "there are no {family} elements on a 1D mesh; use H1 or L2, or give a 2D or 3D mesh"
            );
            ensure_input!(
                family != Family::Hdiv || !mesh.is_one_sided(),
                "H(div) elements are not supported on a one-sided surface, such as a Möbius strip; use H(curl), or cut it open"
            );
            Self::unconstrained(mesh, family, order, false)?.with_hanging_constraints()
        })
    }

    /// The space without the constraints of hanging nodes.
    fn unconstrained(mesh: &Mesh, family: Family, order: usize, is_skeleton: bool) -> Result<Self> {
        let (mesh, numbering) = (mesh.clone(), Arc::new(Numbering::new(mesh, family, order, is_skeleton)?));
        Ok(Self {
            mesh,
            family,
            order,
            quadrature_degree: None,
            has_cheap_loads: false,
            is_skeleton,
            seams: None,
            numbering,
            boxes: Arc::default(),
        })
    }

    /// Takes all integrals in this space with rules of one degree, at most 40, in place of those
    /// chosen from the order and the number of cells.
    pub fn with_quadrature_degree(self, degree: usize) -> Result<Self> {
        ensure_input!(degree <= MAX_DEGREE, "there is no quadrature of degree {degree}; choose at most {MAX_DEGREE}");
        Ok(Self { quadrature_degree: Some(degree), ..self })
    }

    /// Spends no more points on a load than on a matrix, as suits one that is integrated in every time step.
    pub(crate) fn with_cheap_loads(self) -> Self {
        Self { has_cheap_loads: true, ..self }
    }

    /// The boxes around the local cells, which are made on first use.
    pub(crate) fn boxes(&self) -> &Boxes {
        self.boxes.get_or_init(|| Boxes::new(&self.mesh, self.mesh.cells().slots(), |cell| cell))
    }

    pub(crate) fn has_cheap_loads(&self) -> bool {
        self.has_cheap_loads
    }

    /// The mesh.
    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// The order.
    pub fn order(&self) -> usize {
        self.order
    }

    /// The number of unknowns on all ranks, with those on the boundary but without hanging ones.
    pub fn unknowns(&self) -> u64 {
        self.layout().global_len() - self.constraints().map_or(0, |constraints| constraints.count)
    }

    /// The number of components of a field: that of the coordinates for vectors, else 1.
    pub fn components(&self) -> usize {
        self.piola(Operator::Value).components(self.mesh.space_dimension())
    }

    /// Which rank owns which unknowns. Hanging ones have their places here too.
    pub fn layout(&self) -> &Layout {
        self.halo().layout()
    }

    pub(crate) fn comm(&self) -> &Comm {
        self.mesh.comm()
    }

    pub(crate) fn family(&self) -> Family {
        self.family
    }

    pub(crate) fn halo(&self) -> &Halo {
        &self.numbering.halo
    }

    /// `None` on a conforming mesh.
    #[inline]
    pub(crate) fn constraints(&self) -> Option<&Constraints> {
        self.numbering.constraints.as_ref()
    }

    /// The slots and weights from which a slot follows, or none if it does not hang.
    #[inline]
    pub(crate) fn masters(&self, slot: usize) -> &[(u32, f64)] {
        self.constraints().map_or(&[], |constraints| constraints.of(slot))
    }

    /// The same, with the slot itself if it does not hang.
    #[inline]
    pub(crate) fn masters_or_itself(&self, slot: u32) -> impl Iterator<Item = (u32, f64)> {
        let masters = self.masters(slot as usize);
        masters.is_empty().then_some((slot, 1.0)).into_iter().chain(masters.iter().copied())
    }

    /// The owning cell of an owned slot: the first cell that has it.
    pub(crate) fn owning_cell(&self, slot: u32) -> usize {
        self.numbering.starts.partition_point(|&start| start <= slot) - 1
    }

    pub(crate) fn piola(&self, operator: Operator) -> Piola {
        self.family.piola(operator, self.mesh.dimension())
    }

    /// The most unknowns of a cell.
    pub(crate) fn largest_cell(&self) -> usize {
        self.numbering.stride
    }

    /// The degree of quadrature. The least one keeps the order of convergence. A coarse mesh
    /// resolves data badly but has points to spare, so it gets the highest degree, up to a cap, at
    /// which all its cells together stay within a fixed number of points.
    pub(crate) fn degree(&self, integrand: Integrand) -> usize {
        let (least, most, points) = match integrand {
            Integrand::Load if !self.has_cheap_loads => (0, 11, 1 << 19),
            Integrand::Matrix | Integrand::Load => (0, 5, 1 << 16),
            Integrand::Error => (3, 11, 1 << 19),
        };
        let is_affordable = |degree: &usize| {
            let per_cell = (*degree as u64 / 2 + 1).pow(self.mesh.dimension() as u32);
            per_cell * self.mesh.cell_count() <= points
        };
        let base = 2 * self.order + if self.mesh.geometry_order() > 1 { 2 } else { 0 };
        let bend = 2 * (self.mesh.geometry_order() - 1);
        let (least, most) = ((2 * self.order + least).max(base), (2 * self.order + most + bend).min(MAX_DEGREE));
        self.quadrature_degree.or((least..=most).rfind(is_affordable)).unwrap_or(least)
    }

    #[inline]
    pub(crate) fn cell(&self, cell: usize) -> CellDofs<'_> {
        let Numbering { slots, stride, lengths, orientations, .. } = &*self.numbering;
        let shape = self.mesh.shape(cell);
        let element = Element::get(self.family, shape, self.order);
        let orientation = orientations.get(cell).copied().unwrap_or_default();
        CellDofs { element, slots: &slots[cell * stride..][..lengths[shape as usize]], orientation }
    }

    /// The slots of one local cell after the other, in rows as long as the [largest](Self::largest_cell).
    pub(crate) fn cell_slots(&self) -> &[u32] {
        &self.numbering.slots
    }

    /// For each local cell; empty if no element needs them.
    pub(crate) fn orientations(&self) -> &[Orientation] {
        &self.numbering.orientations
    }

    /// The slots of which a run of owned cells are the owning cells. Within a cell they ascend.
    #[inline]
    pub(crate) fn slots_owned_by(&self, cells: Range<usize>) -> Range<u32> {
        self.numbering.starts[cells.start]..self.numbering.starts[cells.end]
    }

    /// The unknowns of an owned cell of which it is the owning cell.
    #[inline]
    pub(crate) fn dofs_owned_by(&self, cell: usize) -> impl Iterator<Item = usize> {
        let (owned, slots) = (self.slots_owned_by(cell..cell + 1), self.cell(cell).slots);
        (0..slots.len()).filter(move |&dof| owned.contains(&slots[dof]))
    }

    /// The owned cells, in runs that do not depend on the number of threads.
    pub(crate) fn runs(&self) -> impl IndexedParallelIterator<Item = Range<usize>> + use<> {
        let cells = self.mesh.cells().layout().owned_len();
        runs(cells, (cells / 64).clamp(8, 2048))
    }
}

/// Splits `0..count` into runs of `length`.
pub(crate) fn runs(count: usize, length: usize) -> impl IndexedParallelIterator<Item = Range<usize>> {
    let starts = (0..count).into_par_iter().step_by(length);
    starts.map(move |start| start..count.min(start + length))
}

/// Collects results in order. The error is the first one, whichever thread found its own first. Each is a job that any
/// thread may take, as the costly ones tend to lie together: in a coil, or along a boundary.
pub(crate) fn in_order<T: Send>(results: impl IndexedParallelIterator<Item = Result<T>>) -> Result<Vec<T>> {
    results.with_max_len(1).collect::<Vec<_>>().into_iter().collect()
}

impl CellDofs<'_> {
    /// The DOF transformation: how an unknown of the space relates to those of the reference element.
    #[inline]
    pub(crate) fn transformation(&self, dof: usize) -> &'static DofTransformation {
        self.element.transformation(dof, self.orientation)
    }

    /// Sets `coefficients` to those of the reference basis, from the values in all slots.
    #[inline]
    pub(crate) fn gather(&self, values: &[f64], coefficients: &mut Vec<f64>) {
        let value = |dof: usize| values[self.slots[dof] as usize];
        let dofs = 0..self.slots.len();
        coefficients.clear();
        if self.orientation == Orientation::default() {
            coefficients.extend(dofs.map(value));
        } else {
            coefficients.extend(dofs.map(|dof| combine(&self.transformation(dof).coefficient, value)));
        }
    }
}

/// Σ weight · value(index) over the terms.
#[inline]
pub(crate) fn combine(terms: &[(usize, f64)], value: impl Fn(usize) -> f64) -> f64 {
    terms.iter().map(|&(index, weight)| weight * value(index)).sum()
}

impl fmt::Debug for Space {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of order {} with {} unknowns", self.family, self.order, self.unknowns())
    }
}
