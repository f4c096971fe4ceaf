//! The straight pieces between the nodes of an element in H1.

use std::ops::Range;

use halogrid_mesh::Shape;
use nalgebra::Matrix3;

use crate::element::{Element, Family};
use crate::geometry::{CellMap, Point, Vector, centre};
use crate::quadrature::{factors, inner_lobatto_points, product};

/// A part of a reference cell.
pub(super) struct Piece {
    pub(super) shape: Shape,
    /// The element's nodes at its corners.
    pub(super) nodes: Vec<u16>,
    pub(super) centre: Point,
}

/// The pieces of a cell. Those of a pyramid join the pieces of its faces to a node inside.
pub(super) fn pieces(shape: Shape, order: usize) -> Vec<Piece> {
    let element = Element::get(Family::H1, shape, order);
    let nearest = |at: &Vector, nodes: Range<usize>| {
        let distance = |&node: &usize| (element.samples[node].point - at).norm();
        nodes.min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0)
    };
    let piece = |shape, corners: Vec<Vector>| {
        let nodes = corners.iter().map(|at| nearest(at, 0..element.len()) as u16).collect();
        Piece { shape, nodes, centre: (corners.iter().sum::<Vector>() / corners.len() as f64).into() }
    };
    if order == 1 {
        return vec![piece(shape, shape.vertices().iter().map(|&vertex| vertex.into()).collect())];
    }
    if shape != Shape::Pyramid {
        return products(shape, order).into_iter().map(|corners| piece(shape, corners)).collect();
    }
    let apex = element.samples[nearest(&centre(shape), element.entity_dofs[3][0].clone())].point;
    let cones = shape.entities(2).iter().enumerate().flat_map(|(face, corners)| {
        let own = shape.entity_shape(2, face);
        let (map, cone) =
            (CellMap::onto(shape, own, corners), if own == Shape::Triangle { Shape::Tetrahedron } else { shape });
        let bases = products(own, order).into_iter();
        bases.map(move |base| (cone, base.iter().rev().map(|at| map.point(at)).chain([apex]).collect()))
    });
    cones.map(|(cone, corners)| piece(cone, corners)).collect()
}

/// The corners of order^dimension pieces: products of those of the shape's simplices.
fn products(shape: Shape, order: usize) -> Vec<Vec<Vector>> {
    let whole = vec![vec![Vector::zeros(); shape.vertices().len()]];
    factors(shape).into_iter().fold(whole, |pieces, axes| {
        product(&pieces, &simplices(axes.clone(), order), |corners, simplex| {
            let own = |vertex: &Point| simplex[axes.clone().position(|axis| vertex[axis] > 0.0).map_or(0, |k| k + 1)];
            let moved = corners.iter().zip(shape.vertices());
            moved.map(|(corner, vertex)| corner + position(own(vertex), order)).collect()
        })
    })
}

/// Freudenthal's subdivision of the simplex on `axes`, scaled by `order`, positively oriented. A
/// piece is a walk that takes each of the steps e₁, e₂ − e₁, e₃ − e₂ once.
fn simplices(axes: Range<usize>, order: usize) -> Vec<Vec<Vector>> {
    let unit = |axis| if axes.contains(&axis) { Vector::ith(axis, 1.0) } else { Vector::zeros() };
    let steps = Vec::from_iter(axes.clone().map(|axis| unit(axis) - unit(axis.wrapping_sub(1))));
    let indices = Vec::from_iter((0..order).map(|index| index as f64));
    let starts =
        axes.clone().fold(vec![Vector::zeros()], |all, axis| product(&all, &indices, |x, i| x + unit(axis) * *i));
    let mut walks = Vec::from_iter(starts.into_iter().map(|start| vec![start]));
    for _ in axes.clone() {
        let longer = product(&walks, &steps, |walk, step| {
            let next = walk[walk.len() - 1] + step;
            let is_new = walk.windows(2).all(|pair| pair[1] - pair[0] != *step);
            (is_new && next.min() >= 0.0 && next.sum() <= order as f64).then(|| [&walk[..], &[next]].concat())
        });
        walks = longer.into_iter().flatten().collect();
    }
    for walk in &mut walks {
        let mut edges = Matrix3::identity();
        axes.clone().zip(&walk[1..]).for_each(|(axis, corner)| edges.set_column(axis, &(corner - walk[0])));
        if edges.determinant() < 0.0 {
            walk.swap(0, 1);
        }
    }
    walks
}

/// Where the element has the node with these indices on a simplex.
fn position(indices: Vector, order: usize) -> Vector {
    let indices = indices.push(order as f64 - indices.sum());
    let nodes = inner_lobatto_points(order + 1 - indices.iter().filter(|&&index| index > 0.0).count());
    let weights = indices.map(|index| if index > 0.0 { nodes[index as usize - 1] } else { 0.0 });
    weights.xyz() / weights.sum()
}
