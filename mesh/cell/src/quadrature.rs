//! Quadrature of any degree on the reference cells. All weights are positive.

use std::ops::Range;

use nalgebra::DMatrix;

use crate::Shape;

type Vector = nalgebra::Vector3<f64>;

/// The highest degree for which tables are kept.
pub const MAX_DEGREE: usize = 40;

/// Points and their weights.
pub type Rule = Vec<(Vector, f64)>;

/// Every shape is a product of simplices, and a pyramid a collapsed one. These are the axes that each of them spans.
pub fn factors(shape: Shape) -> Vec<Range<usize>> {
    let simplex = shape.simplex_axes().max(1);
    let ends = simplex..=shape.dimension();
    ends.map(|end| if end == simplex { 0..end } else { end - 1..end }).collect()
}

/// Combines each item of `left` with each item of `right`.
pub fn product<A, B, C>(left: &[A], right: &[B], combine: impl Fn(&A, &B) -> C) -> Vec<C> {
    left.iter().flat_map(|a| right.iter().map(|b| combine(a, b))).collect()
}

/// A rule that is exact for polynomials of `degree` on each factor of `shape`.
pub fn rule(shape: Shape, degree: usize) -> Rule {
    if shape == Shape::Pyramid {
        let heights = gauss_jacobi(degree / 2 + 1, 2.0, 0.0);
        return product(&rule(Shape::Quadrilateral, degree), &heights, |(x, v), &(z, w)| {
            (x * (1.0 - z) + Vector::z() * z, v * w)
        });
    }
    factors(shape).into_iter().fold(vec![(Vector::zeros(), 1.0)], |rule, axes| {
        let factor = symmetric(axes.len(), degree).unwrap_or_else(|| collapsed(axes, degree));
        product(&rule, &factor, |(x, v), (y, w)| (x + y, v * w))
    })
}

/// Stroud's conical product: the simplex grows by an axis at a time, and shrinks along it.
fn collapsed(axes: Range<usize>, degree: usize) -> Rule {
    axes.enumerate().fold(vec![(Vector::zeros(), 1.0)], |rule, (below, axis)| {
        product(&rule, &gauss_jacobi(degree / 2 + 1, below as f64, 0.0), |(x, v), &(t, w)| {
            (x * (1.0 - t) + Vector::ith(axis, t), v * w)
        })
    })
}

/// Rules with fewer points than the conical ones, at the degrees that fine meshes use.
fn symmetric(dimension: usize, degree: usize) -> Option<Rule> {
    let root = 15f64.sqrt();
    // An orbit has `count` barycentric coordinates equal to `a`; the others share what is left.
    let orbits: &[(u32, f64, f64)] = match (dimension, degree) {
        (2, 2) => &[(2, 1.0 / 6.0, 1.0 / 6.0)],
        (2, 4 | 5) => &[
            (3, 1.0 / 3.0, 9.0 / 80.0),
            (2, (6.0 - root) / 21.0, (155.0 - root) / 2400.0),
            (2, (6.0 + root) / 21.0, (155.0 + root) / 2400.0),
        ],
        (3, 2) => &[(3, (5.0 - 5f64.sqrt()) / 20.0, 1.0 / 24.0)],
        (3, 4 | 5) => &[
            (3, 0.310_885_919_263_300_6, 0.018_781_320_953_002_643),
            (3, 0.092_735_250_310_891_22, 0.012_248_840_519_393_659),
            (2, 0.045_503_704_125_649_65, 0.007_091_003_462_846_911),
        ],
        _ => return None,
    };
    let corners = dimension as u32 + 1;
    let orbit = |&(count, a, weight): &(u32, f64, f64)| {
        let rest = (1.0 - f64::from(count) * a) / f64::from(corners - count);
        (0..1u32 << corners).filter(move |set| set.count_ones() == count).map(move |set| {
            let coordinate = |axis: usize| if set >> axis & 1 == 1 { a } else { rest };
            (Vector::from_fn(|i, _| if i < dimension { coordinate(i) } else { 0.0 }), weight)
        })
    };
    Some(orbits.iter().flat_map(orbit).collect())
}

/// The `n` Gauss points for the weight (1 − t)ᵅ tᵝ on [0, 1], ascending, as the eigenvalues of the
/// Jacobi matrix (Golub and Welsch). The weights sum to 1 / (α + 1), which is right if β = 0.
fn gauss_jacobi(n: usize, alpha: f64, beta: f64) -> Vec<(f64, f64)> {
    if n == 0 {
        return Vec::new();
    }
    let jacobi = DMatrix::from_fn(n, n, |i, j| {
        let k = i.max(j) as f64;
        let s = 2.0 * k + alpha + beta;
        match i.abs_diff(j) {
            0 if alpha == beta => 0.5,
            0 => 0.5 + 0.5 * (beta * beta - alpha * alpha) / (s * (s + 2.0)),
            1 => (k * (k + alpha) * (k + beta) * (s - k) / (s * s - 1.0)).sqrt() / s,
            _ => 0.0,
        }
    });
    let eigen = jacobi.symmetric_eigen();
    let weight = |i| eigen.eigenvectors[(0, i)].powi(2) / (alpha + 1.0);
    let mut rule: Vec<(f64, f64)> = (0..n).map(|i| (eigen.eigenvalues[i], weight(i))).collect();
    rule.sort_by(|a, b| a.0.total_cmp(&b.0));
    rule
}

/// The `n` Gauss points on [0, 1].
pub fn gauss_points(n: usize) -> Vec<f64> {
    gauss_jacobi(n, 0.0, 0.0).into_iter().map(|(t, _)| t).collect()
}

/// The `n` inner points of the Gauss-Lobatto rule with `n + 2` points on [0, 1].
pub fn inner_lobatto_points(n: usize) -> Vec<f64> {
    gauss_jacobi(n, 1.0, 1.0).into_iter().map(|(t, _)| t).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_integrate_the_monomials_of_their_degree() {
        let factorial = |n: usize| (1..=n).map(|k| k as f64).product::<f64>();
        for (shape, degree) in product(&Shape::ALL, &[0, 1, 2, 3, 4, 5, 6, 11], |&s, &d| (s, d)) {
            let (rule, factors, n) = (rule(shape, degree), factors(shape), degree + 1);
            for code in 0..n.pow(shape.dimension() as u32) {
                let powers = [code % n, code / n % n, code / n / n];
                let total = |axes: &Range<usize>| powers[axes.clone()].iter().sum::<usize>();
                if factors.iter().any(|axes| total(axes) > degree) || shape == Shape::Pyramid && total(&(0..3)) > degree
                {
                    continue;
                }
                let [i, j, k] = powers;
                let exact = match shape {
                    Shape::Pyramid => {
                        factorial(i + j + 2) * factorial(k) / factorial(i + j + k + 3) / ((i + 1) * (j + 1)) as f64
                    }
                    _ => {
                        powers.map(factorial).iter().product::<f64>()
                            / factors.iter().map(|f| factorial(total(f) + f.len())).product::<f64>()
                    }
                };
                let monomial = |x: &Vector| (0..3).map(|i| x[i].powi(powers[i] as i32)).product::<f64>();
                let sum: f64 = rule.iter().map(|(x, w)| w * monomial(x)).sum();
                assert!((sum / exact - 1.0).abs() < 1e-12, "{shape}, {degree}: {powers:?}");
            }
        }
    }
}
