//! Stencil operations on the host, a line of points at a time.

use std::array;

use halogrid_comm::Result;
use rayon::prelude::*;

use super::{CHUNK, Cpu, tabulate};
use crate::backend::{Real, Terms};
use crate::csr::Csr;
use crate::stencil::{Axis, Links, ROW_SUM_TOLERANCE, Stencil, StencilOps, Units, link_shape, volume};

/// Where the line `(j, k)` of a box starts.
fn line_start(shape: [usize; 3], j: usize, k: usize) -> usize {
    shape[0] * (j + shape[1] * k)
}

fn point_at(shape: [usize; 3], index: usize) -> [usize; 3] {
    [index % shape[0], index / shape[0] % shape[1], index / (shape[0] * shape[1])]
}

/// Calls `fill(scratch, j, k, line)` for each line of a box, in parallel.
fn for_lines<T: Send, S>(
    shape: [usize; 3],
    values: &mut [T],
    scratch: impl Fn() -> S + Sync + Send,
    fill: impl Fn(&mut S, usize, usize, &mut [T]) + Sync + Send,
) {
    let lines = values.par_chunks_mut(shape[0]).enumerate().with_min_len(CHUNK.div_ceil(shape[0]));
    lines.for_each_init(scratch, |scratch, (index, line)| fill(scratch, index % shape[1], index / shape[1], line));
}

/// A stencil's links by lines, whether or not they vary.
struct LinkLines<'a, T: Real> {
    stencil: &'a Stencil<Cpu, T>,
    uniform: [Vec<T>; 3],
}

impl<'a, T: Real> LinkLines<'a, T> {
    fn of(stencil: &'a Stencil<Cpu, T>) -> Self {
        let uniform = match stencil.links {
            Links::Uniform(links) => links.map(|link| vec![T::round_from(link); stencil.shape[0] + 1]),
            Links::Varying(_) => Default::default(),
        };
        Self { stencil, uniform }
    }

    fn line(&self, axis: usize, j: usize, k: usize) -> &[T] {
        match &self.stencil.links {
            Links::Uniform(_) => &self.uniform[axis],
            Links::Varying(links) => &links[axis][line_start(link_shape(self.stencil.shape, axis), j, k)..],
        }
    }

    /// The links before and after a line's points, axis by axis.
    fn around(&self, j: usize, k: usize) -> [&[T]; 6] {
        let [x, y, z] = [0, 1, 2].map(|axis| self.line(axis, j, k));
        [x, &x[1..], y, self.line(1, j + 1, k), z, self.line(2, j, k + 1)].map(|line| &line[..self.stencil.shape[0]])
    }
}

#[inline(always)]
fn diagonal<T: Real>(links: &[&[T]; 6], i: usize) -> T {
    (links[0][i] + links[1][i]) + (links[2][i] + links[3][i]) + (links[4][i] + links[5][i])
}

/// `line ← Σ wⱼ wₖ · source(j, k)` over the weighted lines of two axes.
fn blend<'a>(line: &mut [f32], ys: &[(usize, f32)], zs: &[(usize, f32)], source: impl Fn(usize, usize) -> &'a [f32]) {
    line.fill(0.0);
    for (&(j, of_j), &(k, of_k)) in zs.iter().flat_map(|z| ys.iter().map(move |y| (y, z))) {
        if of_j * of_k != 0.0 {
            line.iter_mut().zip(source(j, k)).for_each(|(sum, value)| *sum += of_j * of_k * value);
        }
    }
}

#[inline(always)]
fn weighted<const N: usize>(line: &[f32], points: [(usize, f32); N]) -> f32 {
    points.iter().map(|&(i, weight)| weight * line[i]).sum()
}

impl StencilOps for Cpu {
    fn stencil_product<T: Real, X: Real>(
        &self,
        a: &Stencil<Self, T>,
        units: Units,
        x: &Vec<X>,
        terms: &Terms<Vec<T>>,
        y: &mut Vec<T>,
    ) -> Result<()> {
        let (links, [nx, ny, nz]) = (LinkLines::of(a), a.shape);
        let (wall, no_b) = (vec![X::zeroed(); nx], vec![T::zeroed(); nx]);
        let [of_product, of_x, of_b] = [terms.product, terms.x, terms.b.map_or(0.0, |b| b.0)].map(T::round_from);
        let convert = |x: X| T::round_from(x.into());
        for_lines(
            a.shape,
            y,
            || vec![X::zeroed(); nx + 2],
            |padded, j, k, y| {
                let line = |j: usize, k: usize| {
                    if j < ny && k < nz { &x[line_start(a.shape, j, k)..][..nx] } else { &wall[..nx] }
                };
                padded[1..=nx].copy_from_slice(line(j, k));
                let (own, links, y) = (line(j, k), links.around(j, k), &mut y[..nx]);
                let others = [
                    &padded[..nx],
                    &padded[2..][..nx],
                    line(j.wrapping_sub(1), k),
                    line(j + 1, k),
                    line(j, k.wrapping_sub(1)),
                    line(j, k + 1),
                ];
                let b = &terms.b.map_or(&no_b[..], |b| &b.1[line_start(a.shape, j, k)..])[..nx];
                for i in 0..nx {
                    let own = convert(own[i]);
                    let flow = |side: usize| links[side][i] * (own - convert(others[side][i]));
                    let product = of_product * ((flow(0) + flow(1)) + (flow(2) + flow(3)) + (flow(4) + flow(5)));
                    let rest = of_x * own + of_b * b[i];
                    y[i] = match units {
                        Units::Plain => product + rest,
                        Units::Scaled => product / diagonal(&links, i) + rest,
                        Units::Unscaling => product + diagonal(&links, i) * rest,
                    };
                }
            },
        );
        Ok(())
    }

    fn inverse_diagonal(&self, a: &Stencil<Self>) -> Result<Vec<f64>> {
        let (links, mut inverse) = (LinkLines::of(a), vec![0.0; volume(a.shape)]);
        for_lines(
            a.shape,
            &mut inverse,
            || (),
            |(), j, k, line| {
                let links = links.around(j, k);
                line.iter_mut().enumerate().for_each(|(i, inverse)| *inverse = 1.0 / diagonal(&links, i));
            },
        );
        Ok(inverse)
    }

    fn coarsen(&self, fine: &Stencil<Self, f32>, axes: [Axis; 3]) -> Result<Stencil<Self, f32>> {
        let (links, shape) = (LinkLines::of(fine), axes.map(Axis::coarse_points));
        let coarse = array::from_fn(|axis| {
            let parts = |along: usize, index| {
                if along == axis { axes[along].sublinks(index) } else { axes[along].children(index) }
            };
            let mut coarse = vec![0.0; volume(link_shape(shape, axis))];
            let scratch = || vec![0.0; link_shape(fine.shape, axis)[0]];
            for_lines(link_shape(shape, axis), &mut coarse, scratch, |sums, j, k, line| {
                blend(sums, &parts(1, j), &parts(2, k), |j, k| links.line(axis, j, k));
                line.iter_mut().enumerate().for_each(|(i, link)| *link = weighted(sums, parts(0, i)));
            });
            coarse
        });
        Ok(Stencil { shape, links: Links::Varying(coarse) })
    }

    fn restrict(&self, axes: [Axis; 3], r: &Vec<f32>, coarse: &Stencil<Self, f32>, b: &mut Vec<f32>) -> Result<()> {
        let (links, fine) = (LinkLines::of(coarse), axes.map(|axis| axis.points));
        for_lines(
            coarse.shape,
            b,
            || vec![0.0; fine[0]],
            |sums, j, k, line| {
                blend(sums, &axes[1].children(j), &axes[2].children(k), |j, k| &r[line_start(fine, j, k)..]);
                let links = links.around(j, k);
                line.iter_mut()
                    .enumerate()
                    .for_each(|(i, b)| *b = weighted(sums, axes[0].children(i)) / diagonal(&links, i));
            },
        );
        Ok(())
    }

    fn prolong(&self, axes: [Axis; 3], correction: &Vec<f32>, x: &mut Vec<f32>) -> Result<()> {
        let coarse = axes.map(Axis::coarse_points);
        for_lines(
            axes.map(|axis| axis.points),
            x,
            || vec![0.0; coarse[0]],
            |sums, j, k, line| {
                blend(sums, &axes[1].parents(j), &axes[2].parents(k), |j, k| &correction[line_start(coarse, j, k)..]);
                line.iter_mut().enumerate().for_each(|(i, x)| *x += weighted(sums, axes[0].parents(i)));
            },
        );
        Ok(())
    }

    fn as_stencil(&self, a: &Csr<Self>, shape: [usize; 3]) -> Result<Option<Stencil<Self>>> {
        if !(0..a.rows()).into_par_iter().all(|row| links_of_row(a, shape, row).is_some()) {
            return Ok(None);
        }
        let links = array::from_fn(|axis| {
            tabulate(volume(link_shape(shape, axis)), |index| {
                let mut point = point_at(link_shape(shape, axis), index);
                let side = usize::from(point[axis] == shape[axis]);
                point[axis] -= side;
                links_of_row(a, shape, point[0] + line_start(shape, point[1], point[2]))
                    .map_or(0.0, |links| links[2 * axis + side])
            })
        });
        Ok(Some(Stencil { shape, links: Links::Varying(links) }))
    }
}

/// The links before and after a point, axis by axis, if its row is that of a stencil.
fn links_of_row(a: &Csr<Cpu>, shape: [usize; 3], row: usize) -> Option<[f64; 6]> {
    let (point, strides) = (point_at(shape, row), [1, shape[0], shape[0] * shape[1]]);
    let neighbours: [_; 6] = array::from_fn(|side| match (side / 2, side % 2) {
        (axis, 0) => (point[axis] > 0).then(|| row - strides[axis]),
        (axis, _) => (point[axis] + 1 < shape[axis]).then(|| row + strides[axis]),
    });
    let (mut links, mut diagonal) = ([0.0; 6], 0.0);
    for (column, value) in a.row(row) {
        if column == row {
            diagonal = value;
        } else {
            links[neighbours.iter().position(|&neighbour| neighbour == Some(column) && value < 0.0)?] = -value;
        }
    }
    let sum = diagonal - links.iter().sum::<f64>();
    let opposite: [_; 6] = array::from_fn(|side| if neighbours[side].is_none() { links[side ^ 1] } else { 0.0 });
    let (walls, slack) = (opposite.iter().sum::<f64>(), ROW_SUM_TOLERANCE * diagonal);
    let share = if walls > 0.0 { sum.max(0.0) / walls } else { 0.0 };
    (diagonal > 0.0 && sum >= -slack && (walls > 0.0 || sum <= slack))
        .then(|| array::from_fn(|side| links[side] + share * opposite[side]))
}
