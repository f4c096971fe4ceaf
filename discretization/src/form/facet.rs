//! The terms of a form on facets.

use std::iter::Flatten;
use std::vec::IntoIter;

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::Boundary;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::cell::{Work, add_transformed, transform};
use crate::coefficient::{Data, Expected};
use crate::element::{Family, Orientation};
use crate::formula::routine::LANES;
use crate::geometry::CellMap;
use crate::space::{Integrand, in_order};
use crate::weak::{Integral, Integrator, Placed, Text};
use crate::{Coefficient, Space};

/// The facets that a task takes.
const RUN: usize = 512;

/// Data on the facets of a boundary, with its integrals.
pub(super) struct FacetTerm<'a> {
    space: &'a Space,
    /// Ascending.
    facets: Vec<(u32, u8)>,
    pub(super) data: Data<'a>,
    degree: usize,
    /// For each run of facets, their matrices or loads in the reference basis. They have the functions of the facet alone,
    /// as the traces of the others are round-off.
    runs: Vec<Run>,
}

/// The integrals of some facets, and where those of each start.
struct Run {
    starts: Vec<usize>,
    values: Vec<f64>,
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
        let text = Text::Matrix(match space.family() {
            Family::Hdiv => "c*dot(u, normal)*dot(test(u), normal)",
            Family::Hcurl => "c*(dot(u, test(u)) - dot(u, normal)*dot(test(u), normal))",
            Family::H1 | Family::L2 => "c*u*test(u)",
        });
        Self::integrated(space, facets, data, text)
    }

    /// A term of the load.
    fn new(space: &'a Space, boundary: &Boundary, g: Data<'a>) -> Result<Self> {
        let facets = space.mesh().boundary_facets(boundary)?;
        let data = g.adapted_as_load(space, Some(&facets))?;
        let text = match (space.family(), space.mesh().dimension(), space.mesh().space_dimension()) {
            (Family::Hcurl, 3, _) => Text::VectorLoad("dot(cross(c, normal), test(u))"),
            (Family::Hcurl, _, 3) => Text::NormalLoad("dot(cross(c, normal), test(u))"),
            (Family::Hcurl, ..) => Text::Load("c*dot([-normal.y, normal.x], test(u))"),
            (Family::Hdiv, ..) => Text::Load("c*dot(test(u), normal)"),
            (Family::H1 | Family::L2, ..) => Text::Load("c*test(u)"),
        };
        Self::integrated(space, facets, data, text)
    }

    fn integrated(space: &'a Space, mut facets: Vec<(u32, u8)>, data: Data<'a>, text: Text) -> Result<Self> {
        facets.par_sort_unstable();
        let integral = Integral { space, text, data: &data, degree: space.degree(Integrand::Load) };
        let runs = facets.par_chunks(RUN).map_init(Integrator::default, |work, run| Run::new(&integral, run, work));
        Ok(Self { space, degree: integral.degree, runs: in_order(runs)?, facets, data })
    }

    /// The integrals of one of its facets, and some more.
    fn stored(&self, cell: usize, facet: usize) -> &[f64] {
        let k = self.facets.partition_point(|&other| other < (cell as u32, facet as u8));
        let Run { starts, values } = &self.runs[k / RUN];
        &values[starts[k % RUN]..]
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
    pub(super) fn matrix(&self, cell: usize, facet: usize) -> Vec<f64> {
        let (dofs, reference) = (self.space.cell(cell), self.reference_matrix(cell, facet));
        if dofs.orientation == Orientation::default() {
            return reference;
        }
        let mut matrix = vec![0.0; reference.len()];
        transform(&dofs, &reference, &mut matrix);
        matrix
    }

    /// The same in the reference basis.
    pub(super) fn reference_matrix(&self, cell: usize, facet: usize) -> Vec<f64> {
        let element = self.space.cell(cell).element;
        let (n, own) = (element.len(), &element.facet_dofs[facet]);
        let mut matrix = vec![0.0; n * n];
        for (&i, row) in own.iter().zip(self.stored(cell, facet).chunks(own.len().max(1))) {
            own.iter().zip(row).for_each(|(&j, &entry)| matrix[i * n + j] = entry);
        }
        matrix
    }

    /// The natural term of a facet, for all basis functions of its cell.
    pub(super) fn load(&self, cell: usize, facet: usize) -> Vec<f64> {
        let dofs = self.space.cell(cell);
        let mut reference = vec![0.0; dofs.slots.len()];
        dofs.element.facet_dofs[facet].iter().zip(self.stored(cell, facet)).for_each(|(&i, &load)| reference[i] = load);
        if dofs.orientation == Orientation::default() {
            return reference;
        }
        let mut load = vec![0.0; reference.len()];
        add_transformed(&dofs, &reference, &mut load);
        load
    }

    /// The natural term's share in each row.
    pub(super) fn loads(&self) -> impl Iterator<Item = (u32, f64)> {
        self.on_facets(|cell, facet| self.load(cell, facet))
    }

    /// The Robin term's share in the sum of each row.
    pub(super) fn row_sums(&self) -> impl Iterator<Item = (u32, f64)> {
        self.on_facets(|cell, facet| row_sums(&self.matrix(cell, facet)))
    }

    /// The (slot, value) of each facet's unknowns, from `values(cell, facet)` for its cell.
    fn on_facets(&self, values: impl Fn(usize, usize) -> Vec<f64> + Sync) -> Flatten<IntoIter<Vec<(u32, f64)>>> {
        let runs = self.facets.par_chunks(RUN).map(|facets| {
            let mut found = Vec::new();
            for &(cell, facet) in facets {
                let (dofs, values) = (self.space.cell(cell as usize), values(cell as usize, facet.into()));
                let on_facet = &dofs.element.facet_dofs[usize::from(facet)];
                found.extend(on_facet.iter().map(|&dof| (dofs.slots[dof], values[dof])));
            }
            found
        });
        runs.collect::<Vec<_>>().into_iter().flatten()
    }
}

impl Run {
    /// Facets with the same shape of cell and the same number in it are integrated together.
    fn new(integral: &Integral, facets: &[(u32, u8)], work: &mut Integrator) -> Result<Self> {
        let (mesh, mut run) = (integral.space.mesh(), Self { starts: vec![0; facets.len()], values: Vec::new() });
        let kind = |k: usize| (mesh.shape(facets[k].0 as usize), facets[k].1);
        let mut order = Vec::from_iter(0..facets.len());
        order.sort_by_key(|&k| kind(k));
        for tile in order.chunk_by(|&a, &b| kind(a) == kind(b)).flat_map(|same| same.chunks(LANES)) {
            let cells = tile.iter().map(|&k| facets[k].0 as usize);
            let cells = Vec::from_iter(cells.map(|cell| Placed { cell, map: CellMap::of(mesh, cell) }));
            let (element, facet) = (integral.space.cell(cells[0].cell).element, facets[tile[0]].1);
            integral.integrate(&Vec::from_iter(&cells), Some(facet), work)?;
            let (n, own) = (element.len(), &element.facet_dofs[usize::from(facet)]);
            for (&k, values) in tile.iter().zip(work.values.chunks(work.values.len() / tile.len())) {
                run.starts[k] = run.values.len();
                for &i in own {
                    match integral.text {
                        Text::Matrix(_) => run.values.extend(own.iter().map(|&j| values[i.max(j) * n + i.min(j)])),
                        _ => run.values.push(values[i]),
                    }
                }
            }
        }
        Ok(run)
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
    let projected = given.on_facets(|cell, facet| {
        let (matrix, mut load) = (unit.matrix(cell, facet), given.load(cell, facet));
        let (own, n) = (&space.cell(cell).element.facet_dofs[facet], load.len());
        let mut moments = DVector::from_fn(own.len(), |i, _| load[own[i]]);
        DMatrix::from_fn(own.len(), own.len(), |i, j| matrix[own[i] * n + own[j]]).lu().solve_mut(&mut moments);
        own.iter().zip(&moments).for_each(|(&dof, &value)| load[dof] = value);
        load
    });
    projected.for_each(|(slot, value)| values[slot as usize] = value);
    Ok(())
}
