//! Sum factorization. Each component of a function on a square or a cube is given by its values on a
//! lattice, so it is taken to other points by one small matrix along each axis in turn.

use halogrid_mesh::Shape;

use super::small::Small;
use crate::dense::Terms;
use crate::element::Element;
use crate::quadrature::{gauss_points, rule};

/// A basis along one axis, in which ∫ u v is the dot product of the coefficients.
#[derive(Clone, Copy)]
pub(super) enum Axis {
    /// The values at the points of the rule of this degree, times the roots of their weights.
    Points(usize),
    /// For order p: Lagrange's polynomials at p Gauss points, and Legendre's of degree p, all of norm 1.
    /// Along an axis on which a function has degree p − 1, its unknowns need only be scaled.
    Modes,
}

/// The place of a coefficient: its component, and its index along each axis.
pub(super) type Place = (usize, [usize; 3]);

impl Axis {
    /// Row m holds coefficient m of each Lagrange polynomial at `nodes`.
    fn matrix(self, order: usize, nodes: &[f64]) -> Vec<Terms> {
        let rule = rule(Shape::Segment, if let Self::Points(degree) = self { degree } else { 2 * order });
        let rooted = |f: &dyn Fn(f64) -> f64| Vec::from_iter(rule.iter().map(|(at, weight)| weight.sqrt() * f(at.x)));
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let (gauss, basis) = (gauss_points(order), (0..nodes.len()).map(|j| rooted(&|x| lagrange(nodes, j, x))));
        let mode = |m: usize| match m < order {
            true => rooted(&|x| lagrange(&gauss, m, x)),
            false => rooted(&|x| gauss.iter().map(|root| x - root).product()),
        };
        let row = |m: usize| {
            let entries = basis.clone().map(|function| match self {
                Self::Points(_) => function[m],
                Self::Modes => dot(&mode(m), &function) / dot(&mode(m), &mode(m)).sqrt(),
            });
            entries.enumerate().filter(|entry| entry.1.abs() > 1e-13).collect()
        };
        (0..if let Self::Points(_) = self { rule.len() } else { nodes.len() }).map(row).collect()
    }
}

fn lagrange(nodes: &[f64], j: usize, x: f64) -> f64 {
    nodes.iter().enumerate().filter(|node| node.0 != j).map(|(_, node)| (x - node) / (nodes[j] - node)).product()
}

/// The indices of a lattice. The last axis runs fastest, as in a quadrature rule.
fn lattice([nx, ny, nz]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..nx * ny * nz).map(move |i| [i / nz / ny, i / nz % ny, i % nz])
}

/// The steps from an element's unknowns to its coefficients in the products of `axis`, and their places.
pub(super) fn evaluation(element: &Element, axis: Axis) -> (Vec<Small>, Vec<Place>) {
    let dimension = element.shape.dimension();
    let (mut steps, mut places) = (vec![Small::identity(0); 1 + dimension], Vec::new());
    steps[0].columns = element.len();
    for component in 0..dimension {
        let mut samples = Vec::from_iter(element.samples.iter().enumerate());
        samples.retain(|(_, sample)| sample.direction.iamax() == component);
        if samples.is_empty() {
            continue;
        }
        let rounded = |x: f64| (x * 1e9).round() as i64;
        samples.sort_by_key(|(_, sample)| [0, 1, 2].map(|i| rounded(sample.point[i])));
        steps[0].rows.extend(samples.iter().map(|(dof, sample)| vec![(*dof, sample.direction[component].recip())]));
        let nodes = [0, 1, 2].map(|i| {
            let mut nodes = Vec::from_iter(samples.iter().map(|(_, sample)| sample.point[i]));
            nodes.sort_by(f64::total_cmp);
            nodes.dedup_by_key(|x| rounded(*x));
            nodes
        });

        let mut shape = nodes.each_ref().map(Vec::len);
        for (along, step) in steps[1..].iter_mut().enumerate() {
            let (matrix, old) = (axis.matrix(element.order, &nodes[along]), shape);
            shape[along] = matrix.len();
            let row = |at: [usize; 3]| {
                let entry = |&(j, value): &(usize, f64)| {
                    let mut from = at;
                    from[along] = j;
                    ((from[0] * old[1] + from[1]) * old[2] + from[2], value)
                };
                matrix[at[along]].iter().map(entry).collect()
            };
            step.append(
                &Small { columns: old.iter().product(), rows: lattice(shape).map(row).collect() },
                step.columns,
            );
        }
        places.extend(lattice(shape).map(|at| (component, at)));
    }
    (steps, places)
}
