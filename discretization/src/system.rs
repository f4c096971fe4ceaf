//! An assembled problem, and what a solver may want to know about it.

use halogrid_comm::Result;
use halogrid_linalg::{Auxiliary, Level, Levels, Matrix};
use halogrid_mesh::Mesh;
use rayon::prelude::*;

use crate::element::Family;
use crate::nest::{nest, unrefined};
use crate::space::Essential;
use crate::transfer::{derivative, embedding, vertex_interpolation};
use crate::{Field, Gauge, Space};

/// AMG sets up this many unknowns in a few milliseconds.
const FEW_UNKNOWNS: u64 = 4000;

/// The symmetric linear system of a [`Form`](crate::Form), for the correction to its essential
/// values. Essential unknowns have rows and columns of the identity, and a zero right-hand side.
pub struct System {
    pub(crate) essential: Essential,
    /// For each slot, its essential value or zero.
    pub(crate) lift: Vec<f64>,
    pub(crate) matrix: Matrix,
    pub(crate) rhs: Vec<f64>,
    pub(crate) rhs_tail: Option<Vec<f64>>,
    pub(crate) gauge: Option<Gauge>,
}

impl System {
    /// One that serves to set up a solver.
    pub(crate) fn without_load(essential: Essential, matrix: Matrix) -> Self {
        Self { essential, lift: Vec::new(), matrix, rhs: Vec::new(), rhs_tail: None, gauge: None }
    }

    /// The space of the unknowns.
    pub fn space(&self) -> &Space {
        &self.essential.space
    }

    /// The matrix.
    pub fn matrix(&self) -> &Matrix {
        &self.matrix
    }

    /// This rank's part of the right-hand side.
    pub fn rhs(&self) -> &[f64] {
        &self.rhs
    }

    /// In H1, what rounding has taken from that.
    #[doc(hidden)]
    pub fn rhs_tail(&self) -> Option<&[f64]> {
        self.rhs_tail.as_deref()
    }

    /// In H(curl) and H(div), what a mass that is zero or small calls for.
    #[doc(hidden)]
    pub fn gauge(&self) -> Option<&Gauge> {
        self.gauge.as_ref()
    }

    /// The solution of the problem, from this rank's part of the solution of the linear system.
    pub fn field(&self, correction: Vec<f64>) -> Result<Field> {
        lifted(self.space(), correction, &self.lift)
    }

    /// The matrices that ADS and AMS need; `None` in H1 and L2.
    pub fn auxiliary(&self) -> Result<Option<Auxiliary>> {
        self.space().comm().together(|| auxiliary(&self.essential))
    }

    /// Nested spaces for multigrid. The order is halved until it is 1; then, in H(curl) and H(div),
    /// the mesh's refinements are undone.
    pub fn levels(&self) -> Result<Levels> {
        self.space().comm().together(|| {
            let (mut levels, mut coarsest) = (Vec::new(), None);
            loop {
                let fine = coarsest.as_ref().unwrap_or(&self.essential);
                if let Some(mesh) = unrefined(&fine.space) {
                    let coarse = related(fine, mesh, Family::Hdiv, 1)?;
                    if let Some(nest) = nest(&fine.space, &coarse) {
                        let is_large = coarse.space.unknowns() > Levels::DENSE_ROWS;
                        let coarsest = if is_large { auxiliary(&coarse)? } else { None };
                        return Ok(Levels { levels, nest: Some(nest.into()), coarsest, ..Levels::default() });
                    }
                }
                let Some(coarse) = coarser(fine)? else {
                    return Ok(Levels { levels, coarsest: auxiliary(fine)?, ..Levels::default() });
                };
                let potential = potentials(fine)?.map(|source| derivative(fine, &source));
                let (prolongation, potential) = (embedding(fine, &coarse)?, potential.transpose()?);
                levels.push(Level { prolongation, potential });
                coarsest = Some(coarse);
            }
        })
    }

    /// In H1 of order 1, the steps that undo the mesh's refinements, down to where AMG costs little.
    #[doc(hidden)]
    pub fn tentative_levels(&self) -> Result<Vec<Level>> {
        let (space, mut levels, mut coarsest) = (self.space(), Vec::new(), None);
        let is_worthwhile = |fine: &Essential| {
            let is_lowest_h1 = (space.family(), space.order()) == (Family::H1, 1);
            is_lowest_h1 && fine.space.unknowns() > FEW_UNKNOWNS
        };
        space.comm().together(|| {
            loop {
                let fine = coarsest.as_ref().unwrap_or(&self.essential);
                let Some(mesh) = fine.space.mesh().coarser().filter(|_| is_worthwhile(fine)) else { return Ok(levels) };
                let coarse = related(fine, mesh, Family::H1, 1)?;
                levels.push(Level { prolongation: embedding(fine, &coarse)?, potential: None });
                coarsest = Some(coarse);
            }
        })
    }
}

/// The field that is the essential values `lift`, plus a correction.
pub(crate) fn lifted(space: &Space, mut correction: Vec<f64>, lift: &[f64]) -> Result<Field> {
    correction.par_iter_mut().zip(lift).with_min_len(1 << 14).for_each(|(value, lift)| *value += lift);
    Field::new(space, correction)
}

/// Another space, fixed on the same boundaries as `like`.
pub(crate) fn related(like: &Essential, mesh: &Mesh, family: Family, order: usize) -> Result<Essential> {
    Essential::new(&like.space.related(mesh, family, order)?, &like.boundaries)
}

fn coarser(fine: &Essential) -> Result<Option<Essential>> {
    let (mesh, family, order) = (fine.space.mesh(), fine.space.family(), fine.space.order());
    let mesh = match family {
        _ if order > 1 => Some(mesh),
        Family::Hcurl | Family::Hdiv => mesh.coarser().filter(|_| !mesh.has_pyramids()),
        Family::H1 | Family::L2 => None,
    };
    mesh.map(|mesh| related(fine, mesh, family, order.div_ceil(2))).transpose()
}

/// The space before an H(curl) or H(div) space in the complex.
pub(crate) fn potentials(of: &Essential) -> Result<Option<Essential>> {
    let family = match of.space.family() {
        Family::Hdiv if of.space.mesh().dimension() == 3 => Family::Hcurl,
        Family::Hdiv | Family::Hcurl => Family::H1,
        Family::H1 | Family::L2 => return Ok(None),
    };
    related(of, of.space.mesh(), family, of.space.order()).map(Some)
}

fn auxiliary(of: &Essential) -> Result<Option<Auxiliary>> {
    let Some(potentials) = potentials(of)? else { return Ok(None) };
    let (mesh, is_vector) = (of.space.mesh(), potentials.space.family() == Family::Hcurl);
    let is_lowest_h1 = !is_vector && of.space.order() == 1;
    let vertices = if is_lowest_h1 { potentials.space.clone() } else { Space::h1(mesh, 1)? };
    let potential_interpolation = is_vector.then(|| vertex_interpolation(&potentials, &vertices));
    Ok(Some(Auxiliary {
        potential: derivative(of, &potentials)?,
        interpolation: vertex_interpolation(of, &vertices)?,
        potential_interpolation: potential_interpolation.transpose()?,
        components: mesh.space_dimension(),
    }))
}
