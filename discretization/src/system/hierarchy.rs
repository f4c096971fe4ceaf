//! The nested and auxiliary spaces of a system, for multigrid.

use std::iter::successors;
use std::rc::Rc;

use halogrid_comm::Result;
use halogrid_linalg::Device;
use halogrid_linalg::multigrid::{AmgKind, Auxiliary, Coarsening, Hierarchy, NestedSpace};
use halogrid_mesh::Mesh;

use crate::element::Family;
use crate::fluxes;
use crate::space::Essential;
use crate::transfer::{derivative, embedding, vertex_interpolation};

/// AMG sets up this many unknowns in a few milliseconds.
const FEW_UNKNOWNS: u64 = 4000;
/// The degree of the smoother on geometric levels of the lowest order. A higher one saves no work there.
const LOWEST_ORDER_DEGREE: usize = 2;
/// That on other nested spaces. At high order two is much slower.
const DEGREE: usize = 3;

/// Nested spaces, as matrices on the host.
#[non_exhaustive]
pub struct Levels {
    /// The steps, from fine to coarse.
    pub levels: Vec<NestedSpace>,
    /// The auxiliary spaces of the coarsest one, in H(div) and H(curl).
    pub coarsest: Option<Auxiliary>,
}

/// The order is halved until it is 1; then, in H(curl) and H(div), the mesh's refinements are undone.
pub(super) fn levels(finest: &Essential) -> Result<Levels> {
    let (mut levels, mut coarsest) = (Vec::new(), None);
    while let Some((level, coarse)) = nested_space(coarsest.as_ref().unwrap_or(finest))? {
        levels.push(level);
        coarsest = Some(coarse);
    }
    Ok(Levels { levels, coarsest: auxiliary(coarsest.as_ref().unwrap_or(finest))? })
}

/// The same spaces on a device, which works out the transfers itself where it can.
pub(crate) fn hierarchy(finest: &Essential, device: &Device) -> Result<Hierarchy> {
    let (mut coarsenings, mut coarsest) = (Vec::<Rc<dyn Coarsening>>::new(), None);
    loop {
        let fine = coarsest.as_ref().unwrap_or(finest);
        if let Some((steps, coarse)) = fluxes::coarsenings(fine, device)? {
            coarsenings.extend(steps.into_iter().map(|step| step as Rc<dyn Coarsening>));
            coarsest = Some(coarse);
        } else if let Some((level, coarse)) = nested_space(fine)? {
            coarsenings.push(Rc::new(level.map(|matrix| matrix.upload(device))?));
            coarsest = Some(coarse);
        } else {
            let is_dense = !coarsenings.is_empty() && fine.space.layout().global_len() <= Hierarchy::DENSE_ROWS;
            let spaces = if is_dense { None } else { auxiliary(fine)? };
            return Ok(Hierarchy {
                coarsenings,
                has_potentials: matches!(fine.space.family(), Family::Hcurl | Family::Hdiv),
                coarsest: spaces.map(|spaces| spaces.map(|matrix| matrix.upload(device))).transpose()?,
                amg: AmgKind::Symmetric,
            });
        }
    }
}

/// In H1 of order 1, the steps on the host that undo the mesh's refinements, down to where AMG costs little.
pub(super) fn geometric_levels(finest: &Essential) -> Result<Hierarchy> {
    let mut hierarchy = Hierarchy::default();
    if (finest.space.family(), finest.space.order()) != (Family::H1, 1) {
        return Ok(hierarchy);
    }
    let mut coarsest = None;
    for mesh in successors(finest.space.mesh().coarser(), |mesh| mesh.coarser()) {
        let fine = coarsest.as_ref().unwrap_or(finest);
        if fine.space.unknowns() <= FEW_UNKNOWNS {
            break;
        }
        let coarse = related(fine, mesh, Family::H1, 1)?;
        let level =
            NestedSpace { prolongation: embedding(fine, &coarse)?, potential: None, degree: LOWEST_ORDER_DEGREE };
        hierarchy.coarsenings.push(Rc::new(level));
        coarsest = Some(coarse);
    }
    Ok(hierarchy)
}

/// Another space, fixed on the same boundaries as `like`.
pub(crate) fn related(like: &Essential, mesh: &Mesh, family: Family, order: usize) -> Result<Essential> {
    Essential::new(&like.space.related(mesh, family, order)?, &like.boundaries)
}

/// The next coarser space, if there is one, and the step to it.
fn nested_space(fine: &Essential) -> Result<Option<(NestedSpace, Essential)>> {
    let (mesh, family, order) = (fine.space.mesh(), fine.space.family(), fine.space.order());
    let mesh = match family {
        _ if order > 1 => Some(mesh),
        Family::Hcurl | Family::Hdiv => mesh.coarser().filter(|_| !mesh.has_pyramids()),
        Family::H1 | Family::L2 => None,
    };
    let Some(mesh) = mesh else { return Ok(None) };
    let coarse = related(fine, mesh, family, order.div_ceil(2))?;
    let level = NestedSpace {
        potential: potentials(fine)?.map(|source| derivative(fine, &source)).transpose()?,
        prolongation: embedding(fine, &coarse)?,
        degree: if fluxes::suits(&fine.space) { LOWEST_ORDER_DEGREE } else { DEGREE },
    };
    Ok(Some((level, coarse)))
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

pub(super) fn auxiliary(of: &Essential) -> Result<Option<Auxiliary>> {
    let Some(potentials) = potentials(of)? else { return Ok(None) };
    let (mesh, is_vector) = (of.space.mesh(), potentials.space.family() == Family::Hcurl);
    let is_lowest_h1 = !is_vector && of.space.order() == 1;
    let lowest_h1 = if is_lowest_h1 { None } else { Some(related(of, mesh, Family::H1, 1)?) };
    let Essential { space: vertices, is_fixed, .. } = lowest_h1.as_ref().unwrap_or(&potentials);
    let potential_interpolation = is_vector.then(|| vertex_interpolation(&potentials, vertices));
    Ok(Some(Auxiliary {
        potential: derivative(of, &potentials)?,
        interpolation: vertex_interpolation(of, vertices)?,
        potential_interpolation: potential_interpolation.transpose()?,
        vertex_weights: Auxiliary::weights_of_vertices(vertices.layout(), is_fixed)?,
        components: mesh.space_dimension(),
    }))
}
