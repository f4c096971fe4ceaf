//! The XML that tells ParaView, VisIt and meshio what the datasets mean.

use hdf5::types::TypeDescriptor;

use super::Centre;
use super::array::Array;
use super::contents::{Contents, Geometry};
use super::drawing::xdmf_type;

/// `text` as it is written in XML.
pub fn xml_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn join(numbers: impl IntoIterator<Item = impl ToString>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(" ")
}

/// An element of the grid, around a reference to a dataset.
fn element(tag: &str, attributes: &str, array: &Array, [mesh, fields]: [&str; 2]) -> String {
    let file = if array.path.starts_with("mesh/") { mesh } else { fields };
    // VTK would take a first letter beyond ASCII for a blank.
    let folder = if file.starts_with(|first: char| first.is_ascii()) { "" } else { "./" };
    let kind = match array.number {
        TypeDescriptor::Float(_) => "Float",
        TypeDescriptor::Unsigned(_) => "UChar",
        _ => "Int",
    };
    format!(
        r#"      <{tag} {attributes}>
        <DataItem Format="HDF" DataType="{kind}" Precision="{}" Dimensions="{}">{}</DataItem>
      </{tag}>
"#,
        array.number.size(),
        join(array.dimensions()),
        xml_text(&format!("{folder}{file}:/{}", array.path))
    )
}

/// Describes `contents`, given the HDF5 files that hold the mesh and the fields.
pub(super) fn grid(contents: &Contents, files: [&str; 2], time: Option<f64>) -> String {
    let mut body = match &contents.geometry {
        // XDMF lists z first. The first point lies one spacing from the origin.
        Geometry::Grid(grid) => format!(
            r#"      <Topology TopologyType="3DCoRectMesh" Dimensions="{shape}"/>
      <Geometry GeometryType="ORIGIN_DXDYDZ">
        <DataItem Format="XML" DataType="Float" Precision="8" Dimensions="3">{spacing}</DataItem>
        <DataItem Format="XML" DataType="Float" Precision="8" Dimensions="3">{spacing}</DataItem>
      </Geometry>
"#,
            shape = join(grid.shape().iter().rev()),
            spacing = join(grid.spacing().iter().rev())
        ),
        Geometry::Cells { shape, count, arrays } => {
            let [points, cells] = &**arrays;
            let kind = shape.map_or("Mixed", |shape| xdmf_type(shape).0);
            let corners = if kind == "Polyline" { r#" NodesPerElement="2""# } else { "" };
            let topology = format!(r#"TopologyType="{kind}" NumberOfElements="{count}"{corners}"#);
            element("Topology", &topology, cells, files) + &element("Geometry", r#"GeometryType="XYZ""#, points, files)
        }
    };
    for (name, centre, array) in &contents.attributes {
        let kind = if array.width == 1 { "Scalar" } else { "Vector" };
        let centre = if *centre == Centre::Point { "Node" } else { "Cell" };
        let attributes = format!(r#"Name="{}" AttributeType="{kind}" Center="{centre}""#, xml_text(name));
        body += &element("Attribute", &attributes, array, files);
    }
    let time = time.map_or(String::new(), |time| format!("      <Time Value=\"{time:?}\"/>\n"));
    format!("    <Grid Name=\"result\" GridType=\"Uniform\">\n{time}{body}    </Grid>\n")
}

/// The file for one grid.
pub(super) fn document(grid: &str) -> String {
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<Xdmf Version="3.0">
  <Domain>
{grid}  </Domain>
</Xdmf>
"#
    )
}

/// The file for grids that follow each other in time.
pub(super) fn series<'a>(grids: impl Iterator<Item = &'a str>) -> String {
    let collection = r#"<Grid Name="steps" GridType="Collection" CollectionType="Temporal">"#;
    document(&format!("    {collection}\n{}    </Grid>\n", String::from_iter(grids)))
}
