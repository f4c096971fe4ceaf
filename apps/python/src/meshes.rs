//! Meshes: from files and arrays, and back.

use std::path::PathBuf;
use std::sync::Arc;

use bytemuck::cast_slice;
use halogrid::io::{ElementBlock, ElementSet, MeshArrays, MeshImage, NodeSet};
use halogrid::post::Snapshot;
use halogrid::{Comm, Device, Error, MeshBuilder, Output, Point, Result, Shape, Touching, ensure_input};
use pyo3::prelude::*;

use crate::arrays::Span;
use crate::data::Array;
use crate::elements::{Problem, solve};
use crate::fields::Field;
use crate::options::{ReportTexts, Settings};
use crate::pickles::{decoded, encoded};
use crate::worker::call;

/// `_listing.Listing`. Indices have 32 bits.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Listing {
    points: Span,
    /// The shape, the nodes of each element, and all nodes.
    blocks: Vec<(String, usize, Span)>,
    /// The names, the tag and the members.
    sets: Vec<(Vec<String>, Option<i32>, Span)>,
    node_sets: Vec<(Vec<String>, Option<i32>, Span)>,
    element_arrays: Vec<(Array, bool)>,
    point_arrays: Vec<Array>,
}

impl Listing {
    fn arrays(self) -> Result<MeshArrays> {
        let indices = |span: Span| span.import::<u32>(&Device::cpu())?.into_vec();
        let mut arrays = MeshArrays { points: self.points.to_vec()?.as_chunks().0.into(), ..MeshArrays::default() };
        for (shape, width, nodes) in self.blocks {
            arrays.blocks.push(ElementBlock { shape: shape_called(shape)?, width, nodes: indices(nodes)? });
        }
        for (names, tag, members) in self.sets {
            arrays.sets.push(ElementSet { names, tag, elements: indices(members)? });
        }
        for (names, tag, members) in self.node_sets {
            arrays.node_sets.push(NodeSet { names, tag, points: indices(members)? });
        }
        for (array, is_integer) in self.element_arrays {
            arrays.element_arrays.push((array.read()?, is_integer));
        }
        arrays.point_arrays = self.point_arrays.into_iter().map(Array::read).collect::<Result<_>>()?;
        Ok(arrays)
    }
}

fn shape_called(name: String) -> Result<Shape> {
    serde_json::from_value(name.into()).map_err(|error| Error::Input(format!("shape: {error}")))
}

fn builder(touching: Option<String>) -> Result<MeshBuilder> {
    Ok(MeshBuilder::new().touching(touching.map(|text| text.parse::<Touching>()).transpose()?))
}

/// The cells of a whole mesh in the order of its file, with the descendants of each together.
fn listed_cells(mesh: &halogrid::Mesh) -> Result<Vec<usize>> {
    let ranks = mesh.comm().size();
    ensure_input!(ranks == 1, "the mesh is spread over {ranks} ranks; take the points and cells of rank 0's result");
    let indices = mesh.file_indices()?;
    let mut cells = Vec::from_iter(0..indices.len());
    cells.sort_by_key(|&cell| indices[cell]);
    Ok(cells)
}

/// The name of a shape, and the bytes of its cells' corners and of their places among all cells, in 32 bits.
type Block = (String, Vec<u8>, Vec<u8>);

#[pyclass(frozen, module = "halogrid._native")]
pub(crate) struct Mesh(pub(crate) halogrid::Mesh);

#[pymethods]
impl Mesh {
    #[staticmethod]
    fn read(py: Python, path: PathBuf, touching: Option<String>, periodic: bool) -> PyResult<Self> {
        call(py, move |_| builder(touching)?.periodic(periodic).read(&Comm::alone(), path).map(Self))
    }

    #[staticmethod]
    fn cuboid(py: Python, shape: String, counts: [usize; 3], size: [f64; 3]) -> PyResult<Self> {
        call(py, move |_| halogrid::Mesh::cuboid(&Comm::alone(), shape_called(shape)?, counts, size).map(Self))
    }

    #[staticmethod]
    fn listed(py: Python, listing: Listing, touching: Option<String>) -> PyResult<Self> {
        call(py, move |_| builder(touching)?.arrays(&Comm::alone(), listing.arrays()?).map(Self))
    }

    #[staticmethod]
    fn restored(py: Python, image: Vec<u8>) -> PyResult<Self> {
        call(py, move |_| decoded::<MeshImage>(&image)?.restored().map(Self))
    }

    fn image(&self, py: Python) -> PyResult<Vec<u8>> {
        let mesh = self.0.clone();
        call(py, move |_| encoded(&mesh.image()?))
    }

    #[getter]
    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    #[getter]
    fn space_dimension(&self) -> usize {
        self.0.space_dimension()
    }

    #[getter]
    fn cell_count(&self) -> u64 {
        self.0.cell_count()
    }

    #[getter]
    fn file_cell_count(&self) -> usize {
        self.0.file_cell_count()
    }

    #[getter]
    fn ranks(&self) -> usize {
        self.0.comm().size()
    }

    fn is_same(&self, other: &Self) -> bool {
        self.0.is(&other.0)
    }

    /// The bytes of the points, and a block for each shape. In a periodic mesh each cell has points of its own.
    fn arrays(&self, py: Python) -> PyResult<(Vec<u8>, Vec<Block>)> {
        let mesh = self.0.clone();
        call(py, move |_| {
            let mut points = if mesh.is_periodic() { Vec::new() } else { mesh.points().to_vec() };
            let mut blocks = Vec::<(Shape, Vec<u32>, Vec<u32>)>::new();
            for (place, cell) in (0..).zip(listed_cells(&mesh)?) {
                let shape = mesh.shape(cell);
                let known = blocks.iter().position(|block| block.0 == shape).unwrap_or(blocks.len());
                if known == blocks.len() {
                    blocks.push((shape, Vec::new(), Vec::new()));
                }
                let (_, corners, places) = &mut blocks[known];
                places.push(place);
                if mesh.is_periodic() {
                    let first = points.len() as u32;
                    points.extend(mesh.cell_points(cell).iter());
                    corners.extend(first..points.len() as u32);
                } else {
                    corners.extend(mesh.cell_entities(cell, 0));
                }
            }
            let as_bytes = |(shape, corners, places): (Shape, Vec<u32>, Vec<u32>)| {
                (shape.to_string(), cast_slice(&corners).to_vec(), cast_slice(&places).to_vec())
            };
            Ok((cast_slice(&points).to_vec(), blocks.into_iter().map(as_bytes).collect()))
        })
    }

    /// The bytes of a point for each cell.
    fn centres(&self, py: Python) -> PyResult<Vec<u8>> {
        let mesh = self.0.clone();
        call(py, move |_| {
            let centre = |cell: usize| mesh.place(cell, &[mesh.shape(cell).centre()]).next();
            let centres: Vec<Point> = listed_cells(&mesh)?.into_iter().filter_map(centre).collect();
            Ok(cast_slice(&centres).to_vec())
        })
    }

    /// The components of the field that has an item of the `array` in each cell.
    fn of_cells(&self, py: Python, array: Array) -> PyResult<Vec<Field>> {
        let mesh = self.0.clone();
        call(py, move |_| {
            let (array, cells) = (array.read()?, listed_cells(&mesh)?);
            let mut places = vec![0; cells.len()];
            cells.into_iter().enumerate().for_each(|(place, cell)| places[cell] = place);
            let own = array.gather(places.len(), |cell| places[cell]);
            let components = halogrid::Field::of_cells(&mesh, &own.values, own.components)?;
            Ok(components.into_iter().map(|component| Field(Arc::new(component))).collect())
        })
    }

    fn refined(&self, py: Python, times: usize) -> PyResult<Self> {
        let mesh = self.0.clone();
        call(py, move |_| mesh.refined(times).map(Self))
    }

    /// As JSON.
    fn summary(&self, py: Python) -> PyResult<String> {
        let mesh = self.0.clone();
        call(py, move |_| Ok(serde_json::json!(mesh.summary()?).to_string()))
    }

    /// To miss the tolerance is no error.
    fn solve(&self, py: Python, problem: Problem, settings: Settings) -> PyResult<(Field, ReportTexts)> {
        let mesh = self.0.clone();
        call(py, move |state| solve(&mesh, &problem, &settings.solver(state)?.0))
    }

    /// Writes a result, and from that any `vtu` file. Each field is given by its components.
    fn write(
        &self,
        py: Python,
        path: PathBuf,
        fields: Vec<(String, Vec<Py<Field>>)>,
        vtu: Option<PathBuf>,
    ) -> PyResult<()> {
        let mesh = self.0.clone();
        let fields = Vec::from_iter(fields.into_iter().map(|(name, parts)| (name, Field::copies(&parts))));
        call(py, move |_| {
            let output = fields.iter().fold(Output::new(&mesh), |output, (name, field)| output.components(name, field));
            output.write(&path)?;
            mesh.comm().broadcast(|| vtu.iter().try_for_each(|vtu| Snapshot::open(&path, None)?.write_vtu(&[], vtu)))
        })
    }
}
