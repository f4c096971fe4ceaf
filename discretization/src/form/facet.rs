//! The terms of a form on facets.

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::Boundary;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::cell::{Work, add_transformed, transform};
use crate::coefficient::{Data, Expected};
use crate::dense::zeroed;
use crate::element::Family;
use crate::geometry::CellMap;
use crate::space::{Integrand, in_order};
use crate::weak::{Integral, Placed, Text};
use crate::{Coefficient, Space};

/// Data on the facets of a boundary.
pub(super) struct FacetTerm<'a> {
    space: &'a Space,
    /// Ordered by cell.
    facets: Vec<(u32, u8)>,
    pub(super) data: Data<'a>,
    degree: usize,
}

/// Several terms, which are found by their facets.
pub(super) struct FacetTerms<'a> {
    terms: Vec<FacetTerm<'a>>,
    /// (cell, number of the term, facet), in ascending order.
    index: Vec<(u32, u32, u8)>,
    /// Whether each cell has any, up to the last that does. It spares most cells the search.
    has_terms: Vec<bool>,
}

impl<'a> FromIterator<FacetTerm<'a>> for FacetTerms<'a> {
    fn from_iter<I: IntoIterator<Item = FacetTerm<'a>>>(terms: I) -> Self {
        let (terms, mut index) = (Vec::from_iter(terms), Vec::new());
        for (number, term) in (0..).zip(&terms) {
            index.extend(term.facets.iter().map(|&(cell, facet)| (cell, number, facet)));
        }
        index.par_sort_unstable();
        let mut has_terms = vec![false; index.last().map_or(0, |&(cell, ..)| cell as usize + 1)];
        index.iter().for_each(|&(cell, ..)| has_terms[cell as usize] = true);
        Self { terms, index, has_terms }
    }
}

impl<'a> FacetTerms<'a> {
    /// In the order in which they were given.
    pub(super) fn terms(&self) -> &[FacetTerm<'a>] {
        &self.terms
    }

    /// The terms on a cell, each with its facet.
    #[inline]
    pub(super) fn on_cell(&self, cell: usize) -> impl Iterator<Item = (&FacetTerm<'a>, usize)> {
        let index = if self.has_terms.get(cell) == Some(&true) { &self.index[..] } else { &[] };
        let from = &index[index.partition_point(|&(other, ..)| (other as usize) < cell)..];
        let own = from.iter().take_while(move |&&(other, ..)| other as usize == cell);
        own.map(|&(_, number, facet)| (&self.terms[number as usize], facet.into()))
    }

    /// The terms on one facet of a cell.
    pub(super) fn on_facet(&self, cell: usize, facet: usize) -> impl Iterator<Item = &FacetTerm<'a>> {
        self.on_cell(cell).filter_map(move |(term, own)| (own == facet).then_some(term))
    }
}

impl<'a> FacetTerm<'a> {
    /// The term of [`Form::natural`](super::Form::natural).
    pub(super) fn natural(space: &'a Space, boundary: &Boundary, g: &Coefficient<'a>) -> Result<Self> {
        let (mesh, family) = (space.mesh(), space.family());
        ensure_input!(
            family == Family::H1 || mesh.boundary_sides(boundary)?.iter().all(|&(.., is_outer)| is_outer),
            "the boundary {boundary:?} has faces inside the mesh, which have no outward normal; in \
             {family}, give `natural` a group of outer faces"
        );
        let expected = Expected::vector_if(family == Family::Hcurl && mesh.dimension() == 3);
        Self::new(space, boundary, g.on(mesh, "the natural value", expected)?)
    }

    /// The term that [`Form::robin`](super::Form::robin) adds to a(u, v).
    pub(super) fn robin(space: &'a Space, boundary: &Boundary, h: &Coefficient<'a>) -> Result<Self> {
        let h = h.on(space.mesh(), "the coefficient of `robin`", Expected::NonNegative)?;
        let facets = space.mesh().boundary_facets(boundary)?;
        let data = h.adapted_as_mass(space, Some(&facets))?;
        Ok(Self { space, data, facets, degree: space.degree(Integrand::Load) })
    }

    /// A term of the load.
    fn new(space: &'a Space, boundary: &Boundary, g: Data<'a>) -> Result<Self> {
        let facets = space.mesh().boundary_facets(boundary)?;
        let data = g.adapted_as_load(space, Some(&facets))?;
        Ok(Self { space, data, facets, degree: space.degree(Integrand::Load) })
    }

    /// The largest value of scalar data at the quadrature points of a facet.
    pub(super) fn largest(&self, cell: usize, facet: usize, work: &mut Work) -> Result<f64> {
        if let Some(constant) = self.data.constant(cell) {
            return Ok(constant);
        }
        let table = self.space.cell(cell).element.table(Some(facet), self.degree);
        CellMap::of(self.space.mesh(), cell).place(&table.points, &mut work.points);
        self.data.evaluate(cell, &work.points, &mut work.data)?;
        Ok(work.data.iter().map(|value| value[0]).fold(f64::MIN, f64::max))
    }

    /// ∫ data · u · v over a facet, for the traces of all basis functions of its cell.
    pub(super) fn matrix(&self, cell: usize, facet: usize, work: &mut Work) -> Result<Vec<f64>> {
        let reference = self.reference_matrix(cell, facet, work)?;
        let mut matrix = vec![0.0; reference.len()];
        transform(&self.space.cell(cell), reference, &mut matrix);
        Ok(matrix)
    }

    /// The same in the reference basis.
    pub(super) fn reference_matrix<'w>(&self, cell: usize, facet: usize, work: &'w mut Work) -> Result<&'w [f64]> {
        let text = Text::Matrix(match self.space.family() {
            Family::Hdiv => "c*dot(u, normal)*dot(test(u), normal)",
            Family::Hcurl => "c*(dot(u, test(u)) - dot(u, normal)*dot(test(u), normal))",
            Family::H1 | Family::L2 => "c*u*test(u)",
        });
        self.integrate(text, cell, facet, work)?;
        // The traces of the other functions are round-off.
        let element = self.space.cell(cell).element;
        let (n, own) = (element.len(), &element.facet_dofs[facet]);
        let matrix = zeroed(&mut work.term, n * n);
        for (i, j) in own.iter().flat_map(|&i| own.iter().map(move |&j| (i, j))) {
            matrix[i * n + j] = work.integrator.values[i.max(j) * n + i.min(j)];
        }
        Ok(matrix)
    }

    /// The natural term of a facet, for all basis functions of its cell.
    pub(super) fn load(&self, cell: usize, facet: usize, work: &mut Work) -> Result<Vec<f64>> {
        let (mesh, dofs) = (self.space.mesh(), self.space.cell(cell));
        let text = match (self.space.family(), mesh.dimension(), mesh.space_dimension()) {
            (Family::Hcurl, 3, _) => Text::VectorLoad("dot(cross(c, normal), test(u))"),
            (Family::Hcurl, _, 3) => Text::NormalLoad("dot(cross(c, normal), test(u))"),
            (Family::Hcurl, ..) => Text::Load("c*dot([-normal.y, normal.x], test(u))"),
            (Family::Hdiv, ..) => Text::Load("c*dot(test(u), normal)"),
            (Family::H1 | Family::L2, ..) => Text::Load("c*test(u)"),
        };
        self.integrate(text, cell, facet, work)?;
        let mut load = vec![0.0; dofs.slots.len()];
        add_transformed(&dofs, &work.integrator.values, &mut load);
        Ok(load)
    }

    fn integrate(&self, text: Text, cell: usize, facet: usize, work: &mut Work) -> Result<()> {
        let (Self { space, data, degree, .. }, map) = (self, CellMap::of(self.space.mesh(), cell));
        let integral = Integral { space, text, data, degree: *degree };
        integral.integrate(&[&Placed { cell, map }], Some(facet as u8), &mut work.integrator)
    }

    /// The natural term's share in each row.
    pub(super) fn loads(&self) -> Result<Vec<(u32, f64)>> {
        self.on_facets(|cell, facet, work| self.load(cell, facet, work))
    }

    /// The Robin term's share in the sum of each row.
    pub(super) fn row_sums(&self) -> Result<Vec<(u32, f64)>> {
        self.on_facets(|cell, facet, work| Ok(row_sums(&self.matrix(cell, facet, work)?)))
    }

    /// The (slot, value) of each facet's unknowns, from `values(cell, facet, work)` for its cell.
    fn on_facets(
        &self,
        values: impl Fn(usize, usize, &mut Work) -> Result<Vec<f64>> + Sync,
    ) -> Result<Vec<(u32, f64)>> {
        let chunks = self.facets.par_chunks(256).map(|facets| {
            let (mut found, mut work) = (Vec::new(), Work::default());
            for &(cell, facet) in facets {
                let (dofs, values) = (self.space.cell(cell as usize), values(cell as usize, facet.into(), &mut work)?);
                let on_facet = &dofs.element.facet_dofs[usize::from(facet)];
                found.extend(on_facet.iter().map(|&dof| (dofs.slots[dof], values[dof])));
            }
            Ok(found)
        });
        Ok(in_order(chunks)?.concat())
    }
}

/// The row sums of a square matrix.
pub(super) fn row_sums(matrix: &[f64]) -> Vec<f64> {
    matrix.chunks_exact(matrix.len().isqrt()).map(|row| row.iter().sum()).collect()
}

/// Sets the `values` of the slots on `boundary` as [`Form::outflow`](super::Form::outflow) says.
pub(super) fn project_outflow(space: &Space, boundary: &Boundary, g: &Coefficient, values: &mut [f64]) -> Result<()> {
    let (mesh, family) = (space.mesh(), space.family());
    ensure_input!(family == Family::Hdiv, "`outflow` does not fit a space in {family}; use `natural`");
    let given = FacetTerm::new(space, boundary, g.on(mesh, "the outflow", Expected::Scalar)?)?;
    let fits = |&(cell, _, is_outer): &(u32, u8, bool)| is_outer || given.data.constant(cell as usize) == Some(0.0);
    ensure_input!(
        mesh.boundary_sides(boundary)?.iter().all(fits),
        "the boundary {boundary:?} has faces inside the mesh, which have no outward normal; their `outflow` must be 0"
    );
    let unit = FacetTerm::robin(space, boundary, &1.0.into())?;
    let projected = given.on_facets(|cell, facet, work| {
        let (matrix, mut load) = (unit.matrix(cell, facet, work)?, given.load(cell, facet, work)?);
        let (own, n) = (&space.cell(cell).element.facet_dofs[facet], load.len());
        let mut moments = DVector::from_fn(own.len(), |i, _| load[own[i]]);
        DMatrix::from_fn(own.len(), own.len(), |i, j| matrix[own[i] * n + own[j]]).lu().solve_mut(&mut moments);
        own.iter().zip(&moments).for_each(|(&dof, &value)| load[dof] = value);
        Ok(load)
    })?;
    projected.into_iter().for_each(|(slot, value)| values[slot as usize] = value);
    Ok(())
}
