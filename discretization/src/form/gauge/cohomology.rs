//! The fields that have no derivative and no potential either: one for each loop or cavity.
//!
//! They depend on the topology alone, so rank 0 finds them at order 1, by coreduction (Mrozek and Batko,
//! Discrete Comput. Geom. 41 (2009)). A row of a derivative that has one undecided column decides that column.
//! In the gradient this grows a spanning tree, on whose edges a potential can make any field zero; the curl then
//! does the same for the faces. In the derivative of the fields themselves, it gives one unknown after the other
//! its value. Whenever that comes to a halt, an unknown becomes a free parameter.

use std::collections::VecDeque;

use halogrid_comm::Result;
use halogrid_linalg::Matrix;
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::Space;
use crate::element::Family;
use crate::space::{Essential, merged, to_owners};
use crate::transfer::{derivative, embedding};

/// (parameter, factor)
type Combination = Vec<(u32, f64)>;

/// Fields without a derivative that, with the derivatives of the potentials, span all such `fields`. Some may have
/// potentials. `confined` fixes the unknowns of any space as they are fixed in `fields`. Collective.
pub(super) fn generators(fields: &Essential, confined: impl Fn(&Space) -> Result<Essential>) -> Result<Vec<Vec<f64>>> {
    let (space, mesh) = (&fields.space, fields.space.mesh());
    let families: &[Family] = match (space.family(), mesh.dimension()) {
        (Family::Hdiv, 2) => &[Family::H1, Family::Hdiv],
        (Family::Hdiv, _) => &[Family::H1, Family::Hcurl, Family::Hdiv],
        _ => &[Family::H1, Family::Hcurl],
    };
    let spaces = families.iter().map(|&family| confined(&space.related(mesh, family, 1)?));
    let spaces = spaces.collect::<Result<Vec<_>>>()?;
    let lowest = &spaces[spaces.len() - 1];

    let mut complex = Vec::new();
    for pair in spaces.windows(2) {
        complex.push(Incidence::gathered(&derivative(&pair[1], &pair[0])?, &pair[0])?);
    }
    let last = if space.family() == Family::Hdiv { lowest.space.divergence()? } else { lowest.space.curl()? };
    let last = Essential::none(last.target()).constrain_transfer(last.matrix().clone(), 1, lowest)?;
    complex.push(Incidence::gathered(&last, lowest)?);

    let (values, basis) = solve(complex);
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
    basis.iter().map(generator).collect()
}

/// Returns the unknowns of the last space that are not zero, as combinations of parameters, and a basis of the
/// parameters that give no derivative.
fn solve(mut complex: Vec<Incidence>) -> (Vec<(u64, Combination)>, Vec<Vec<f64>>) {
    let last = complex.pop().expect("the fields have a derivative");
    let mut is_gauged = vec![false; complex[0].is_free.len()];
    for derivative in complex {
        let mut is_deciding = vec![false; derivative.rows()];
        derivative.peel(&is_gauged, |_, row| row.into_iter().for_each(|row| is_deciding[row] = true));
        is_gauged = is_deciding;
    }

    let (mut values, mut parameters) = (vec![Combination::new(); last.is_free.len()], 0);
    last.peel(&is_gauged, |column, row| {
        let Some(row) = row else {
            values[column] = vec![(parameters, 1.0)];
            parameters += 1;
            return;
        };
        let pivot: f64 = last.row(row).iter().filter(|entry| entry.0 as usize == column).map(|entry| entry.1).sum();
        values[column] = last.product(row, &values).into_iter().map(|(own, factor)| (own, -factor / pivot)).collect();
    });
    if parameters == 0 {
        return Default::default();
    }

    // The rows that decided nothing may tie the parameters to each other.
    let mut gram = DMatrix::<f64>::zeros(parameters as usize, parameters as usize);
    for tie in (0..last.rows()).map(|row| last.product(row, &values)) {
        for (&(i, left), &(j, right)) in tie.iter().flat_map(|a| tie.iter().map(move |b| (a, b))) {
            gram[(i as usize, j as usize)] += left * right;
        }
    }
    let eigen = gram.symmetric_eigen();
    let untied = eigen.eigenvectors.column_iter().zip(&eigen.eigenvalues).filter(|&(_, &value)| value < 1e-8);
    let basis = untied.map(|(vector, _)| vector.iter().copied().collect()).collect();
    ((0..).zip(values).filter(|(_, value)| !value.is_empty()).collect(), basis)
}

/// The free columns of a derivative, with the largest entry of each row scaled to 1.
#[derive(Default, Serialize, Deserialize)]
struct Incidence {
    /// Where the entries of each row end.
    ends: Vec<usize>,
    entries: Vec<(u64, f64)>,
    /// For each column.
    is_free: Vec<bool>,
}

impl Incidence {
    /// All rows on rank 0, and none on the others. Collective.
    fn gathered(matrix: &Matrix, source: &Essential) -> Result<Self> {
        let (space, comm, mut own) = (&source.space, source.space.comm(), Self::default());
        let is_free = |slot: usize| !source.is_fixed[slot] && space.masters(slot).is_empty();
        own.is_free = (0..space.layout().owned_len()).map(is_free).collect();
        for row in 0..matrix.row_layout().owned_len() {
            let largest = matrix.row(row).map(|(_, value)| value.abs()).fold(0.0, f64::max);
            own.entries.extend(matrix.row(row).map(|(column, value)| (column, value / largest)));
            own.ends.push(own.entries.len());
        }
        comm.together(|| {
            if comm.rank() > 0 {
                return comm.send(0, &own).map(|()| Self::default());
            }
            for rank in 1..comm.size() {
                let (part, start) = (comm.receive::<Self>(rank)?, own.entries.len());
                own.ends.extend(part.ends.iter().map(|end| start + end));
                own.entries.extend(part.entries);
                own.is_free.extend(part.is_free);
            }
            Ok(own)
        })
    }

    fn rows(&self) -> usize {
        self.ends.len()
    }

    fn row(&self, row: usize) -> &[(u64, f64)] {
        &self.entries[if row == 0 { 0 } else { self.ends[row - 1] }..self.ends[row]]
    }

    /// A row times the `values` of the columns.
    fn product(&self, row: usize, values: &[Combination]) -> Combination {
        let terms = self.row(row).iter().flat_map(|&(column, entry)| {
            values[column as usize].iter().map(move |&(parameter, factor)| (parameter, entry * factor))
        });
        merged(terms)
    }

    /// Calls `decide(column, row)` once for each free column that is not gauged: with a row whose other columns are
    /// all decided, or else with none. It goes breadth first, since a winding front would get stuck in knots.
    fn peel(&self, is_gauged: &[bool], mut decide: impl FnMut(usize, Option<usize>)) {
        let mut is_open =
            Vec::from_iter(self.is_free.iter().zip(is_gauged).map(|(is_free, is_gauged)| is_free & !is_gauged));
        let (mut open_counts, mut starts) = (vec![0u32; self.rows()], vec![0; is_open.len() + 1]);
        let open_entries =
            (0..self.rows()).flat_map(|row| self.row(row).iter().map(move |entry| (row, entry.0 as usize)));
        let open_entries = open_entries.filter(|&(_, column)| is_open[column]);
        open_entries.clone().for_each(|(_, column)| starts[column] += 1);
        (1..starts.len()).for_each(|column| starts[column] += starts[column - 1]);
        let mut rows_by_column = vec![0; starts[is_open.len()]];
        for (row, column) in open_entries {
            starts[column] -= 1;
            rows_by_column[starts[column]] = row;
            open_counts[row] += 1;
        }

        let mut ready = VecDeque::from_iter((0..self.rows()).filter(|&row| open_counts[row] == 1));
        let mut unvisited = 0..is_open.len();
        loop {
            let row = ready.pop_front();
            let column = match row {
                Some(row) => self.row(row).iter().map(|entry| entry.0 as usize).find(|&column| is_open[column]),
                None => unvisited.find(|&column| is_open[column]),
            };
            match (column, row) {
                (None, None) => return,
                (None, Some(_)) => {}
                (Some(column), _) => {
                    decide(column, row);
                    is_open[column] = false;
                    for &other in &rows_by_column[starts[column]..starts[column + 1]] {
                        open_counts[other] -= 1;
                        if open_counts[other] == 1 {
                            ready.push_back(other);
                        }
                    }
                }
            }
        }
    }
}
