//! The terms of a form on facets.

use std::borrow::Cow;

use halogrid_cell::arrays::{concatenate, tabulate};
use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::Boundary;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::by_cell::{ByCell, InCell};
use super::cell::{Work, add_transformed, transform};
use super::totals::Shares;
use crate::coefficient::{Data, Expected};
use crate::element::{Family, Orientation};
use crate::formula::routine::LANES;
use crate::geometry::CellMap;
use crate::space::{CellDofs, Integrand, in_order, runs};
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

/// A term on one facet.
pub(super) struct Facet<'t, 'a> {
    pub(super) term: &'t FacetTerm<'a>,
    /// Its number in its cell.
    pub(super) index: usize,
    dofs: CellDofs<'a>,
    /// Its integrals, and those that follow.
    stored: &'t [f64],
}

/// Several terms, which are found by their facets.
pub(super) struct FacetTerms<'a> {
    terms: Vec<FacetTerm<'a>>,
    places: ByCell<Place>,
}

/// Where the integrals of a facet are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    cell: u32,
    term: u32,
    /// Among the facets of that term.
    position: u32,
}

impl InCell for Place {
    #[inline]
    fn cell(&self) -> u32 {
        self.cell
    }
}

impl<'a> FromIterator<FacetTerm<'a>> for FacetTerms<'a> {
    fn from_iter<I: IntoIterator<Item = FacetTerm<'a>>>(terms: I) -> Self {
        let terms = Vec::from_iter(terms);
        let of_term = |(term, FacetTerm { facets, .. }): (u32, &FacetTerm)| {
            tabulate(facets.len(), |position| Place { cell: facets[position].0, term, position: position as u32 })
        };
        let mut places = concatenate(&Vec::from_iter((0..).zip(&terms).map(of_term)));
        places.par_sort();
        Self { terms, places: ByCell::new(places) }
    }
}

impl<'a> FacetTerms<'a> {
    /// In the order in which they were given.
    pub(super) fn terms(&self) -> &[FacetTerm<'a>] {
        &self.terms
    }

    /// The terms on the facets of a cell.
    #[inline]
    pub(super) fn on_cell(&self, cell: usize) -> impl Iterator<Item = Facet<'_, 'a>> {
        self.places.of(cell as u32).iter().map(|place| self.terms[place.term as usize].facet(place.position as usize))
    }

    /// The terms on one facet of a cell.
    #[inline]
    pub(super) fn on_facet(&self, cell: usize, index: usize) -> impl Iterator<Item = Facet<'_, 'a>> {
        self.on_cell(cell).filter(move |facet| facet.index == index)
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
        facets.par_sort();
        let integral = Integral { space, text, data: &data, degree: space.degree(Integrand::Load) };
        let runs = facets.par_chunks(RUN).map_init(Integrator::default, |work, run| Run::new(&integral, run, work));
        Ok(Self { space, degree: integral.degree, runs: in_order(runs)?, facets, data })
    }

    #[inline]
    fn facet(&self, position: usize) -> Facet<'_, 'a> {
        let ((cell, index), Run { starts, values }) = (self.facets[position], &self.runs[position / RUN]);
        let (dofs, stored) = (self.space.cell(cell as usize), &values[starts[position % RUN]..]);
        Facet { term: self, index: index.into(), dofs, stored }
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

    /// The natural term's share in each row.
    pub(super) fn loads(&self) -> Vec<Shares> {
        self.on_facets(|_, facet, found| found.extend(facet.slots().zip(facet.load().iter().copied())))
    }

    /// The Robin term's share in the sum of each row.
    pub(super) fn row_sums(&self) -> Vec<Shares> {
        self.on_facets(|_, facet, found| found.extend(facet.slots().zip(facet.row_sums(&facet.matrix()))))
    }

    /// What `add(position, facet, found)` finds on each run of facets.
    fn on_facets(&self, add: impl Fn(usize, Facet, &mut Shares) + Sync) -> Vec<Shares> {
        let lists = runs(self.facets.len(), RUN).map(|positions| {
            let mut found = Vec::with_capacity(positions.len() * self.facet(positions.start).dofs().len());
            positions.for_each(|position| add(position, self.facet(position), &mut found));
            found
        });
        lists.collect()
    }
}

impl<'t> Facet<'t, '_> {
    /// The unknowns of its cell whose functions have a trace on it.
    #[inline]
    pub(super) fn dofs(&self) -> &'static [usize] {
        &self.dofs.element.facet_dofs[self.index]
    }

    /// Their slots.
    #[inline]
    pub(super) fn slots(&self) -> impl Iterator<Item = u32> {
        self.dofs().iter().map(|&dof| self.dofs.slots[dof])
    }

    /// ∫ data · u · v between those functions.
    #[inline]
    pub(super) fn matrix(&self) -> Cow<'t, [f64]> {
        let (own, n) = (self.dofs(), self.dofs.slots.len());
        if self.dofs.orientation == Orientation::default() {
            return self.stored[..own.len().pow(2)].into();
        }
        let mut matrix = vec![0.0; n * n];
        transform(&self.dofs, &self.reference_matrix(), &mut matrix);
        own.iter().flat_map(|i| own.iter().map(move |j| i * n + j)).map(|entry| matrix[entry]).collect()
    }

    /// The row sums of its [`matrix`](Self::matrix).
    #[inline]
    pub(super) fn row_sums(&self, matrix: &[f64]) -> impl Iterator<Item = f64> {
        matrix.chunks_exact(self.dofs().len().max(1)).map(|row| row.iter().sum())
    }

    /// Adds that matrix to its cell's.
    #[inline]
    pub(super) fn add_matrix(&self, matrix: &mut [f64]) {
        self.add_entries(&self.matrix(), matrix);
    }

    /// Its matrix between all functions of the reference cell.
    pub(super) fn reference_matrix(&self) -> Vec<f64> {
        let mut matrix = vec![0.0; self.dofs.element.len().pow(2)];
        self.add_entries(self.stored, &mut matrix);
        matrix
    }

    #[inline]
    fn add_entries(&self, entries: &[f64], matrix: &mut [f64]) {
        let (own, n) = (self.dofs(), self.dofs.element.len());
        for (&i, row) in own.iter().zip(entries.chunks(own.len().max(1))) {
            own.iter().zip(row).for_each(|(&j, &entry)| matrix[i * n + j] += entry);
        }
    }

    /// The natural term for the functions of its [`dofs`](Self::dofs).
    #[inline]
    pub(super) fn load(&self) -> Cow<'t, [f64]> {
        let (own, n) = (self.dofs(), self.dofs.slots.len());
        if self.dofs.orientation == Orientation::default() {
            return self.stored[..own.len()].into();
        }
        let (mut reference, mut load) = (vec![0.0; n], vec![0.0; n]);
        own.iter().zip(self.stored).for_each(|(&dof, &value)| reference[dof] = value);
        add_transformed(&self.dofs, &reference, &mut load);
        own.iter().map(|&dof| load[dof]).collect()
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
    let projected = given.on_facets(|position, facet, found| {
        let (matrix, mut moments) = (unit.facet(position).matrix(), DVector::from_row_slice(&facet.load()));
        DMatrix::from_row_slice(moments.len(), moments.len(), &matrix).lu().solve_mut(&mut moments);
        found.extend(facet.slots().zip(moments.iter().copied()));
    });
    projected.into_iter().flatten().for_each(|(slot, value)| values[slot as usize] = value);
    Ok(())
}
