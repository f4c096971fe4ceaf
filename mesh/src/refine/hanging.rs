//! Uniform refinement of hanging facets. Each piece of one hangs on a child of its master.

use halogrid_cell::{AffineMap, mean};
use nalgebra::Vector3;

use super::template::Template;
use crate::Mesh;
use crate::hanging::Hanging;

/// The pieces of a hanging facet. Their cell and their master are numbers of children.
pub(super) fn pieces<'a>(
    coarse: &Mesh,
    whole: &'a Hanging,
    [own, masters]: [&'a Template; 2],
) -> impl Iterator<Item = Hanging> + use<'a> {
    let (shape, d) = (coarse.shape(whole.cell as usize), coarse.dimension() - 1);
    let in_master = move |x: [f64; 3]| -> [f64; 3] {
        let corners = shape.entities(d)[usize::from(whole.facet)].iter().zip(whole.corners);
        corners
            .map(|(&i, corner)| Vector3::from(corner) * shape.vertex_function(i.into(), x).0)
            .sum::<Vector3<f64>>()
            .into()
    };
    own.facets[usize::from(whole.facet)].iter().filter_map(move |&(cell, facet)| {
        let child = &own.children[usize::from(cell)];
        let piece = child.shape.entities(d)[usize::from(facet)].iter();
        let piece: Vec<_> = piece.map(|&corner| in_master(child.vertices[usize::from(corner)])).collect();
        masters.facets[usize::from(whole.master_facet)].iter().find_map(|&(master, master_facet)| {
            let around = &masters.children[usize::from(master)];
            let inward = AffineMap::onto(around.shape, |corner| around.vertices[corner]).inverse(d + 1);
            let mut corners = [[0.0; 3]; 4];
            corners.iter_mut().zip(&piece).for_each(|(corner, &x)| *corner = inward.apply(x));
            let found = Hanging { cell: cell.into(), facet, master: master.into(), master_facet, corners };
            around.shape.contains(mean(&corners[..piece.len()]), 1e-14).then_some(found)
        })
    })
}
