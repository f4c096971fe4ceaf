//! The XML that tells ParaView, VisIt and meshio what the datasets mean.

use std::fs::File;
use std::path::Path;

use hdf5::H5Type;
use hdf5::types::TypeDescriptor;

use super::Centre;
use super::array::Array;
use super::contents::{Contents, GRID_AXES, GeometryData};
use super::tessellation::xdmf_type;
use crate::first_lines;

const START: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<Xdmf Version="3.0">
  <Domain>
"#;
const UNIFORM_GRID: &str = "    <Grid Name=\"result\" GridType=\"Uniform\">\n";
const COLLECTION: &str = "    <Grid Name=\"steps\" GridType=\"Collection\" CollectionType=\"Temporal\">\n";

/// Whether a file starts as ours do.
pub(super) fn is_own(path: &Path) -> bool {
    let start = first_lines(File::open(path));
    start.strip_prefix(START).is_some_and(|grid| grid.starts_with(UNIFORM_GRID) || grid.starts_with(COLLECTION))
}

/// `text` as it is written in XML.
pub fn xml_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn join(numbers: impl IntoIterator<Item = impl ToString>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(" ")
}

/// A reference to a dataset.
fn data_item(path: &str, number: &TypeDescriptor, dimensions: &[usize], [mesh, fields]: [&str; 2]) -> String {
    let file = if path.starts_with("mesh/") { mesh } else { fields };
    // VTK would take a first letter beyond ASCII for a blank.
    let folder = if file.starts_with(|first: char| first.is_ascii()) { "" } else { "./" };
    let kind = match number {
        TypeDescriptor::Float(_) => "Float",
        TypeDescriptor::Unsigned(_) => "UChar",
        _ => "Int",
    };
    let (precision, dimensions) = (number.size(), join(dimensions));
    let attributes = format!(r#"Format="HDF" DataType="{kind}" Precision="{precision}" Dimensions="{dimensions}""#);
    format!("        <DataItem {attributes}>{}</DataItem>\n", xml_text(&format!("{folder}{file}:/{path}")))
}

/// An element of the grid, around a reference to an array.
fn element(tag: &str, attributes: &str, array: &Array, files: [&str; 2]) -> String {
    let item = data_item(&array.path, &array.number, &array.dimensions(), files);
    format!("      <{tag} {attributes}>\n{item}      </{tag}>\n")
}

/// Describes `contents`, given the HDF5 files that hold the mesh and the fields.
pub(super) fn grid(contents: &Contents, files: [&str; 2], time: Option<f64>) -> String {
    let mut body = match &contents.geometry {
        // ParaView and VisIt read an origin and a spacing in opposite orders, but agree on coordinates.
        GeometryData::Grid(grid) => {
            let axes = GRID_AXES.iter().zip(grid.shape);
            let axes = axes.map(|(path, points)| data_item(path, &f64::type_descriptor(), &[points], files));
            format!(
                r#"      <Topology TopologyType="3DRectMesh" Dimensions="{}"/>
      <Geometry GeometryType="VXVYVZ">
{}      </Geometry>
"#,
                join(grid.shape.iter().rev()),
                String::from_iter(axes)
            )
        }
        GeometryData::Cells { shape, count, arrays } => {
            let [points, cells] = &**arrays;
            let kind = shape.map_or("Mixed", |shape| xdmf_type(shape).0);
            let corners = if kind == "Polyline" { r#" NodesPerElement="2""# } else { "" };
            let topology = format!(r#"TopologyType="{kind}" NumberOfElements="{count}"{corners}"#);
            element("Topology", &topology, cells, files) + &element("Geometry", r#"GeometryType="XYZ""#, points, files)
        }
    };
    for (name, centre, array) in &contents.attributes {
        let kind = match array.width {
            1 => "Scalar",
            3 => "Vector",
            _ => "Tensor",
        };
        let centre = if *centre == Centre::Point { "Node" } else { "Cell" };
        let attributes = format!(r#"Name="{}" AttributeType="{kind}" Center="{centre}""#, xml_text(name));
        body += &element("Attribute", &attributes, array, files);
    }
    // PyVista needs a time, and meshio refuses one. A grid always gets one, as meshio cannot read it anyway.
    let time = if let GeometryData::Grid(_) = contents.geometry { time.or(Some(0.0)) } else { time };
    let time = time.map_or(String::new(), |time| format!("      <Time Value=\"{time:?}\"/>\n"));
    format!("{UNIFORM_GRID}{time}{body}    </Grid>\n")
}

/// The file for one grid.
pub(super) fn document(grid: &str) -> String {
    format!("{START}{grid}  </Domain>\n</Xdmf>\n")
}

/// The file for grids that follow each other in time.
pub(super) fn series<'a>(grids: impl Iterator<Item = &'a str>) -> String {
    document(&format!("{COLLECTION}{}    </Grid>\n", String::from_iter(grids)))
}
