//! VTK's unstructured grids, in the legacy format and in XML.

pub(super) mod legacy;
mod tags;
mod types;
pub(super) mod xml;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use halogrid_cell::{Elements, Shape};
use halogrid_comm::{Error, Result, ensure_input};
use nalgebra::Vector3;

use super::element_type::ElementType;
use crate::mesh::{DataArray, Listing};

/// A type of binary numbers.
#[derive(Clone, Copy)]
enum NumberType {
    Signed(usize),
    Unsigned(usize),
    Float(usize),
}

impl NumberType {
    /// From its name in either format.
    fn named(name: &[u8]) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        Some(match name.strip_prefix(b"vtktype").unwrap_or(&name) {
            b"int8" | b"char" | b"signed_char" => Self::Signed(1),
            b"int16" | b"short" => Self::Signed(2),
            b"int32" | b"int" | b"vtkidtype" => Self::Signed(4),
            b"int64" | b"long" => Self::Signed(8),
            b"uint8" | b"unsigned_char" => Self::Unsigned(1),
            b"uint16" | b"unsigned_short" => Self::Unsigned(2),
            b"uint32" | b"unsigned_int" => Self::Unsigned(4),
            b"uint64" | b"unsigned_long" => Self::Unsigned(8),
            b"float32" | b"float" => Self::Float(4),
            b"float64" | b"double" => Self::Float(8),
            _ => return None,
        })
    }

    fn size(self) -> usize {
        let (Self::Signed(size) | Self::Unsigned(size) | Self::Float(size)) = self;
        size
    }

    /// Whole numbers are exact up to 2⁵³, which no count or index reaches.
    fn decode(self, bytes: &[u8], is_big_endian: bool) -> Vec<f64> {
        let number = |bytes: &[u8]| {
            let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
            let bits = if is_big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) };
            match self {
                Self::Signed(size) => ((bits << (64 - 8 * size)) as i64 >> (64 - 8 * size)) as f64,
                Self::Unsigned(_) => bits as f64,
                Self::Float(4) => f32::from_bits(bits as u32).into(),
                Self::Float(_) => f64::from_bits(bits),
            }
        };
        bytes.chunks_exact(self.size()).map(number).collect()
    }
}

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

/// An array with an item for each element, of any dimension.
struct CellArray {
    array: DataArray,
    is_integer: bool,
}

impl UnstructuredGrid {
    fn add_array(&mut self, is_for_cells: bool, number: NumberType, array: DataArray) {
        if is_for_cells {
            self.cell_arrays.push(CellArray { array, is_integer: !matches!(number, NumberType::Float(_)) });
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
        let (mut element_types, mut by_dimension, mut start) = (HashMap::new(), <[Elements; 4]>::default(), 0);
        let (mut is_used, mut shares_points) = (vec![false; points.len()], false);
        for (number, (&code, &end)) in self.types.iter().zip(&self.ends).enumerate() {
            let listed = self.connectivity.get(std::mem::replace(&mut start, end as usize)..end as usize);
            let is_point = |&node: &f64| node.fract() == 0.0 && (0.0..points.len() as f64).contains(&node);
            let listed = listed.filter(|nodes| nodes.iter().all(is_point)).ok_or_else(|| {
                Error::Input(format!(
                    "cell {number} has a wrong offset, or uses a point beyond the {} there are; save the file again",
                    points.len()
                ))
            })?;
            let mut nodes: Vec<_> = listed.iter().map(|&node| node as u32).collect();
            let element_type = match element_types.entry((code as u32, nodes.len())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(ElementType::new(types::describe(code as u32, nodes.len()).ok_or_else(|| {
                    Error::Input(format!(
                        "cell {number}, of type {code} with {} points, is not supported; use linear, quadratic or Lagrange cells",
                        nodes.len()
                    ))
                })?)),
            };
            if code as u32 == types::LAGRANGE_HEXAHEDRON {
                untwist(&mut nodes, points);
            }
            nodes.iter().for_each(|&node| shares_points |= std::mem::replace(&mut is_used[node as usize], true));
            let elements = &mut by_dimension[element_type.shape.dimension()];
            let tag = tags.get(number).map(|&tag| tag as i32);
            let mut element =
                element_type.element(&nodes, points, elements.groups.label(tag.as_slice()), number as u64);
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
