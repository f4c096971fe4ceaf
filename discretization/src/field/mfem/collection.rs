//! MFEM's finite element collections: where each takes its unknowns, and in which order.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};
use std::ops::Range;

use halogrid_mesh::Shape;

use crate::element::Sample;
use crate::form::surface::normal;
use crate::geometry::{CellMap, Vector};
use crate::quadrature::{factors, gauss_points, inner_lobatto_points, product};

/// Each has the degree that MFEM puts in its name.
#[derive(Clone, Copy)]
pub(super) enum Collection {
    Continuous(usize),
    Discontinuous(usize),
    RaviartThomas(usize),
}

impl Collection {
    pub(super) fn name(self, dimension: usize) -> String {
        match self {
            Self::Continuous(degree) => format!("H1_{dimension}D_P{degree}"),
            Self::Discontinuous(degree) => format!("L2_{dimension}D_P{degree}"),
            Self::RaviartThomas(degree) => format!("RT_{dimension}D_P{degree}"),
        }
    }

    /// The unknowns inside entity `i` of dimension `d`, as the cell sees it. Only those of
    /// Raviart-Thomas have a direction.
    pub(super) fn samples(self, cell: Shape, d: usize, i: usize) -> Vec<Sample> {
        let (shape, below) = (cell.entity_shape(d, i), cell.dimension() - d);
        let (points, direction) = match (self, below) {
            (Self::Continuous(degree), _) => (lattice(shape, |axes| closed(axes, degree)), Vector::zeros()),
            (Self::Discontinuous(degree), 0) => (lattice(shape, |axes| open(axes, degree + 1)), Vector::zeros()),
            (Self::RaviartThomas(degree), 0) => return fluxes_inside(cell, degree),
            (Self::RaviartThomas(degree), 1) => (lattice(shape, |axes| open(axes, degree + 1)), normal(cell, i)),
            _ => return Vec::new(),
        };
        let map = CellMap::onto(cell, shape, cell.entities(d)[i]);
        points.iter().map(|at| Sample { point: map.point(at), direction }).collect()
    }
}

fn fluxes_inside(shape: Shape, degree: usize) -> Vec<Sample> {
    let of_factor = |own: Range<usize>| {
        let points = lattice(shape, |axes| match axes {
            _ if axes != own => open(axes, degree + 1),
            _ if axes.len() == 1 => closed(axes, degree + 1),
            _ => open(axes, degree),
        });
        let directions = |at: &Vector| match (own.len(), shape, own.start) {
            (2, ..) => vec![-Vector::y(), -Vector::x()],
            (3, ..) => vec![-Vector::x(), -Vector::y(), -Vector::z()],
            (_, Shape::Prism | Shape::Pyramid, 2) => vec![Vector::z()],
            (_, Shape::Pyramid, axis) => vec![Vector::ith(axis, SQRT_2) + Vector::z() * FRAC_1_SQRT_2],
            // Away from the centre. On the midlines of a square they go round it counter-clockwise.
            (_, _, axis) => {
                let off = at.add_scalar(-0.5);
                let is_midline = shape == Shape::Quadrilateral && off[axis].abs() < 1e-9;
                let lead = if is_midline { [-off.y, off.x][axis] } else { off[axis] };
                vec![Vector::ith(axis, if lead < -1e-9 { -1.0 } else { 1.0 })]
            }
        };
        let at = |point: Vector| directions(&point).into_iter().map(move |direction| Sample { point, direction });
        Vec::from_iter(points.into_iter().flat_map(at))
    };
    factors(shape).into_iter().flat_map(of_factor).collect()
}

/// The product of the points on each factor of a shape, with x running fastest.
fn lattice(shape: Shape, on: impl Fn(Range<usize>) -> Vec<Vector>) -> Vec<Vector> {
    let times = |points: Vec<Vector>, axes| product(&on(axes), &points, |slow, fast| slow + fast);
    let cube = factors(shape).into_iter().fold(vec![Vector::zeros()], times);
    let collapse = |at: Vector| Vector::new(at.x * (1.0 - at.z), at.y * (1.0 - at.z), at.z);
    if shape == Shape::Pyramid { cube.into_iter().map(collapse).collect() } else { cube }
}

/// A simplex's Gauss points, with `count` to a side.
fn open(axes: Range<usize>, count: usize) -> Vec<Vector> {
    count.checked_sub(1).map_or(Vec::new(), |sum| simplex(axes, &gauss_points(count), sum))
}

/// The Gauss-Lobatto points of `degree` that lie inside a simplex.
fn closed(axes: Range<usize>, degree: usize) -> Vec<Vector> {
    degree.checked_sub(axes.len() + 1).map_or(Vec::new(), |sum| simplex(axes, &inner_lobatto_points(degree - 1), sum))
}

/// The points whose barycentric coordinates are in the ratio of `nodes` with indices that add up to `sum`.
fn simplex(axes: Range<usize>, nodes: &[f64], sum: usize) -> Vec<Vector> {
    let extend = |partial: Vec<(Vector, usize)>, axis| {
        let steps = |(at, left): (Vector, usize)| (0..=left).map(move |i| (at + Vector::ith(axis, nodes[i]), left - i));
        partial.into_iter().flat_map(steps).collect()
    };
    let points = axes.rev().fold(vec![(Vector::zeros(), sum)], extend);
    points.into_iter().map(|(at, left)| at / (at.sum() + nodes[left])).collect()
}
