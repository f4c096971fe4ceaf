//! The fields that have no derivative and no potential either: one for each loop or cavity.
//!
//! They depend on the topology alone, so rank 0 finds them at order 1, by coreduction (Mrozek and Batko,
//! Discrete Comput. Geom. 41 (2009)). A row of a derivative that has one undecided column decides that column.
//! In the gradient this grows a spanning tree, on whose edges a potential can make any field zero; the curl then
//! does the same for the faces. In the derivative of the fields themselves, it gives one unknown after the other
//! its value. Whenever that comes to a halt, an unknown becomes a free parameter.

use std::collections::{BTreeMap, VecDeque};

use halogrid_cell::arrays::tabulate;
use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::backend::SparseOps;
use halogrid_linalg::{Cpu, Csr, Matrix, checked_entries};
use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::Space;
use crate::element::Family;
use crate::space::{Essential, merged, to_owners};
use crate::transfer::{derivative, embedding};

/// (parameter, factor)
type Combination = Vec<(u32, f64)>;

/// (global id, value)
type Values = Vec<(u64, Combination)>;

/// Fields without a derivative that, with the derivatives of the potentials, span all such `fields`. Some may have
/// potentials. `of_potentials` is their derivative, and `confined` fixes the unknowns of any space as they are fixed in
/// `fields`. The search takes one thread, so the others do some work `meanwhile`. Collective.
pub(super) fn generators<T>(
    [potentials, fields]: [&Essential; 2],
    of_potentials: &Matrix,
    confined: impl Fn(&Space) -> Result<Essential>,
    meanwhile: impl FnOnce() -> Result<T>,
) -> Result<(Vec<Vec<f64>>, T)> {
    let (space, mesh) = (&fields.space, fields.space.mesh());
    let families: &[Family] = match (space.family(), mesh.dimension()) {
        (Family::Hdiv, 2) => &[Family::H1, Family::Hdiv],
        (Family::Hdiv, _) => &[Family::H1, Family::Hcurl, Family::Hdiv],
        _ => &[Family::H1, Family::Hcurl],
    };
    let lowest = |&family: &Family| {
        let known = [potentials, fields].into_iter().find(|own| (own.space.family(), own.space.order()) == (family, 1));
        known.map_or_else(|| confined(&space.related(mesh, family, 1)?), |known| Ok(known.clone()))
    };
    let spaces = families.iter().map(lowest).collect::<Result<Vec<_>>>()?;
    let lowest = &spaces[spaces.len() - 1];

    let mut complex = Vec::new();
    for pair in spaces.windows(2) {
        let is_known = space.order() == 1 && pair[1].space.family() == space.family();
        let matrix = if is_known { of_potentials.clone() } else { derivative(&pair[1], &pair[0])? };
        complex.push(Incidence::gathered(&matrix, &pair[0])?);
    }
    let last = if space.family() == Family::Hdiv { lowest.space.divergence()? } else { lowest.space.curl()? };
    let last = Essential::none(last.target()).constrain_transfer(last.matrix().clone(), 1, lowest)?;
    complex.push(Incidence::gathered(&last, lowest)?);

    let mut solved = Default::default();
    let done = rayon::in_place_scope(|scope| {
        scope.spawn(|_| solved = solve(complex));
        meanwhile()
    })?;
    let (values, basis) = solved;
    let basis: Vec<Vec<f64>> = space.comm().broadcast(|| Ok(basis))?;
    let values = to_owners(lowest.space.layout(), values)?;
    let into_fields = (space.order() > 1 && !basis.is_empty()).then(|| embedding(fields, lowest)).transpose()?;
    let generator = |parameters: &Vec<f64>| {
        let mut field = vec![0.0; lowest.space.layout().owned_len()];
        for (slot, value) in &values {
            field[*slot] = value.iter().map(|&(parameter, factor)| factor * parameters[parameter as usize]).sum();
        }
        into_fields.as_ref().map_or_else(|| Ok(field.clone()), |embedding| embedding.times(&field))
    };
    Ok((basis.iter().map(generator).collect::<Result<_>>()?, done))
}

/// Returns the unknowns of the last space that are not zero, as combinations of parameters, and a basis of the
/// parameters that give no derivative.
fn solve(mut complex: Vec<Incidence>) -> (Values, Vec<Vec<f64>>) {
    let last = complex.pop().expect("the fields have a derivative");
    let mut is_gauged = vec![false; complex[0].is_free.len()];
    for derivative in complex {
        let mut is_deciding = vec![false; derivative.rows.rows()];
        derivative.peel(&is_gauged, |_, row, _| row.into_iter().for_each(|row| is_deciding[row] = true));
        is_gauged = is_deciding;
    }

    // Few unknowns are not zero, so only the rows that have one of those are ever read.
    let (mut values, mut parameters) = (BTreeMap::<usize, Combination>::new(), 0);
    let mut has_value = vec![false; last.rows.rows()];
    last.peel(&is_gauged, |column, row, rows_of_column| {
        let value = match row {
            None => {
                parameters += 1;
                vec![(parameters - 1, 1.0)]
            }
            Some(row) if has_value[row] => {
                let pivot: f64 = last.row(row).filter(|entry| entry.0 == column).map(|entry| entry.1).sum();
                last.product(row, &values).into_iter().map(|(own, factor)| (own, -factor / pivot)).collect()
            }
            Some(_) => return,
        };
        if !value.is_empty() {
            rows_of_column.iter().for_each(|&row| has_value[row as usize] = true);
            values.insert(column, value);
        }
    });
    if parameters == 0 {
        return Default::default();
    }

    // The rows that decided nothing may tie the parameters to each other.
    let mut gram = DMatrix::<f64>::zeros(parameters as usize, parameters as usize);
    let touched = (0..has_value.len()).into_par_iter().filter(|&row| has_value[row]);
    let ties: Vec<_> = touched.map(|row| last.product(row, &values)).filter(|tie| !tie.is_empty()).collect();
    for tie in ties {
        for (&(i, left), &(j, right)) in tie.iter().flat_map(|a| tie.iter().map(move |b| (a, b))) {
            gram[(i as usize, j as usize)] += left * right;
        }
    }
    let eigen = gram.symmetric_eigen();
    let untied = eigen.eigenvectors.column_iter().zip(&eigen.eigenvalues).filter(|&(_, &value)| value < 1e-8);
    let basis = untied.map(|(vector, _)| vector.iter().copied().collect()).collect();
    (values.into_iter().map(|(column, value)| (column as u64, value)).collect(), basis)
}

/// A derivative with global columns.
struct Incidence {
    rows: Csr,
    transposed: Csr,
    /// For each column.
    is_free: Vec<bool>,
}

/// The columns of a row that are still to be decided.
#[derive(Clone, Copy, Default)]
struct Open {
    count: u32,
    /// Their sum modulo 2³², which is the last of them once there is only one.
    sum: u32,
}

impl Incidence {
    fn new(rows: Csr, is_free: Vec<bool>) -> Result<Self> {
        Ok(Self { transposed: Cpu.transpose(&rows, is_free.len())?, rows, is_free })
    }

    /// All rows on rank 0, and none on the others. Collective.
    fn gathered(matrix: &Matrix, source: &Essential) -> Result<Self> {
        let (space, comm, local) = (&source.space, source.space.comm(), matrix.local());
        let column_count = space.layout().global_len() as usize;
        ensure_input!(
            u32::try_from(matrix.row_layout().global_len().max(column_count as u64)).is_ok(),
            "a gauge is found for at most 2³² edges or faces; give a larger mass, or a coarser mesh"
        );
        let mut is_free =
            tabulate(space.layout().owned_len(), |slot| !source.is_fixed[slot] && space.masters(slot).is_empty());
        let mut offsets = local.offsets.download()?;
        let mut columns = tabulate(local.entries(), |entry| matrix.halo().id(local.columns[entry]) as u32);
        let mut values = tabulate(local.entries(), |entry| local.values[entry]);
        comm.together(|| {
            if comm.rank() > 0 {
                comm.send(0, &(offsets, columns, values, is_free))?;
                return Self::new(Csr::from_rows::<[_; 0]>([], 0)?, Vec::new());
            }
            for rank in 1..comm.size() {
                let (more_offsets, more_columns, more_values, more_free): (Vec<u32>, Vec<u32>, Vec<f64>, Vec<bool>) =
                    comm.receive(rank)?;
                checked_entries((values.len() + more_values.len()) as u64)?;
                offsets.extend(more_offsets[1..].iter().map(|offset| values.len() as u32 + offset));
                columns.extend(more_columns);
                values.extend(more_values);
                is_free.extend(more_free);
            }
            let rows = Csr { offsets: offsets.into(), columns: columns.into(), values: values.into(), column_count };
            Self::new(rows, is_free)
        })
    }

    /// The (column, entry) of a row, with the largest scaled to 1.
    fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let largest = self.rows.row(row).map(|(_, entry)| entry.abs()).fold(0.0, f64::max);
        self.rows.row(row).map(move |(column, entry)| (column, entry / largest))
    }

    /// A row times the `values` of the columns.
    fn product(&self, row: usize, values: &BTreeMap<usize, Combination>) -> Combination {
        let terms = self.row(row).flat_map(|(column, entry)| {
            values.get(&column).into_iter().flatten().map(move |&(parameter, factor)| (parameter, entry * factor))
        });
        merged(terms)
    }

    /// Calls `decide(column, row, all rows of the column)` once for each free column that is not gauged: with a row whose
    /// other columns are all decided, or else with none. It goes breadth first, since a winding front would get stuck in
    /// knots.
    fn peel(&self, is_gauged: &[bool], mut decide: impl FnMut(usize, Option<usize>, &[u32])) {
        let mut is_open = tabulate(is_gauged.len(), |column| self.is_free[column] && !is_gauged[column]);
        let (offsets, columns) = (&self.rows.offsets[..], &self.rows.columns[..]);
        let mut open = tabulate(self.rows.rows(), |row| {
            let own = columns[offsets[row] as usize..offsets[row + 1] as usize].iter();
            let add = |Open { count, sum }, &column| Open { count: count + 1, sum: sum.wrapping_add(column) };
            own.filter(|&&column| is_open[column as usize]).fold(Open::default(), add)
        });
        let (starts, rows) = (&self.transposed.offsets[..], &self.transposed.columns[..]);

        let mut ready = VecDeque::from_iter((0..open.len() as u32).filter(|&row| open[row as usize].count == 1));
        let mut unvisited = 0..is_open.len();
        loop {
            let row = ready.pop_front().map(|row| row as usize);
            let column = match row {
                Some(row) if open[row].count == 0 => continue,
                Some(row) => Some(open[row].sum as usize),
                None => unvisited.find(|&column| is_open[column]),
            };
            let Some(column) = column else { return };
            let own = &rows[starts[column] as usize..starts[column + 1] as usize];
            decide(column, row, own);
            is_open[column] = false;
            for &other in own {
                let Open { count, sum } = &mut open[other as usize];
                (*count, *sum) = (*count - 1, sum.wrapping_sub(column as u32));
                if *count == 1 {
                    ready.push_back(other);
                }
            }
        }
    }
}
