//! On the host, the sums over points that take the outputs of a routine to a block of the cells' matrices.

use halogrid_linalg::vectorized;

use super::pass::{Pass, Product, Sum, Target};
use super::rule::Four;
use crate::dense::add_scaled;
use crate::formula::routine::{LANES, Lanes};

/// Entries of a reference tensor below this share of its largest are round-off.
const TENSOR_NOISE: f64 = 1e-13;
/// Two axes of a cell are at a right angle if their cosine is below this. The matrix then keeps its zeros.
const RIGHT_ANGLE: f64 = 1e-12;

/// A sparse matrix from the outputs to the entries of a block, which is applied to all lanes at once.
#[derive(Default)]
pub(super) struct Contraction {
    /// The place of each entry in a cell's matrix, that of its mirror image, and where its terms end.
    entries: Vec<(usize, Option<usize>, usize)>,
    /// (output, factor)
    terms: Vec<(usize, f64)>,
    /// Each output that couples two rows of a basis, with the two that couple each with itself.
    angles: Vec<[usize; 3]>,
}

impl Contraction {
    /// From the outputs at all points.
    pub(super) fn of_points(Pass { rule, target: Target { test, trial, .. }, .. }: &Pass, sum: &Sum) -> Self {
        let (mut contraction, mut by_output, points) = (Self::default(), sum.products.to_vec(), rule.points.len());
        by_output.sort_by_key(|&[.., output]| output);
        let trials = trial.by_function.chunks(trial.rows * points).enumerate();
        for (i, test) in test.by_function.chunks(test.rows * points).enumerate() {
            for (j, trial) in trials.clone().take_while(|&(j, _)| j <= i || !sum.is_symmetric) {
                let terms = by_output.chunk_by(|a, b| a[2] == b[2]).flat_map(|products| {
                    (0..points).map(move |q| {
                        let at = |index: u32| index as usize * points + q;
                        let factor: f64 = products.iter().map(|&[a, b, _]| test[at(a)] * trial[at(b)]).sum();
                        (at(products[0][2]), rule.weights[q] * factor)
                    })
                });
                contraction.push(sum, [i, j], terms);
            }
        }
        contraction
    }

    /// For outputs that are the same at all points: a reference tensor for each (Kirby and Logg, ACM TOMS 32, 2006).
    pub(super) fn of_tensors(pass: &Pass, sum: &Sum) -> Self {
        let (tests, trials) = (pass.target.test.functions, pass.target.trial.functions);
        let (mut contraction, mut by_output, mut tensors) = (Self::default(), sum.products.to_vec(), Vec::new());
        by_output.sort_by_key(|&[.., output]| output);
        let on_diagonal = |row| sum.products.iter().find(|own| own[..2] == [row, row]).map(|own| own[2] as usize);
        for products in by_output.chunk_by(|a, b| a[2] == b[2]) {
            let (mut tensor, [a, b, output]) = (vec![0.0; tests * trials], products[0]);
            let weights = |_| pass.rule.weights.iter().copied();
            vectorized(
                #[inline(always)]
                || add_points(pass, sum, products, weights, &mut Vec::new(), (&mut tensor, trials)),
            );
            let noise = TENSOR_NOISE * tensor.iter().fold(0.0, |largest, entry| entry.abs().max(largest));
            tensor.iter_mut().filter(|entry| entry.abs() <= noise).for_each(|entry| *entry = 0.0);
            tensors.push((output as usize, tensor));
            if let (Some(first), Some(second)) = (on_diagonal(a), on_diagonal(b))
                && sum.is_symmetric
                && a != b
                && products.len() == 2
            {
                contraction.angles.push([output as usize, first, second]);
            }
        }
        for i in 0..tests {
            for j in 0..if sum.is_symmetric { i + 1 } else { trials } {
                contraction.push(sum, [i, j], tensors.iter().map(|(output, tensor)| (*output, tensor[i * trials + j])));
            }
        }
        contraction
    }

    fn push(&mut self, sum: &Sum, [i, j]: [usize; 2], terms: impl Iterator<Item = (usize, f64)>) {
        let (start, place) = (self.terms.len(), |i, j| sum.offset + i * sum.row_length + j);
        self.terms.extend(terms.filter(|&(_, factor)| factor != 0.0));
        if self.terms.len() > start {
            self.entries.push((place(i, j), (sum.is_symmetric && i != j).then(|| place(j, i)), self.terms.len()));
        }
    }

    /// Adds to the matrices that have these `starts` in `values`, one for each lane.
    #[inline(always)]
    pub(super) fn add(&self, outputs: &mut [Lanes], starts: &[usize], values: &mut [f64]) {
        for &[output, a, b] in &self.angles {
            let ([own, a, b], mut kept) = ([outputs[output], outputs[a], outputs[b]], [0.0; LANES]);
            for k in 0..LANES {
                let is_right_angle = own[k] * own[k] < RIGHT_ANGLE * RIGHT_ANGLE * (a[k] * b[k]).abs();
                kept[k] = if is_right_angle { 0.0 } else { own[k] };
            }
            outputs[output] = kept;
        }
        let mut first = 0;
        for &(place, mirrored, end) in &self.entries {
            let mut sums = [0.0; LANES];
            for &(output, factor) in &self.terms[std::mem::replace(&mut first, end)..end] {
                add_scaled(&mut sums, factor, &outputs[output]);
            }
            for (start, sum) in starts.iter().zip(&sums) {
                values[start + place] += sum;
                if let Some(mirrored) = mirrored {
                    values[start + mirrored] += sum;
                }
            }
        }
    }
}

/// Adds `Σ test · output · trial` over some `products` and all points to a `block`, whose rows are `row_length`
/// apart. Four rows and four columns are summed at a time, in registers.
#[inline(always)]
pub(super) fn add_points<O: Iterator<Item = f64>>(
    pass: &Pass,
    sum: &Sum,
    products: &[Product],
    output: impl Fn(usize) -> O,
    factors: &mut Vec<Four>,
    (block, row_length): (&mut [f64], usize),
) {
    let (Target { test, trial, .. }, points) = (pass.target, pass.rule.points.len());
    let rows = products.iter().map(|product| product[0] as usize);
    let products = products.iter().map(|product| product.map(|index| index as usize));
    let (first, last) = rows.fold((usize::MAX, 0), |(first, last), row| (first.min(row), last.max(row)));
    factors.resize((last + 1 - first) * points, [0.0; 4]);
    for left in (0..trial.functions).step_by(4) {
        // What the rows of the test basis are multiplied by.
        factors.fill([0.0; 4]);
        for [test_row, trial_row, own] in products.clone() {
            let terms = trial.four(left, trial_row, points).iter().zip(output(own));
            for (factor, (trial, output)) in factors[(test_row - first) * points..].iter_mut().zip(terms) {
                add_four(factor, output, trial);
            }
        }
        for top in (if sum.is_symmetric { left } else { 0 }..test.functions).step_by(4) {
            let mut sums = [[0.0; 4]; 4];
            for (test, factor) in test.four(top, first, points).iter().zip(&*factors) {
                for (sums, &test) in sums.iter_mut().zip(test) {
                    add_four(sums, test, factor);
                }
            }
            for (i, sums) in (top..test.functions).zip(sums) {
                for (j, entry) in (left..if sum.is_symmetric { i + 1 } else { trial.functions }).zip(sums) {
                    block[i * row_length + j] += entry;
                    if sum.is_symmetric && j < i {
                        block[j * row_length + i] += entry;
                    }
                }
            }
        }
    }
}

/// y ← y + ax
#[inline(always)]
fn add_four(y: &mut Four, a: f64, x: &Four) {
    *y = [y[0] + a * x[0], y[1] + a * x[1], y[2] + a * x[2], y[3] + a * x[3]];
}
