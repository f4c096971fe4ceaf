//! The auxiliary spaces of lowest-order edge and face elements, from incidence and coordinates alone.
//!
//! An unknown is a field's integral along an edge or through a face. Its interpolation from the
//! vertices is the mean of their values times its *moment*: the unknown of the constant field `eₖ`.
//! Kolev and Vassilevski, J. Comput. Math. 27 (2009), and SISC 34 (2012).

use halogrid_comm::{Layout, Result, ensure_input};

use crate::Matrix;
use crate::backend::Order;
use crate::backend::prelude::*;
use crate::multigrid::Auxiliary;

impl Auxiliary {
    /// AMS from the gradient, or ADS if there is a curl too; neither knows of boundary conditions.
    /// The essential unknowns are the rows of `a` that have only their diagonal. Collective.
    pub fn from_incidence(
        a: &Matrix,
        gradient: &Matrix,
        curl: Option<&Matrix>,
        coordinates: &[Vec<f64>],
    ) -> Result<Self> {
        a.comm().together(|| {
            let radii = a.device().summarize(a.local())?.radius.download()?;
            let fixed = Vec::from_iter(radii.iter().map(|&radius| radius == 1.0));
            let (ends, components) = (absolute(gradient)?, coordinates.len());
            let tangents = coordinates.iter().map(|x| gradient.times(x)).collect::<Result<Vec<_>>>()?;
            for edge in 0..gradient.local().rows() {
                let values = Vec::from_iter(gradient.row(edge).map(|entry| entry.1).filter(|&value| value != 0.0));
                ensure_input!(
                    matches!(values[..], [a, b] if a == -b),
                    "row {} of the gradient has the values {values:?}; give each edge -1 and 1 at its two vertices, \
                     also on the boundary",
                    gradient.row_name(edge)
                );
            }
            let Some(curl) = curl else {
                let fixed_vertices = named_by(&ends, &fixed)?;
                return Ok(Self {
                    potential: without_fixed(gradient, &fixed, &fixed_vertices)?,
                    interpolation: interpolation(&ends, &tangents, &fixed)?,
                    potential_interpolation: None,
                    vertex_weights: Self::weights_of_vertices(ends.column_layout(), &fixed_vertices)?,
                    components,
                });
            };

            let sides = absolute(curl)?;
            ensure_closed(curl, &sides, &tangents)?;
            // The flux of `e₀` through a face is the circulation of `x₁ e₂` around it, and so on in turn.
            let widths = ends.times(&vec![1.0; coordinates[0].len()])?;
            let normal = |k: usize| {
                let (sums, tangents) = (ends.times(&coordinates[(k + 1) % 3])?, &tangents[(k + 2) % 3]);
                curl.times(&Vec::from_iter((0..sums.len()).map(|edge| sums[edge] / widths[edge] * tangents[edge])))
            };
            let normals = (0..3).map(normal).collect::<Result<Vec<_>>>()?;
            let fixed_edges = named_by(&sides, &fixed)?;
            Ok(Self {
                potential: without_fixed(curl, &fixed, &fixed_edges)?,
                interpolation: interpolation(&sides.multiply(&ends, 1, Order::Sorted)?, &normals, &fixed)?,
                potential_interpolation: Some(interpolation(&ends, &tangents, &fixed_edges)?),
                vertex_weights: Self::weights_of_vertices(ends.column_layout(), &named_by(&ends, &fixed_edges)?)?,
                components,
            })
        })
    }
}

fn absolute(matrix: &Matrix) -> Result<Matrix> {
    matrix.with_values(matrix.local().values.iter().map(|value| value.abs()).collect())
}

/// Refuses a curl whose faces' edges do not add up to a closed path.
fn ensure_closed(curl: &Matrix, sides: &Matrix, tangents: &[Vec<f64>]) -> Result<()> {
    let lengths = Vec::from_iter((0..tangents[0].len()).map(|edge| tangents.iter().map(|t| t[edge].abs()).sum()));
    let perimeters = sides.times(&lengths)?;
    for tangents in tangents {
        for (face, gap) in curl.times(tangents)?.into_iter().enumerate() {
            ensure_input!(
                gap.abs() <= 1e-6 * perimeters[face],
                "the curl of a gradient is not zero in row {}; give both matrices the same \
                 numbers and directions of edges",
                curl.row_name(face)
            );
        }
    }
    Ok(())
}

/// Which columns of a map without negative entries its `fixed` rows name.
fn named_by(map: &Matrix, fixed: &[bool]) -> Result<Vec<bool>> {
    let uses = map.transpose()?.times(&Vec::from_iter(fixed.iter().map(|&is_fixed| f64::from(is_fixed))))?;
    Ok(uses.iter().map(|&uses| uses > 0.0).collect())
}

/// The map without its `fixed` rows and its fixed `columns`.
fn without_fixed(map: &Matrix, fixed: &[bool], columns: &[bool]) -> Result<Matrix> {
    let slots = [columns, &map.halo().fetch(|column| columns[column])?].concat();
    Matrix::from_fn(map.row_layout(), map.column_layout(), |row, entries| {
        let free = map.local().row(row).filter(|&(slot, value)| !fixed[row] && !slots[slot] && value != 0.0);
        entries.extend(free.map(|(slot, value)| (map.halo().id(slot as u32), value)));
    })
}

/// `vertices` weighs each unknown's vertices.
fn interpolation(vertices: &Matrix, moments: &[Vec<f64>], fixed: &[bool]) -> Result<Matrix> {
    let rows = Layout::new(vertices.comm(), moments.len() * fixed.len())?;
    Matrix::from_fn(&rows, vertices.column_layout(), |row, entries| {
        let (unknown, k) = (row / moments.len(), row % moments.len());
        let share = moments[k][unknown] / vertices.row(unknown).map(|entry| entry.1).sum::<f64>();
        let terms = vertices.row(unknown).map(|(vertex, weight)| (vertex, share * weight));
        entries.extend(terms.filter(|term| !fixed[unknown] && term.1 != 0.0));
    })
}
