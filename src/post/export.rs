//! A result as viewers draw it, in VTK's XML format or as CSV.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use bytemuck::{Pod, cast_slice};
use halogrid_io::result::split_prism;

use super::AXES;
use super::field::SavedField;
use super::grid::SavedGrid;
use super::sheet::{Row, write_csv};
use super::snapshot::{Geometry, Snapshot};
use crate::io::{FileKind, first_lines, replace_file, xml_text};
use crate::{Point, Result, Shape};

pub(super) const VTU_FILE: FileKind =
    FileKind { name: "export", is_own: &|path| first_lines(File::open(path)).starts_with(&vtu_start()) };

fn vtu_start() -> String {
    let order = if cfg!(target_endian = "big") { "Big" } else { "Little" };
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<VTKFile type="UnstructuredGrid" version="1.0" byte_order="{order}Endian" header_type="UInt64">
<UnstructuredGrid>
<FieldData>
"#
    )
}

/// The pieces of the cells, as VTK lists them. A prism is three tetrahedra, as its versions disagree on prisms.
#[derive(Default)]
struct Pieces {
    corners: Vec<u64>,
    /// Where the corners of each end.
    ends: Vec<u64>,
    types: Vec<u8>,
    /// On a mesh, how many of VTK's cells each piece is.
    parts: Vec<u8>,
}

impl Pieces {
    fn of(snapshot: &Snapshot) -> Self {
        let mut pieces = Self::default();
        match &snapshot.geometry {
            Geometry::Mesh(mesh) => mesh.for_each_piece(|shape, corners| pieces.push_piece(shape, corners)),
            Geometry::SavedGrid(grid) => pieces.push_boxes(grid),
        }
        pieces
    }

    fn push_piece(&mut self, shape: Shape, corners: &[usize]) {
        if shape == Shape::Prism {
            for tetrahedron in split_prism(std::array::from_fn(|corner| corners[corner])) {
                self.push(vtk_type(Shape::Tetrahedron), &tetrahedron);
            }
            self.parts.push(3);
        } else {
            self.push(vtk_type(shape), corners);
            self.parts.push(1);
        }
    }

    /// The rows of the pieces, each as often as VTK has cells for it.
    fn spread<T: Copy>(&self, values: &[T], width: usize) -> Vec<T> {
        let rows = values.chunks(width).zip(&self.parts);
        rows.flat_map(|(row, &parts)| std::iter::repeat_n(row, parts.into())).flatten().copied().collect()
    }

    fn push(&mut self, vtk_type: u8, corners: &[usize]) {
        self.corners.extend(corners.iter().map(|&corner| corner as u64));
        self.ends.push(self.corners.len() as u64);
        self.types.push(vtk_type);
    }

    /// Voxels, or pixels, lines or a vertex if there is only one point along some axes.
    fn push_boxes(&mut self, grid: &SavedGrid) {
        let axes = Vec::from_iter((0..3).filter(|&axis| grid.shape[axis] > 1));
        for first in (0..grid.len()).filter(|&k| axes.iter().all(|&axis| grid.indices(k)[axis] + 1 < grid.shape[axis]))
        {
            let mut corners = vec![first];
            for &axis in &axes {
                corners.extend(corners.clone().iter().map(|corner| corner + grid.strides()[axis]));
            }
            self.push([1, 3, 8, 11][axes.len()], &corners);
        }
    }
}

fn vtk_type(shape: Shape) -> u8 {
    match (shape.dimension(), shape.vertices().len()) {
        (1, _) => 3,
        (2, 3) => 5,
        (2, _) => 9,
        (_, 4) => 10,
        (_, 5) => 14,
        _ => 12,
    }
}

fn points(snapshot: &Snapshot) -> Result<Vec<Point>> {
    match &snapshot.geometry {
        Geometry::Mesh(_) => Ok(snapshot.file.read::<f64>("mesh/points")?.as_chunks().0.into()),
        Geometry::SavedGrid(grid) => Ok((0..grid.len()).map(|point| grid.point(point)).collect()),
    }
}

fn with_values<'a>(fields: Vec<SavedField<'a>>) -> Result<Vec<(Vec<f64>, SavedField<'a>)>> {
    fields.into_iter().map(|field| Ok((field.drawn()?, field))).collect()
}

impl Snapshot {
    /// Writes the mesh and the fields as viewers draw them, in VTK's XML format.
    pub fn write_vtu(&self, names: &[&str], path: impl AsRef<Path>) -> Result<()> {
        let (mut fields, points, pieces) = (with_values(self.fields(names)?)?, points(self)?, Pieces::of(self));
        let (is_on_mesh, named) = (matches!(self.geometry, Geometry::Mesh(_)), self.materials()?);
        let mut marks = vec![("rank", self.file.read::<i32>("mesh/rank")?)];
        if is_on_mesh {
            marks.insert(0, ("material", self.file.read("mesh/material")?));
            for (_, values) in &mut marks {
                *values = pieces.spread(values, 1);
            }
            for (values, field) in fields.iter_mut().filter(|(_, field)| !field.is_at_points) {
                *values = pieces.spread(values, field.components);
            }
        }
        replace_file(path.as_ref(), &VTU_FILE, |file| {
            let out = &mut BufWriter::new(file);
            out.write_all(vtu_start().as_bytes())?;
            self.time.map_or(Ok(()), |time| array(out, "TimeValue", "Float64", 1, &[time]))?;
            for tags in named.chunk_by(|a, b| a.0 == b.0) {
                array(
                    out,
                    &format!("material {}", tags[0].0),
                    "Int32",
                    1,
                    &Vec::from_iter(tags.iter().map(|tag| tag.1)),
                )?;
            }
            writeln!(out, "</FieldData>")?;
            writeln!(out, r#"<Piece NumberOfPoints="{}" NumberOfCells="{}">"#, points.len(), pieces.types.len())?;
            for (tag, is_at_points) in [("PointData", true), ("CellData", false)] {
                writeln!(out, "<{tag}>")?;
                for (values, field) in fields.iter().filter(|(_, field)| field.is_at_points == is_at_points) {
                    array(out, &field.name, "Float64", field.components, values)?;
                }
                if is_at_points != is_on_mesh {
                    marks.iter().try_for_each(|(name, values)| array(out, name, "Int32", 1, values))?;
                }
                writeln!(out, "</{tag}>")?;
            }
            writeln!(out, "<Points>")?;
            array(out, "points", "Float64", 3, points.as_flattened())?;
            writeln!(out, "</Points>\n<Cells>")?;
            array(out, "connectivity", "Int64", 1, &pieces.corners)?;
            array(out, "offsets", "Int64", 1, &pieces.ends)?;
            array(out, "types", "UInt8", 1, &pieces.types)?;
            writeln!(out, "</Cells>\n</Piece>\n</UnstructuredGrid>\n</VTKFile>")?;
            out.flush()
        })
    }

    /// Writes a row for each point or for each piece, whichever the first field has its values at.
    pub fn write_csv(&self, names: &[&str], path: impl AsRef<Path>) -> Result<()> {
        let fields = self.fields(names)?;
        let is_at_points = fields.first().is_none_or(|field| field.is_at_points);
        let (fields, others): (Vec<_>, _) = fields.into_iter().partition(|field| field.is_at_points == is_at_points);
        for SavedField { name, .. } in others {
            tracing::warn!("`{name}` is left out, as its values lie at other points; export it alone, with --field");
        }
        let (fields, mut places) = (with_values(fields)?, points(self)?);
        if let (false, Geometry::Mesh(mesh)) = (is_at_points, &self.geometry) {
            let points = std::mem::take(&mut places);
            mesh.for_each_piece(|_, corners| {
                places
                    .push([0, 1, 2].map(|c| corners.iter().map(|&k| points[k][c]).sum::<f64>() / corners.len() as f64));
            });
        }
        let columns = AXES.map(String::from).into_iter().chain(fields.iter().flat_map(|(_, field)| field.columns()));
        let rows = places.iter().enumerate().map(|(row, place)| {
            let values =
                fields.iter().flat_map(|(values, field)| &values[row * field.components..][..field.components]);
            Row::of(place.iter().chain(values).copied())
        });
        write_csv(path.as_ref(), &self.file.fields()?, &Vec::from_iter(columns), rows)
    }
}

/// The count of the bytes and then the bytes, in Base64.
fn array<T: Pod>(out: &mut impl Write, name: &str, kind: &str, width: usize, values: &[T]) -> io::Result<()> {
    let (name, rows) = (xml_text(&name.replace(char::is_control, " ")), values.len() / width);
    let shape = format!(r#"NumberOfComponents="{width}" NumberOfTuples="{rows}""#);
    writeln!(out, r#"<DataArray type="{kind}" Name="{name}" {shape} format="binary">"#)?;
    let mut encoder = EncoderWriter::new(out, &STANDARD);
    encoder.write_all(&(size_of_val(values) as u64).to_ne_bytes())?;
    encoder.write_all(cast_slice(values))?;
    writeln!(encoder.finish()?, "\n</DataArray>")
}
