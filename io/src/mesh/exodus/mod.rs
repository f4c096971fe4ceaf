//! Exodus II, in a classic netCDF file or in netCDF-4, which is HDF5.

mod netcdf;

use std::collections::BTreeMap;
use std::ops::Range;

use halogrid_cell::Shape::{self, Hexahedron, Point, Prism, Pyramid, Quadrilateral, Segment, Tetrahedron, Triangle};
use halogrid_comm::{Error, Result, ensure_input};

use self::netcdf::Netcdf;
use super::format::HDF5_SIGNATURE;
use super::model::{Member, Model, NO_TAG, Set, node_index};
use super::scanner::{starts_with, text};
use super::{DataArray, Listing, NodeSet, Scanner, node_order};

/// The named arrays of a file.
pub(super) trait Container {
    /// The lengths of an array, if the file has it.
    fn shape(&self, name: &str) -> Option<Vec<usize>>;
    fn numbers(&self, name: &str) -> Result<Vec<f64>>;
    /// The numbers at the last value of the first index, which counts the time steps.
    fn last_row(&self, name: &str) -> Result<Vec<f64>>;
    fn characters(&self, name: &str) -> Result<Vec<u8>>;
    /// A text that describes an array.
    fn attribute(&self, name: &str, key: &str) -> Option<Vec<u8>>;
}

/// How the names of the types of elements begin. A `SHELL` may also be a triangle, or a segment in the plane.
const TYPES: [(&str, Shape); 14] = [
    ("HEX", Hexahedron),
    ("TET", Tetrahedron),
    ("WED", Prism),
    ("PYR", Pyramid),
    ("QUA", Quadrilateral),
    ("SHE", Quadrilateral),
    ("TRI", Triangle),
    ("BAR", Segment),
    ("BEA", Segment),
    ("TRU", Segment),
    ("EDG", Segment),
    ("ROD", Segment),
    ("SPH", Point),
    ("CIR", Point),
];

/// An element block.
struct Block {
    /// Its elements among those of the file.
    in_file: Range<usize>,
    /// The index of its first element in the model.
    first: usize,
    /// `None` if it is left out.
    shape: Option<Shape>,
    /// Whether its first two sides are its front and its back.
    is_shell: bool,
}

struct Reader<'a> {
    file: &'a dyn Container,
    model: Model,
    blocks: Vec<Block>,
    /// Whether the nodes have three coordinates.
    is_in_space: bool,
}

pub(super) fn parse(scanner: &Scanner) -> Result<Listing> {
    let model = if scanner.rest().starts_with(HDF5_SIGNATURE) {
        read_hdf5(scanner.rest())
    } else {
        read(&Netcdf::new(scanner.clone())?)
    };
    model.and_then(|model| model.into_listing(scanner.file_name())).map_err(|error| scanner.in_file(error))
}

#[cfg(feature = "hdf5")]
fn read_hdf5(bytes: &[u8]) -> Result<Model> {
    read(&super::hdf::HdfFile::in_memory(bytes)?)
}

#[cfg(not(feature = "hdf5"))]
fn read_hdf5(_: &[u8]) -> Result<Model> {
    Err(Error::Input("this is an HDF5 file; build Halogrid with the feature `hdf5`".into()))
}

fn read(file: &dyn Container) -> Result<Model> {
    let mut reader = Reader { file, model: Model::default(), blocks: Vec::new(), is_in_space: false };
    reader.points()?;
    reader.element_blocks()?;
    reader.side_sets()?;
    reader.node_sets()?;
    reader.point_arrays()?;
    reader.element_arrays()?;
    Ok(reader.model)
}

impl Reader<'_> {
    /// The numbers of an array, or none if the file lacks it.
    fn optional(&self, name: &str) -> Result<Vec<f64>> {
        self.file.shape(name).map_or(Ok(Vec::new()), |_| self.file.numbers(name))
    }

    /// The rows of an array of characters. A name ends at a zero.
    fn names(&self, name: &str) -> Result<Vec<String>> {
        let Some(&[_, width @ (1..)]) = self.file.shape(name).as_deref() else { return Ok(Vec::new()) };
        let until_zero = |row: &[u8]| text(row.split(|&byte| byte == 0).next().unwrap_or_default());
        Ok(self.file.characters(name)?.chunks(width).map(until_zero).collect())
    }

    /// The id and the name of each block or set with this prefix. The name is a list of none or one.
    fn groups(&self, prefix: &str) -> Result<Vec<(i32, Vec<String>)>> {
        let mut names = self.names(&format!("{prefix}_names"))?.into_iter();
        let ids = self.optional(&format!("{prefix}_prop1"))?.into_iter();
        Ok(ids.map(|id| (id as i32, Vec::from_iter(names.next().filter(|name| !name.is_empty())))).collect())
    }

    fn points(&mut self) -> Result<()> {
        let axes = match self.file.shape("coord").as_deref() {
            Some(&[1..=3, count @ (1..)]) => self.file.numbers("coord")?.chunks(count).map(Vec::from).collect(),
            _ => ["coordx", "coordy", "coordz"].iter().map(|name| self.optional(name)).collect::<Result<Vec<_>>>()?,
        };
        let count = axes[0].len();
        ensure_input!(
            count > 0,
            "it has no nodes of an Exodus II mesh; give the .xdmf file if it has one, and convert MED or CGNS with Gmsh"
        );
        ensure_input!(axes.iter().all(|axis| [0, count].contains(&axis.len())), "{}", damaged("coordx"));
        let coordinate = |axis: usize, node: usize| axes.get(axis).and_then(|axis| axis.get(node)).map_or(0.0, |&x| x);
        self.model.points = (0..count).map(|node| [0, 1, 2].map(|axis| coordinate(axis, node))).collect();
        self.is_in_space = axes.get(2).is_some_and(|z| !z.is_empty());
        Ok(())
    }

    fn element_blocks(&mut self) -> Result<()> {
        let (ids, mut in_file) = (self.optional("elem_num_map")?, 0..0);
        for (block, (id, names)) in (1..).zip(self.groups("eb")?) {
            let (name, first) = (format!("connect{block}"), self.model.elements.len());
            let (mut shape, mut is_shell) = (None, false);
            in_file.start = in_file.end;
            if let Some(lengths) = self.file.shape(&name) {
                let kind = self.file.attribute(&name, "elem_type").map(|kind| text(&kind)).ok_or_else(|| {
                    Error::Input(format!("block {id} has no `elem_type` of netCDF's type `char`; save the file again"))
                })?;
                let unsupported = || {
                    let cure = "give linear or quadratic cells of the usual shapes";
                    Error::Input(format!(
                        "block {id} has elements of the type `{kind}`, which is not supported; {cure}"
                    ))
                };
                let [_, width @ (1..)] = lengths[..] else { return Err(unsupported()) };
                let (own, used) = element_type(kind.as_bytes(), width).ok_or_else(unsupported)?;
                let rows = self.file.numbers(&name)?;
                in_file.end += rows.len() / width;
                if own == Point {
                    self.model.left_out.insert(kind.clone());
                } else {
                    (shape, is_shell) = (Some(own), kind.to_ascii_uppercase().contains("SHELL"));
                    for (index, row) in in_file.clone().zip(rows.chunks(width)) {
                        let number = ids.get(index).map_or(index as u64 + 1, |&id| id as u64);
                        let nodes = row[..used].iter().map(|&node| node_index(node, 1.0));
                        self.model.elements.push(own, nodes, number, NO_TAG);
                    }
                }
            }
            let members = (first..self.model.elements.len()).map(|index| (index as u32, Member::Whole)).collect();
            self.model.sets.push(Set { names, tag: Some(id), members });
            self.blocks.push(Block { in_file: in_file.clone(), first, shape, is_shell });
        }
        Ok(())
    }

    /// The block of the element that the file counts as `number`, and its index in the model.
    fn locate(&self, number: f64) -> Option<(&Block, u32)> {
        let index = node_index(number, 1.0) as usize;
        let block = self.blocks.get(self.blocks.partition_point(|block| block.in_file.end <= index))?;
        Some((block, (block.first + index - block.in_file.start) as u32))
    }

    fn side_sets(&mut self) -> Result<()> {
        let mut sets = Vec::new();
        for (set, (id, names)) in (1..).zip(self.groups("ss")?) {
            let (elements, sides) =
                (self.optional(&format!("elem_ss{set}"))?, self.optional(&format!("side_ss{set}"))?);
            ensure_input!(elements.len() == sides.len(), "{}", damaged(&format!("side_ss{set}")));
            sets.push((id, names, Vec::from_iter(elements.into_iter().zip(sides))));
        }
        // Triangles in space count their sides as shells do, but some programs count only their three edges.
        let is_triangle = |element| self.locate(element).is_some_and(|(block, _)| block.shape == Some(Triangle));
        let mut sides = sets.iter().flat_map(|set| &set.2);
        let are_shells = self.is_in_space && sides.any(|&(element, side)| side > 3.0 && is_triangle(element));
        for (id, names, sides) in sets {
            let member = |&(element, side): &(f64, f64)| {
                let found = self.locate(element).and_then(|(block, index)| {
                    let is_shell = block.is_shell || are_shells && block.shape == Some(Triangle);
                    Some((index, side_of(block.shape?, is_shell, side as usize)?))
                });
                let cause = || format!("side set {id} has side {side} of element {element}, which does not exist");
                found.ok_or_else(|| Error::Input(format!("{}; save the file again", cause())))
            };
            let members = sides.iter().map(member).collect::<Result<_>>()?;
            self.model.sets.push(Set { names, tag: Some(id), members });
        }
        Ok(())
    }

    fn node_sets(&mut self) -> Result<()> {
        for (set, (id, mut names)) in (1..).zip(self.groups("ns")?) {
            if names.is_empty() {
                names.push(format!("nodelist_{id}"));
            }
            let points = self.optional(&format!("node_ns{set}"))?.iter().map(|&node| node_index(node, 1.0)).collect();
            self.model.node_sets.push(NodeSet { names, tag: Some(id), points });
        }
        Ok(())
    }

    /// The nodal variables at the last time step. Old files have them in one array.
    fn point_arrays(&mut self) -> Result<()> {
        let count = self.model.points.len();
        let joined = self.file.shape("vals_nod_var").map(|_| self.file.last_row("vals_nod_var")).transpose()?;
        for (index, name) in self.names("name_nod_var")?.into_iter().enumerate() {
            let own = format!("vals_nod_var{}", index + 1);
            let values = match &joined {
                Some(all) => all.chunks(count).nth(index).unwrap_or_default().into(),
                None if self.file.shape(&own).is_some() => self.file.last_row(&own)?,
                None => continue,
            };
            if values.len() == count {
                self.model.point_arrays.push(DataArray { name, components: 1, values });
            }
        }
        Ok(())
    }

    /// The elements' attributes that have names, and their variables at the last time step.
    fn element_arrays(&mut self) -> Result<()> {
        /// An array takes memory for all blocks, even if one alone has it.
        const MAX_ARRAYS: usize = 1000;
        let (mut arrays, variables) = (BTreeMap::new(), self.names("name_elem_var")?);
        for (number, block) in (1..).zip(&self.blocks).filter(|(_, block)| block.shape.is_some()) {
            let attributes = self.names(&format!("attrib_name{number}"))?;
            let table = if attributes.is_empty() { Vec::new() } else { self.optional(&format!("attrib{number}"))? };
            let column = |index| table.iter().skip(index).step_by(attributes.len()).copied().collect();
            let mut own = Vec::from_iter(attributes.iter().zip((0..).map(column)));
            for (variable, name) in (1..=MAX_ARRAYS).zip(&variables) {
                let array = format!("vals_elem_var{variable}eb{number}");
                own.extend(
                    self.file.shape(&array).map(|_| self.file.last_row(&array)).transpose()?.map(|row| (name, row)),
                );
            }
            for (name, values) in
                own.into_iter().filter(|(name, row)| !name.is_empty() && row.len() == block.in_file.len())
            {
                if arrays.len() < MAX_ARRAYS || arrays.contains_key(name) {
                    let all = arrays.entry(name.clone()).or_insert_with(|| vec![f64::NAN; self.model.elements.len()]);
                    all[block.first..][..values.len()].copy_from_slice(&values);
                }
            }
        }
        self.model.element_arrays.extend(arrays.into_iter().map(|(name, values)| DataArray {
            name,
            components: 1,
            values,
        }));
        Ok(())
    }
}

fn damaged(array: &str) -> String {
    format!("`{array}` does not fit the other arrays; copy or save the file again")
}

/// The shape of a type with `width` nodes, and how many of them determine its map. The others belong to bubbles.
fn element_type(name: &[u8], width: usize) -> Option<(Shape, usize)> {
    let shape = match (TYPES.iter().find(|known| starts_with(name, known.0))?, width) {
        (("SHE", _), 2) => Segment,
        (("SHE", _), 3 | 6) => Triangle,
        (&(_, shape), _) => shape,
    };
    let used = match (shape, width) {
        (Triangle, 4) | (Quadrilateral, 5) | (Tetrahedron, 5 | 8) | (Hexahedron, 9) => shape.vertices().len(),
        (Triangle, 7) => 6,
        (Tetrahedron, 11 | 14 | 15) => 10,
        (Prism, 16 | 20 | 21) => 15,
        (Pyramid, 18 | 19) => 13,
        _ => width,
    };
    node_order::is_known(shape, used).then_some((shape, used))
}

/// What Exodus calls a side, counted from 1.
fn side_of(shape: Shape, is_shell: bool, side: usize) -> Option<Member> {
    let facets: &[u8] = match shape {
        Hexahedron => &[1, 2, 3, 4, 0, 5],
        Tetrahedron => &[2, 0, 1, 3],
        Prism => &[2, 3, 4, 0, 1],
        Pyramid => &[1, 2, 3, 4, 0],
        _ => &[0, 1, 2, 3][..shape.vertices().len()],
    };
    if is_shell && (1..=2).contains(&side) {
        return Some(Member::Whole);
    }
    facets.get(side.checked_sub(if is_shell { 3 } else { 1 })?).map(|&facet| Member::Facet(facet))
}
