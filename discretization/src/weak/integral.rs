//! The terms of a [`Form`](crate::Form): integrands in a field `u` and a [`Coefficient`](crate::Coefficient) `c`.
//!
//! A coefficient may be a closure, so the host samples it, and integrates a few cells at a time wherever their matrices
//! are needed. Each integrand is compiled on first use for an element and a rule, and then kept, like the element.

use std::array::from_fn;
use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use halogrid_comm::Result;
use halogrid_linalg::{Device, vectorized};
use halogrid_mesh::{Boundary, Shape};
use nalgebra::Matrix3;

use super::integrand::Integrand;
use super::kernel::{Kernel, Sample};
use super::pass::{Pass, Pattern, Target};
use super::rule::{Basis, Rule};
use super::tile::Tile;
use super::{Language, Subdomain, Term, WeakForm};
use crate::Space;
use crate::coefficient::Data;
use crate::dense::zeroed;
use crate::element::{Element, Family, Operator};
use crate::formula::graph::Graph;
use crate::formula::input::{Input, Jet, Role};
use crate::formula::routine::LANES;
use crate::formula::scope::Clock;
use crate::formula::tensor::Tensor;
use crate::geometry::{CellMap, Point};

/// An integrand, as text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Text {
    /// It is linear in `u`. Where it multiplies `c` by a vector, that may be a symmetric tensor.
    Matrix(&'static str),
    /// It has no `u`, and `c` is a scalar.
    Load(&'static str),
    /// The same with a vector.
    VectorLoad(&'static str),
    /// The same on a surface in space, where the vector is a scalar times the normal of that surface.
    NormalLoad(&'static str),
}

/// An integrand with its coefficient.
pub(crate) struct Integral<'a> {
    pub(crate) space: &'a Space,
    pub(crate) text: Text,
    pub(crate) data: &'a Data<'a>,
    /// The degree of quadrature, unless the integrand is a polynomial of twice the order.
    pub(crate) degree: usize,
}

/// A local cell with its map.
pub(crate) struct Placed<'a> {
    pub(crate) cell: usize,
    pub(crate) map: CellMap<'a>,
}

/// A thread's buffers.
#[derive(Default)]
pub(crate) struct Integrator {
    /// The matrices or the loads of the last cells, in the reference basis.
    pub(crate) values: Vec<f64>,
    /// For each of those cells, about the least eigenvalue of its coefficient over the largest.
    pub(crate) weakest_shares: Vec<f64>,
    tile: Tile,
    passes: Vec<(Key, &'static Pass<'static>)>,
    points: Vec<Point>,
    samples: Vec<Point>,
    roots: Vec<Matrix3<f64>>,
}

/// All that a pass depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    facet: Option<u8>,
    degree: usize,
    shape: Shape,
    is_tensor: bool,
    family: Family,
    order: usize,
    space_dimension: usize,
    text: Text,
}

/// How a cell is integrated.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// Its coefficient is zero, or adaptive quadrature has found its matrix.
    Known,
    Pass {
        is_uniform: bool,
        is_tensor: bool,
    },
}

impl<'a> Integral<'a> {
    /// ∫ data · v
    pub(crate) fn load(space: &'a Space, data: &'a Data, degree: usize) -> Self {
        let is_vector = space.piola(Operator::Value).is_vector();
        let text = if is_vector { Text::VectorLoad("dot(c, test(u))") } else { Text::Load("c*test(u)") };
        Self { space, text, data, degree }
    }

    /// Integrates over some `cells` of one shape, or over the same facet of each.
    pub(crate) fn integrate(&self, cells: &[&Placed], facet: Option<u8>, work: &mut Integrator) -> Result<()> {
        let element = self.space.cell(cells[0].cell).element;
        let stride = if let Text::Matrix(_) = self.text { element.len().pow(2) } else { element.len() };
        zeroed(&mut work.values, cells.len() * stride);
        work.weakest_shares.clear();
        work.weakest_shares.resize(cells.len(), 1.0);

        let mut first = 0;
        while let Some(next) = cells.get(first) {
            let method = self.method(next, facet);
            let Method::Pass { is_uniform, is_tensor } = method else {
                if let Some(mass) = self.data.adapted_mass((next.cell as u32, facet)) {
                    work.values[first * stride..][..stride].copy_from_slice(mass);
                }
                first += 1;
                continue;
            };
            let Element { family, shape, order, .. } = *element;
            let degree = if is_uniform { 2 * order } else { self.degree };
            let space_dimension = self.space.mesh().space_dimension();
            let key = Key { facet, degree, shape, is_tensor, family, order, space_dimension, text: self.text };
            let pass = work.pass(key, self.space);
            let others = cells[first + 1..].iter().take(LANES - 1);
            let is_like_next =
                |own: &Placed| is_uniform && own.map.affine().is_some() && self.data.is_same_piece(own.cell, next.cell);
            let count = 1 + others.take_while(|cell| is_like_next(cell) || self.method(cell, facet) == method).count();
            vectorized(
                #[inline(always)]
                || self.run(pass, (key, is_uniform), (first, &cells[first..][..count]), work),
            )?;
            first += count;
        }
        Ok(())
    }

    #[inline]
    fn method(&self, Placed { cell, map }: &Placed, facet: Option<u8>) -> Method {
        if self.data.is_zero_in(*cell) || self.data.adapted_mass((*cell as u32, facet)).is_some() {
            return Method::Known;
        }
        let is_uniform = map.affine().is_some() && self.data.is_same_constant(*cell, *cell);
        Method::Pass { is_uniform, is_tensor: self.data.is_tensor(*cell) }
    }

    /// One tile, whose `cells` come after `first` others.
    #[inline(always)]
    fn run(
        &self,
        pass: &Pass,
        (key, is_uniform): (Key, bool),
        (first, cells): (usize, &[&Placed]),
        Integrator { values, weakest_shares, tile, points, samples, roots, .. }: &mut Integrator,
    ) -> Result<()> {
        let reference = &pass.rule.points[..tile.place(pass, cells.iter().map(|own| &own.map), is_uniform)];
        for (k, Placed { cell, map }) in cells.iter().enumerate() {
            let is_normal = matches!(self.text, Text::NormalLoad(_));
            let is_as_before = k > 0 && !is_normal && self.data.is_same_constant(*cell, cells[k - 1].cell);
            if !is_as_before {
                map.place(reference, points);
                if key.is_tensor {
                    self.data.evaluate_roots(*cell, points, roots)?;
                } else {
                    self.data.sample((*cell as u32, key.facet), points, samples)?;
                }
            }
            if key.is_tensor {
                weakest_shares[first + k] = roots.iter().map(weakest_share).fold(1.0, f64::min);
            }
            if is_normal {
                for (sample, at) in samples.iter_mut().zip(reference) {
                    *sample = (map.jacobian(at).column(2) * sample[0]).into();
                }
            }
            for &Sample { input, copy, .. } in &pass.kernel.samples {
                let input = tile.input(input).iter_mut();
                if key.is_tensor {
                    input
                        .zip(&*roots)
                        .for_each(|(lanes, root)| lanes[k] = root.column(copy / 3).dot(&root.column(copy % 3)));
                } else {
                    input.zip(&*samples).for_each(|(lanes, sample)| lanes[k] = sample[copy]);
                }
            }
        }
        let starts: [_; LANES] = from_fn(|k| (first + k) * pass.stride);
        tile.add(pass, &starts[..cells.len()], values);
        Ok(())
    }
}

/// About the least eigenvalue of a tensor over its largest, from the pivots of its Cholesky factor. Zeros do not count.
fn weakest_share(root: &Matrix3<f64>) -> f64 {
    let pivots = (0..3).map(|k| root[(k, k)].powi(2)).filter(|&pivot| pivot > 0.0);
    pivots.fold(f64::INFINITY, f64::min) / root.amax().powi(2)
}

impl Integrator {
    fn pass(&mut self, key: Key, space: &Space) -> &'static Pass<'static> {
        static PASSES: LazyLock<Mutex<HashMap<Key, &OnceLock<Pass>>>> = LazyLock::new(Mutex::default);
        if let Some((_, pass)) = self.passes.iter().find(|(own, _)| *own == key) {
            return pass;
        }
        let slot =
            *PASSES.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert_with(|| kept(OnceLock::new()));
        let pass = slot.get_or_init(|| key.compile(space).expect("the built-in integrands have no mistakes"));
        self.passes.push((key, pass));
        pass
    }
}

impl Key {
    fn compile(&self, space: &Space) -> Result<Pass<'static>> {
        let entry = |graph: &mut Graph, copy: usize| {
            let jet = Jet { role: Role::Data, field: 0, copy: copy as u8, operator: Operator::Value, component: 0 };
            graph.input(Input::Reference(jet))
        };
        let (Text::Matrix(text) | Text::Load(text) | Text::VectorLoad(text) | Text::NormalLoad(text)) = self.text;
        let size = self.space_dimension;
        let kernel = kept(compile(space, text, self.facet.is_some(), |graph| match self.text {
            Text::Matrix(_) if self.is_tensor => {
                Tensor::from_fn(size, size, |i, j| entry(graph, 3 * i.min(j) + i.max(j)))
            }
            Text::Matrix(_) | Text::Load(_) => Tensor::scalar(entry(graph, 0)),
            Text::VectorLoad(_) | Text::NormalLoad(_) => Tensor::from_fn(size, 1, |i, _| entry(graph, i)),
        })?);

        let (element, facet) = (Element::get(self.family, self.shape, self.order), self.facet.map(usize::from));
        let table = element.table(facet, self.degree);
        let mut tables = vec![element.basis_in(table, Operator::Value)];
        let mut rows = kernel.sums.values().flatten().flat_map(|&[test, trial, _]| [test, trial]);
        if rows.any(|row| row as usize >= tables[0].components) {
            tables.push(element.basis_in(table, Operator::Derivative));
        }
        let rule = kept(Rule::new(&Device::cpu(), (self.shape, facet), &table.points, &table.weights)?);
        let test = kept(Basis::of_tables(&Device::cpu(), element, facet, &tables)?);
        let trial = if let Text::Matrix(_) = self.text { test } else { &rule.one };
        Ok(Pass::new(kernel, rule, Target { test, trial, pattern: kept(Pattern::column(1)) }, 0.0, |_| 1.0))
    }
}

fn kept<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// The kernel for the matrix of an integrand in `u` and `c`, or for its load if it has no `u`.
pub(super) fn compile(
    space: &Space,
    text: &str,
    is_on_facets: bool,
    c: impl FnOnce(&mut Graph) -> Tensor,
) -> Result<Kernel> {
    let form = WeakForm::new(space.mesh()).field("u", space);
    let language = Language::new(&form, Clock::Running)?;
    let over = if is_on_facets { Subdomain::Boundary(Boundary::All) } else { Subdomain::Mesh };
    let term = Term { over, expression: text.into(), is_energy: false };
    let mut scope = language.scope(0, is_on_facets);
    scope.values.insert("c", c(&mut scope.graph));
    let integrand = Integrand::new(&language, &[&term], scope)?;
    let entries = if integrand.jacobian.is_empty() { integrand.residual(0) } else { integrand.matrix(0, 0) };
    Kernel::of_entries((&language, &term.expression), integrand.graph.clone(), &entries, integrand.measure())
}
