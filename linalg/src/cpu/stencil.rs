//! Stencil operations on the host, a line of points at a time.

use std::array;

use halogrid_comm::Result;
use rayon::prelude::*;

use super::{CHUNK, Cpu, tabulate};
use crate::Terms;
use crate::backend::{Buffer, Real};
use crate::csr::Csr;
use crate::stencil::{Axis, Links, NO_PART, ROW_SUM_TOLERANCE, Shell, Stencil, StencilOps, Units, link_shape, volume};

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
    if values.is_empty() {
        return;
    }
    let lines = values.par_chunks_mut(shape[0]).enumerate().with_min_len(CHUNK.div_ceil(shape[0]));
    lines.for_each_init(scratch, |scratch, (index, line)| fill(scratch, index % shape[1], index / shape[1], line));
}

/// A stencil's links by lines, whether or not they vary.
struct LinkLines<'a, T: Real> {
    stencil: &'a Stencil<T>,
    uniform: [Vec<T>; 3],
}

impl<'a, T: Real> LinkLines<'a, T> {
    fn of(stencil: &'a Stencil<T>) -> Self {
        let uniform = match stencil.links {
            Links::Uniform(links) => links.map(|link| vec![T::round_from(link); stencil.shape()[0] + 1]),
            Links::Varying(_) => Default::default(),
        };
        Self { stencil, uniform }
    }

    fn line(&self, axis: usize, j: usize, k: usize) -> &[T] {
        match &self.stencil.links {
            Links::Uniform(_) => &self.uniform[axis],
            Links::Varying(links) => &links[axis][line_start(link_shape(self.stencil.shape(), axis), j, k)..],
        }
    }

    /// The links before and after a line's points, axis by axis.
    fn around(&self, j: usize, k: usize) -> [&[T]; 6] {
        let [x, y, z] = [0, 1, 2].map(|axis| self.line(axis, j, k));
        [x, &x[1..], y, self.line(1, j + 1, k), z, self.line(2, j, k + 1)].map(|line| &line[..self.stencil.shape()[0]])
    }
}

#[inline(always)]
fn diagonal<T: Real>(links: &[&[T]; 6], i: usize) -> T {
    (links[0][i] + links[1][i]) + (links[2][i] + links[3][i]) + (links[4][i] + links[5][i])
}

/// The values on a brick and on its shell. An index runs from −1, which has wrapped round, to the brick's width.
struct Padded<'a, T> {
    shape: [usize; 3],
    values: &'a [T],
    shell: Option<Shell<'a, T>>,
}

impl<'a, T: Real> Padded<'a, T> {
    /// The part of a line that lies before the brick along x (`side` 0), beside it (1) or after it (2).
    #[inline]
    fn part(&self, side: usize, j: usize, k: usize) -> Option<&'a [T]> {
        let locate = |index: usize, width: usize| match index {
            _ if index < width => (1, index, width),
            usize::MAX => (0, 0, 1),
            _ => (2, 0, 1),
        };
        let ((along_y, j, height), (along_z, k, _)) = (locate(j, self.shape[1]), locate(k, self.shape[2]));
        let values = if [side, along_y, along_z] == [1; 3] {
            self.values
        } else {
            let Shell { starts, values } = self.shell?;
            let start = starts[side + 3 * along_y + 9 * along_z];
            (start != NO_PART).then(|| &values[start as usize..])?
        };
        let length = if side == 1 { self.shape[0] } else { 1 };
        Some(&values[length * (j + height * k)..][..length])
    }

    /// The value before a line (`side` 0) or after it (2).
    #[inline]
    fn end(&self, side: usize, j: usize, k: usize) -> T {
        self.part(side, j, k).map_or(T::zeroed(), |part| part[0])
    }
}

impl Padded<'_, f32> {
    /// `sums ← Σ wⱼ wₖ · line(j, k)` over the weighted lines of two axes, with both ends of those lines.
    fn blend(&self, sums: &mut [f32], ys: &[(usize, f32)], zs: &[(usize, f32)]) {
        sums.fill(0.0);
        for (&(j, of_j), &(k, of_k)) in zs.iter().flat_map(|z| ys.iter().map(move |y| (y, z))) {
            let weight = of_j * of_k;
            if let (true, Some(line)) = (weight != 0.0, self.part(1, j, k)) {
                sums[1..].iter_mut().zip(line).for_each(|(sum, value)| *sum += weight * value);
                sums[0] += weight * self.end(0, j, k);
                sums[line.len() + 1] += weight * self.end(2, j, k);
            }
        }
    }
}

/// Weighted points, counted from a brick's `origin`.
#[inline(always)]
fn from<const N: usize>(origin: usize, points: [(usize, f32); N]) -> [(usize, f32); N] {
    points.map(|(index, weight)| (index.wrapping_sub(origin), weight))
}

/// The sum over weighted points of a line with both its ends.
#[inline(always)]
fn weighted<const N: usize>(sums: &[f32], points: [(usize, f32); N]) -> f32 {
    points.iter().map(|&(i, weight)| weight * sums[i.wrapping_add(1)]).sum()
}

impl StencilOps for Cpu {
    fn stencil_product<T: Real, X: Real>(
        &self,
        a: &Stencil<T>,
        units: Units,
        x: &Buffer<X>,
        shell: Option<Shell<X>>,
        terms: &Terms<T>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        let (links, nx) = (LinkLines::of(a), a.shape()[0]);
        let x = Padded { shape: a.shape(), values: x, shell };
        let (wall, no_b) = (vec![X::zeroed(); nx], vec![T::zeroed(); nx]);
        let [of_product, of_x, of_b] = [terms.product, terms.x, terms.b.map_or(0.0, |b| b.0)].map(T::round_from);
        let convert = |x: X| T::round_from(x.into());
        for_lines(
            a.shape(),
            y,
            || vec![X::zeroed(); nx + 2],
            |padded, j, k, y| {
                let line = |j: usize, k: usize| &x.part(1, j, k).unwrap_or(&wall)[..nx];
                (padded[0], padded[nx + 1]) = (x.end(0, j, k), x.end(2, j, k));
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
                let b = &terms.b.map_or(&no_b[..], |b| &b.1[line_start(a.shape(), j, k)..])[..nx];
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

    fn inverse_diagonal(&self, a: &Stencil) -> Result<Buffer<f64>> {
        let (links, mut inverse) = (LinkLines::of(a), vec![0.0; volume(a.shape())]);
        for_lines(
            a.shape(),
            &mut inverse,
            || (),
            |(), j, k, line| {
                let links = links.around(j, k);
                line.iter_mut().enumerate().for_each(|(i, inverse)| *inverse = 1.0 / diagonal(&links, i));
            },
        );
        Ok(inverse.into())
    }

    fn coarsen_links(
        &self,
        fine: &Stencil<f32>,
        shell: Option<Shell<f32>>,
        axes: [Axis; 3],
        axis: usize,
    ) -> Result<Buffer<f32>> {
        let (fine_shape, shape) = (link_shape(fine.shape(), axis), link_shape(axes.map(Axis::coarse_count), axis));
        let parts = |along: usize, index: usize| {
            let (step, coarse) = (axes[along], axes[along].coarse_origin() + index);
            from(step.origin, if along == axis { step.sublinks(coarse) } else { step.children(coarse) })
        };
        let mut coarse = vec![0.0; volume(shape)];
        for_lines(
            shape,
            &mut coarse,
            || vec![0.0; fine_shape[0] + 2],
            |sums, j, k, line| {
                let (ys, zs) = (parts(1, j), parts(2, k));
                match &fine.links {
                    Links::Varying(links) => {
                        Padded { shape: fine_shape, values: &links[axis], shell }.blend(sums, &ys, &zs)
                    }
                    Links::Uniform(links) => {
                        let weights = zs.iter().flat_map(|z| ys.iter().map(move |y| y.1 * z.1));
                        sums.fill(weights.map(|weight| weight * links[axis] as f32).sum());
                    }
                }
                line.iter_mut().enumerate().for_each(|(i, link)| *link = weighted(sums, parts(0, i)));
            },
        );
        Ok(coarse.into())
    }

    fn restrict(
        &self,
        axes: [Axis; 3],
        r: &Buffer<f32>,
        shell: Option<Shell<f32>>,
        coarse: &Stencil<f32>,
        b: &mut Buffer<f32>,
    ) -> Result<()> {
        let (links, r) = (LinkLines::of(coarse), Padded { shape: axes.map(|axis| axis.count), values: r, shell });
        let children = |axis: Axis, index: usize| from(axis.origin, axis.children(axis.coarse_origin() + index));
        for_lines(
            coarse.shape(),
            b,
            || vec![0.0; r.shape[0] + 2],
            |sums, j, k, line| {
                r.blend(sums, &children(axes[1], j), &children(axes[2], k));
                let links = links.around(j, k);
                for (i, b) in line.iter_mut().enumerate() {
                    *b = weighted(sums, children(axes[0], i)) / diagonal(&links, i);
                }
            },
        );
        Ok(())
    }

    fn prolong(
        &self,
        axes: [Axis; 3],
        factor: f64,
        correction: &Buffer<f32>,
        shell: Option<Shell<f32>>,
        x: &mut Buffer<f32>,
    ) -> Result<()> {
        let coarse = Padded { shape: axes.map(Axis::coarse_count), values: correction, shell };
        let parents = |axis: Axis, index: usize| from(axis.coarse_origin(), axis.parents(axis.origin + index));
        for_lines(
            axes.map(|axis| axis.count),
            x,
            || vec![0.0; coarse.shape[0] + 2],
            |sums, j, k, line| {
                coarse.blend(sums, &parents(axes[1], j), &parents(axes[2], k));
                line.iter_mut()
                    .enumerate()
                    .for_each(|(i, x)| *x += factor as f32 * weighted(sums, parents(axes[0], i)));
            },
        );
        Ok(())
    }

    fn extract_links(&self, a: &Csr, shape: [usize; 3], shell: Option<Shell<f64>>) -> Result<Option<[Buffer<f64>; 3]>> {
        let columns = Padded { shape, values: &[], shell };
        if !(0..a.rows()).into_par_iter().all(|row| links_of_row(a, &columns, row).is_some()) {
            return Ok(None);
        }
        Ok(Some(array::from_fn(|axis| {
            let link = |index| {
                let mut point = point_at(link_shape(shape, axis), index);
                let side = usize::from(point[axis] == shape[axis]);
                point[axis] -= side;
                let row = point[0] + line_start(shape, point[1], point[2]);
                links_of_row(a, &columns, row).map_or(0.0, |links| links[2 * axis + side])
            };
            tabulate(volume(link_shape(shape, axis)), link).into()
        })))
    }
}

/// The links before and after a point, axis by axis, if its row is that of a stencil.
fn links_of_row(a: &Csr, columns: &Padded<f64>, row: usize) -> Option<[f64; 6]> {
    let shape = columns.shape;
    let neighbours: [_; 6] = array::from_fn(|side| {
        let (axis, mut point) = (side / 2, point_at(shape, row));
        point[axis] = if side % 2 == 0 { point[axis].wrapping_sub(1) } else { point[axis] + 1 };
        let [i, j, k] = point;
        let ghost = match axis {
            _ if point[axis] < shape[axis] => return Some(i + line_start(shape, j, k)),
            0 => columns.end(2 * side, j, k),
            _ => columns.part(1, j, k)?[i],
        };
        (ghost as usize).checked_sub(1)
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
