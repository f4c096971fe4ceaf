//! VTK's unstructured grids, in the legacy format and in XML.

pub(super) mod legacy;
mod types;
pub(super) mod xml;

use halogrid_cell::{Elements, Shape};
use halogrid_comm::{Error, Result, ensure_input};
use nalgebra::Vector3;

use super::element_type::ElementType;
use super::model::node_index;
use super::numbers::NumberType;
use super::tags::{self, CellArray};
use super::{DataArray, Listing};

/// The arrays of a file.
#[derive(Default)]
struct UnstructuredGrid {
    coordinates: Vec<f64>,
    connectivity: Vec<f64>,
    /// Where each cell ends in `connectivity`.
    ends: Vec<f64>,
    types: Vec<f64>,
    cell_arrays: Vec<CellArray>,
    point_arrays: Vec<DataArray>,
}

impl UnstructuredGrid {
    fn add_array(&mut self, is_for_cells: bool, number: NumberType, array: DataArray) {
        if is_for_cells {
            self.cell_arrays.push(CellArray { array, is_integer: number.is_integer() });
        } else {
            self.point_arrays.push(array);
        }
    }

    /// Cells one dimension below the highest are the boundary. Messages count from 0, as VTK does.
    fn into_listing(self) -> Result<Listing> {
        let (points, count) = (self.coordinates.as_chunks::<3>().0, self.types.len());
        if let Some(point) = points.iter().position(|x| !x.iter().all(|x| x.is_finite())) {
            return Err(Error::Input(format!("point {point} is not finite; correct it")));
        }
        let tags = tags::choose(&self.cell_arrays).unwrap_or_default();
        ensure_input!(
            self.ends.len() == count && [0, count].contains(&tags.len()),
            "there are {} cells, {count} types and {} tags; save the file again",
            self.ends.len(),
            tags.len()
        );
        let (mut element_types, mut by_dimension, mut start) =
            (Vec::<(u32, ElementType)>::new(), <[Elements; 4]>::default(), 0);
        let (mut is_used, mut shares_points) = (vec![false; points.len()], false);
        let (mut nodes, mut last) = (Vec::new(), None);
        for (number, (&code, &end)) in self.types.iter().zip(&self.ends).enumerate() {
            let listed = self.connectivity.get(std::mem::replace(&mut start, end as usize)..end as usize);
            let is_point = |&node: &f64| (node_index(node, 0.0) as usize) < points.len();
            let listed = listed.filter(|nodes| nodes.iter().all(is_point)).ok_or_else(|| {
                Error::Input(format!(
                    "cell {number} has a wrong offset, or uses a point beyond the {} there are; save the file again",
                    points.len()
                ))
            })?;
            nodes.clear();
            nodes.extend(listed.iter().map(|&node| node as u32));
            let known =
                element_types.iter().position(|(own, kind)| (*own, kind.nodes.len()) == (code as u32, nodes.len()));
            if known.is_none() {
                let kind = types::describe(code as u32, nodes.len()).ok_or_else(|| {
                    Error::Input(format!(
                        "cell {number}, of type {code} with {} points, is not supported; use linear, quadratic or \
                         Lagrange cells",
                        nodes.len()
                    ))
                })?;
                element_types.push((code as u32, ElementType::new(kind)));
            }
            let (_, element_type) = &element_types[known.unwrap_or(element_types.len() - 1)];
            if code as u32 == types::LAGRANGE_HEXAHEDRON {
                untwist(&mut nodes, points);
            }
            nodes.iter().for_each(|&node| shares_points |= std::mem::replace(&mut is_used[node as usize], true));
            let elements = &mut by_dimension[element_type.shape.dimension()];
            let tag = tags.get(number).map(|&tag| tag as i32);
            let key = (element_type.shape.dimension(), tag);
            let label = match last {
                Some((known, label)) if known == key => label,
                _ => elements.groups.label(tag.as_slice()),
            };
            last = Some((key, label));
            if element_type.is_plain() && element_type.shape != Shape::Prism {
                elements.push_straight(element_type.shape, &nodes, label, number as u64);
                continue;
            }
            let mut element = element_type.element(&nodes, points, label, number as u64);
            // VTK's versions and writers disagree on which way a wedge turns.
            if element.shape == Shape::Prism && element.geometry(points).is_mirrored() {
                element.mirror();
            }
            elements.push(element);
        }
        ensure_input!(
            shares_points || count < 2,
            "no two cells share a point, as in a file made for viewing; merge the points (in ParaView, with Clean to Grid)"
        );
        let mut listing = Listing::of_highest_dimension(points.into(), by_dimension);
        let numbers = &listing.cells.numbers;
        let whole = self.cell_arrays.into_iter().map(|own| own.array).filter(|array| array.has_items(count));
        listing.cell_arrays = whole.map(|array| array.gather(numbers.len(), |cell| numbers[cell] as usize)).collect();
        listing.point_arrays = self.point_arrays.into_iter().filter(|array| array.has_items(points.len())).collect();
        Ok(listing)
    }
}

/// Before version 9, VTK listed the last two edges of a Lagrange hexahedron the other way round.
/// The files' own version numbers do not tell reliably, but the points do.
fn untwist(nodes: &mut [u32], points: &[[f64; 3]]) {
    let inner = (nodes.len() as f64).cbrt().round() as usize - 2;
    let (first, second) = (8 + 10 * inner, 8 + 11 * inner);
    let point = |place: usize| Vector3::from(points[nodes[place] as usize]);
    if inner > 0 && (point(first) - point(second)).dot(&(point(2) - point(3))) < 0.0 {
        nodes[first..second + inner].rotate_left(inner);
    }
}
