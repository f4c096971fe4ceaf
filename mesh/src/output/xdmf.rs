//! The XML that tells ParaView, VisIt and meshio what the datasets mean.

use hdf5::types::TypeDescriptor;

use super::array::Array;
use super::drawing::xdmf_type;
use super::{Centre, Contents, Geometry};

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn join(numbers: impl IntoIterator<Item = impl ToString>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(" ")
}

/// An element of the grid, around a reference to a dataset of `file`.
fn element(tag: &str, attributes: &str, array: &Array, file: &str) -> String {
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
        escape(&format!("{file}:/{}", array.path))
    )
}

/// Describes `contents`, which lie in the HDF5 file called `file`.
pub(super) fn describe(contents: &Contents, file: &str) -> String {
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
            let topology = format!(r#"TopologyType="{kind}" NumberOfElements="{count}""#);
            element("Topology", &topology, cells, file) + &element("Geometry", r#"GeometryType="XYZ""#, points, file)
        }
    };
    for (name, centre, array) in &contents.attributes {
        let kind = if array.width == 1 { "Scalar" } else { "Vector" };
        let centre = if *centre == Centre::Point { "Node" } else { "Cell" };
        let attributes = format!(r#"Name="{}" AttributeType="{kind}" Center="{centre}""#, escape(name));
        body += &element("Attribute", &attributes, array, file);
    }
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<Xdmf Version="3.0">
  <Domain>
    <Grid Name="result" GridType="Uniform">
{body}    </Grid>
  </Domain>
</Xdmf>
"#
    )
}
