//! Integrals of a field by material, and of its difference from another.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::field::{RulePoint, SavedField, Value};
use super::peaks::Start;
use super::sheet::{DIFFERENCES, INTEGRALS, Row, Sheet, shown};
use super::snapshot::Snapshot;
use crate::{Result, ensure_input};

/// Of a scalar u over some part of the domain.
#[derive(Clone, Copy)]
struct Sums {
    volume: f64,
    /// ∫ u
    integral: f64,
    /// ∫ u²
    square: f64,
    low: f64,
    high: f64,
}

impl Sums {
    const NONE: Self = Self { volume: 0.0, integral: 0.0, square: 0.0, low: f64::INFINITY, high: f64::NEG_INFINITY };

    fn of(u: f64, weight: f64) -> Self {
        Self { volume: weight, integral: weight * u, square: weight * u * u, low: u, high: u }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            volume: self.volume + other.volume,
            integral: self.integral + other.integral,
            square: self.square + other.square,
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        }
    }
}

fn add<const N: usize>(a: [Sums; N], b: [Sums; N]) -> [Sums; N] {
    std::array::from_fn(|k| a[k].plus(b[k]))
}

impl Snapshot {
    /// The volume, the integral, the mean, the L2 norm and the extremes of each component, in each material and then
    /// in all together, as `*`. A vector or a tensor has the same for its norm.
    pub fn integrals(&self, names: &[&str]) -> Result<Sheet> {
        let (materials, mut rows) = (self.material_parts()?, Vec::new());
        for field in self.fields(names)? {
            let parts = sums_by_part(&field);
            let all = ("*".to_string(), parts.keys().copied().collect::<BTreeSet<_>>());
            let norm = (field.components > 1).then(|| field.scalar_name());
            for (column, name) in field.columns().into_iter().chain(norm).enumerate() {
                rows.extend(materials.iter().chain([&all]).map(|(material, own)| {
                    let sums = own.iter().map(|part| parts[part][column]).fold(Sums::NONE, Sums::plus);
                    let Sums { volume, integral, square, low, high } = sums;
                    let numbers = vec![volume, integral, integral / volume, square.sqrt(), low, high];
                    Row { names: vec![name.clone(), material.clone()], numbers }
                }));
            }
        }
        self.sheet(&INTEGRALS, rows)
    }

    /// The L2 norm of the difference from `other`, that over the norm of the field, and the largest difference, for
    /// each field that both have. The meshes may differ: it takes this one's quadrature, where the other reaches.
    pub fn difference(&self, names: &[&str], other: &Self) -> Result<Sheet> {
        let (own, theirs) = (self.file.fields()?, other.file.fields()?);
        let shared = Vec::from_iter(own.iter().filter(|name| theirs.contains(name)).map(String::as_str));
        let names = if names.is_empty() { &shared } else { names };
        ensure_input!(!names.is_empty(), "{self} and {other} share no field; compare results of one kind");
        let mut rows = Vec::new();
        for (u, v) in self.fields(names)?.iter().zip(other.fields(names)?) {
            ensure_input!(
                u.components == v.components,
                "`{}` has {} components in one result and {} in the other; compare results of one kind",
                u.name,
                u.components,
                v.components
            );
            let probe = v.probe();
            let batches = u.integrate(u.order().max(v.order()), false, |nodes| {
                let others = probe(&Vec::from_iter(nodes.iter().map(|node| node.point)));
                let terms = nodes.iter().zip(others).map(|(RulePoint { weight, reading, .. }, found)| match found {
                    Some(found) => {
                        let gap: Value = std::array::from_fn(|c| reading.value[c] - found.value[c]);
                        [
                            Sums::of(u.scalar(&gap).abs(), *weight),
                            Sums::of(u.scalar(&reading.value), *weight),
                            Sums::NONE,
                        ]
                    }
                    None => [Sums::NONE, Sums::NONE, Sums::of(0.0, *weight)],
                });
                terms.fold([Sums::NONE; 3], add)
            });
            let [gap, own, missed] = batches.into_iter().fold([Sums::NONE; 3], add);
            if gap.volume == 0.0 {
                return Err(other.outside(format!("all of {self}")));
            }
            if missed.volume > 0.0 {
                let share = shown(100.0 * missed.volume / (missed.volume + gap.volume), 2);
                tracing::warn!("{share}% of the volume of {self} lies outside {other}, and is left out");
            }
            let numbers = vec![gap.square.sqrt(), (gap.square / own.square).sqrt(), gap.high];
            rows.push(Row { names: vec![u.name.clone()], numbers });
        }
        self.sheet(&DIFFERENCES, rows)
    }
}

/// The sums of one [`column`] over the cells that have the same tags.
#[derive(Clone)]
struct PartSums {
    sums: Sums,
    /// If extremes may lie between the nodes: for each cell, the highest node of the column's negative and of itself.
    starts: Vec<[Start; 2]>,
}

/// For each part, the sums of the [columns](column) of a field.
fn sums_by_part(field: &SavedField) -> BTreeMap<i32, Vec<Sums>> {
    let columns = if field.components > 1 { field.components + 1 } else { 1 };
    let empty = || vec![PartSums { sums: Sums::NONE, starts: Vec::new() }; columns];
    let batches = field.integrate(field.order(), true, |nodes| {
        let mut parts = BTreeMap::new();
        for nodes in nodes.chunk_by(|a, b| a.cell == b.cell) {
            for (k, part) in parts.entry(nodes[0].reading.part).or_insert_with(empty).iter_mut().enumerate() {
                let terms = nodes.iter().map(|node| Sums::of(column(field, &node.reading.value, k), node.weight));
                part.sums = part.sums.plus(terms.fold(Sums::NONE, Sums::plus));
                if field.order() > 1 {
                    part.starts.push([-1.0, 1.0].map(|sign| highest(field, nodes, k, sign)));
                }
            }
        }
        parts
    });
    let mut parts = BTreeMap::new();
    for (number, batch) in batches.into_iter().flatten() {
        for (part, batch) in parts.entry(number).or_insert_with(empty).iter_mut().zip(batch) {
            part.sums = part.sums.plus(batch.sums);
            part.starts.extend(batch.starts);
        }
    }
    let finish =
        |part: Vec<PartSums>| part.par_iter().enumerate().map(|(k, own)| own.with_extremes(field, k)).collect();
    parts.into_par_iter().map(|(number, part)| (number, finish(part))).collect()
}

impl PartSums {
    /// Its sums, with the extremes of column `k` between the samples.
    fn with_extremes(&self, field: &SavedField, k: usize) -> Sums {
        let [lows, highs] = [0, 1].map(|end| self.starts.iter().map(|starts| starts[end]).collect());
        let low = self.sums.low.min(-field.maximum(lows, |value| -column(field, &value, k)));
        let high = self.sums.high.max(field.maximum(highs, |value| column(field, &value, k)));
        Sums { low, high, ..self.sums }
    }
}

/// The node of a cell at which column `k` times `sign` is highest.
fn highest(field: &SavedField, nodes: &[RulePoint], k: usize, sign: f64) -> Start {
    let values = nodes.iter().map(|node| sign * column(field, &node.reading.value, k)).enumerate();
    let (sample, value) = values.max_by(|a, b| a.1.total_cmp(&b.1)).expect("a cell has nodes");
    Start { cell: nodes[0].cell, sample, value }
}

/// One of the components of a value, or after those its norm.
fn column(field: &SavedField, value: &Value, k: usize) -> f64 {
    if k < field.components { value[k] } else { field.scalar(value) }
}
