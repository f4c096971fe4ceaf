//! Files: results and series in HDF5, Matrix Market, and the guard that keeps an output from replacing anything but an
//! earlier output of its kind.
//!
//! An [`Output`] is a mesh or a grid with its fields. Write it as a steady result, or save it as a step of a
//! [`Series`]. A [`ResultFile`] opens either and reads its datasets; [`post`](crate::post) evaluates its fields.
//!
//! ```no_run
//! use halogrid::io::{ResultFile, Series, Table};
//! use halogrid::{Comm, Mesh, Output, Point, Space};
//!
//! let world = Comm::world()?;
//! let mesh = Mesh::read(&world, "data/fichera.mesh")?;
//! let space = Space::h1(&mesh, 2)?;
//! let mut series = Series::begin(&world, "decay.h5", &["means"])?;
//! for step in 0..10 {
//!     let time = 0.1 * step as f64;
//!     let u = space.interpolate(|[x, _, _]: Point| x * (-time).exp())?;
//!     series.record(&[Table::row("means", time, [("u", u.integral()?)])])?;
//!     series.save(&Output::new(&mesh).field("u", &u), step, time)?;
//! }
//! series.finish()?;
//!
//! let result = ResultFile::open("decay.h5")?;
//! for step in result.steps()? {
//!     let u: Vec<f64> = result.step(&step)?.read("point_fields/u")?;
//!     println!("t = {}: {} values", step.time, u.len());
//! }
//! # Ok::<(), halogrid::Error>(())
//! ```
//!
//! Results and series need the feature `hdf5`, which is on by default.

pub mod market;
#[cfg(feature = "hdf5")]
mod result;

pub use halogrid_discretization::FieldImage;
pub use halogrid_io::{FileKind, Glvis, Guard, first_lines, is_same_file, replace_file};
pub use halogrid_mesh::{ElementBlock, ElementSet, MeshArrays, MeshImage, NodeSet};

#[cfg(feature = "hdf5")]
pub use self::result::*;
