//! Reading saved fields back, on other ranks than those that saved them.
//!
//! An unknown in H1 is a value at a node, and is found by its own key. In the other families it depends on how the
//! ranks number the vertices, so it is made anew from the coefficients of a cell, which is found by the cell's key.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_comm::{Comm, Error, Layout, Result, ensure_input};
use halogrid_io::result::ResultFile;
use halogrid_mesh::{Mesh, Shape, hash_points, mix};
use rayon::prelude::*;

use super::components::{COUNTS, columns, padded};
use crate::element::{Element, Family};
use crate::space::{combine, shapes};
use crate::{Field, Space};

/// About how many values of a saved field all ranks hold at a time.
const WINDOW: usize = 1 << 20;

/// The dataset with the keys of the unknowns of the first field in H1.
pub(super) const FIRST_KEYS: &str = "mesh/keys";
pub(super) const CELL_KEYS: &str = "mesh/cell_keys";

/// The dataset with the keys of any other space in H1. Those that are cut differ in their numbers of unknowns.
pub(super) fn own_keys(space: &Space) -> String {
    let cut = if space.is_cut() { format!("_cut_to_{}", space.unknowns()) } else { String::new() };
    format!("mesh/keys_of_order_{}{cut}", space.order())
}

/// A number for each owned unknown that is the same on any ranks: the sum of hashes of its
/// places in the cells around it.
pub(super) fn keys(space: &Space) -> Vec<u64> {
    let keys = Vec::from_iter(space.layout().owned().map(|_| AtomicU64::new(0)));
    cell_keys(space.mesh()).into_par_iter().enumerate().for_each(|(cell, key)| {
        let dofs = space.cell(cell);
        for (dof, &slot) in dofs.slots.iter().enumerate() {
            if let Some(sum) = keys.get(slot as usize) {
                sum.fetch_add(mix(key, dofs.node_of(dof) as u64), Relaxed);
            }
        }
    });
    keys.into_iter().map(AtomicU64::into_inner).collect()
}

pub(super) fn owned_cell_keys(mesh: &Mesh) -> Vec<u64> {
    let mut keys = cell_keys(mesh);
    keys.truncate(mesh.cells().layout().owned_len());
    keys
}

/// Reads fields that were saved on a [restorable](super::Lattice::restorable) lattice, given the name, the space and
/// the number of components of each. Also tells whether the file has its points and cells in the present order.
pub fn restore(comm: &Comm, path: &Path, fields: &[(&str, &Space, usize)]) -> Result<(Vec<Vec<Field>>, bool)> {
    comm.together(|| {
        let file = comm.on_root(|| ResultFile::open(path)).transpose()?;
        let mut reader = Reader { comm, path, file, is_same_order: false };
        reader.is_same_order = comm.broadcast(|| reader.file().ranks())? == comm.size() && !fields.is_empty();
        let fields = fields.iter().map(|&(name, space, count)| reader.field(name, space, count));
        let fields = fields.collect::<Result<_>>()?;
        Ok((fields, comm.all_reduce(reader.is_same_order, |a, b| a && b)?))
    })
}

struct Reader<'a> {
    comm: &'a Comm,
    path: &'a Path,
    /// On rank 0.
    file: Option<ResultFile>,
    is_same_order: bool,
}

/// The datasets of a saved field. Each *item*, an unknown or a cell, has a key and some rows of values.
struct Saved<'a> {
    name: &'a str,
    keys: String,
    values: String,
    width: usize,
}

impl Reader<'_> {
    fn file(&self) -> &ResultFile {
        self.file.as_ref().expect("rank 0 has opened it")
    }

    fn field(&mut self, name: &str, space: &Space, count: usize) -> Result<Vec<Field>> {
        let (keys_path, values, width) = self.comm.broadcast(|| find(self.file(), name, space, count))?;
        let (saved, mesh) = (Saved { name, keys: keys_path, values, width }, space.mesh());
        let columns = columns(count, width);
        let mut components = vec![vec![0.0; space.layout().owned_len()]; count];
        if space.family() == Family::H1 {
            self.distribute(&saved, space.layout(), keys(space), None, |slot, row| {
                components.iter_mut().zip(columns).for_each(|(values, &column)| values[slot] = row[column]);
            })?;
        } else {
            let mut lengths = [0; Shape::ALL.len()];
            for shape in shapes(mesh)? {
                lengths[shape as usize] = Element::get(space.family(), shape, space.order()).len();
            }
            self.distribute(&saved, mesh.cells().layout(), owned_cell_keys(mesh), Some(lengths), |cell, rows| {
                let dofs = space.cell(cell);
                for dof in space.dofs_owned_by(cell) {
                    for (values, &column) in components.iter_mut().zip(columns) {
                        let coefficient = |own: usize| rows[own * width + column];
                        values[dofs.slots[dof] as usize] = combine(&dofs.transformation(dof).functional, coefficient);
                    }
                }
            })?;
        }
        components.into_iter().map(|values| Field::new(space, values)).collect()
    }

    /// Gives `take` the slot and the rows of each item that this rank owns, which have `own_keys`. A cell has as many
    /// rows as `lengths` says for its shape, and an unknown has one.
    fn distribute(
        &mut self,
        saved: &Saved,
        layout: &Layout,
        own_keys: Vec<u64>,
        lengths: Option<[usize; Shape::ALL.len()]>,
        mut take: impl FnMut(usize, &[f64]),
    ) -> Result<()> {
        let (path, items) = (self.path.display(), layout.global_len() as usize);
        let misfit = || {
            Error::Input(format!(
                "{path} was computed on another mesh, or `{}` with another order; give the same mesh file and order as then",
                saved.name
            ))
        };
        let stored_shapes = self.file.as_ref().filter(|_| lengths.is_some()).map(ResultFile::shapes).transpose()?;
        let rows_of = |item: usize| match (&stored_shapes, lengths) {
            (Some(shapes), Some(lengths)) => shapes.get(item).map_or(0, |&shape| lengths[shape as usize]),
            _ => 1,
        };
        self.comm.broadcast(|| {
            let (keys, values) = (self.file().dimensions(&saved.keys)?, self.file().dimensions(&saved.values)?);
            let fits = keys == [items] && values.first() == Some(&(0..items).map(rows_of).sum());
            fits.then_some(()).ok_or_else(misfit)
        })?;

        let mut wanted: HashMap<u64, usize> = own_keys.into_iter().zip(0..).collect();
        let (mut missing, mut next_row) = (layout.owned_len(), 0);
        let step = WINDOW / saved.width / lengths.into_iter().flatten().fold(1, usize::max);
        for start in (0..items).step_by(step) {
            let (keys, counts, values): (Vec<u64>, Vec<usize>, Vec<f64>) = self.comm.broadcast(|| {
                let window = start..items.min(start + step);
                let (counts, first_row) = (Vec::from_iter(window.clone().map(rows_of)), next_row);
                next_row += counts.iter().sum::<usize>();
                let values = self.file().window(&saved.values, first_row..next_row)?;
                Ok((self.file().window(&saved.keys, window)?, counts, values))
            })?;
            let mut rest = &values[..];
            for ((key, count), id) in keys.iter().zip(counts).zip(start as u64..) {
                let rows;
                (rows, rest) = rest.split_at(count * saved.width);
                if let Some(slot) = wanted.remove(key) {
                    take(slot, rows);
                    missing -= 1;
                    self.is_same_order &= id == layout.owned().start + slot as u64;
                }
            }
        }
        if missing == 0 { Ok(()) } else { Err(misfit()) }
    }
}

/// The datasets with the keys and with the values of a field, and the width of the latter.
fn find(file: &ResultFile, name: &str, space: &Space, count: usize) -> Result<(String, String, usize)> {
    let (path, known) = (file.path().display(), file.fields()?);
    let cure = "resume with the fields that were saved, or start anew";
    ensure_input!(known.iter().any(|own| own == name), "{path} has no field `{name}`, but {known:?}; {cure}");
    let stored = file.given_components(name)?;
    ensure_input!(stored == count, "{path} has `{name}` with {stored} components, not with {count}; {cure}");

    let (stored, keys, values) = match (file.find("coefficients", name), file.find("point_fields", name)) {
        (Some(group), _) => {
            let (family, order) =
                (file.text(&format!("{group}/space"))?, file.scalar::<usize>(&format!("{group}/order"))?);
            (format!("{family} of order {order}"), CELL_KEYS.into(), format!("{group}/values"))
        }
        (None, Some(at_points)) => {
            let keys = Some(own_keys(space)).filter(|keys| file.has(keys)).unwrap_or(FIRST_KEYS.into());
            (Family::H1.to_string(), keys, file.find("unknowns", name).unwrap_or(at_points))
        }
        (None, None) => {
            return Err(Error::Input(format!("{path} has `{name}` only as a flux, for viewers; {cure}")));
        }
    };
    let asked = match space.family() {
        Family::H1 => Family::H1.to_string(),
        family => format!("{family} of order {}", space.order()),
    };
    ensure_input!(stored == asked, "{path} has `{name}` in {stored}, not in {asked}; {cure}");
    ensure_input!(
        file.has(&keys),
        "{path} cannot give `{name}` back, as it is no series that began with a field in its space; start anew, and \
         save it from the first step on"
    );
    let (dimensions, is_known) = (file.dimensions(&values)?, COUNTS.contains(&count));
    let width = dimensions.get(1).copied().unwrap_or(1);
    if !is_known || dimensions.len() > 2 || width != count && width != padded(count) {
        return Err(file.damaged(&values, "it does not fit the field's components"));
    }
    Ok((keys, values, width))
}

/// For each local cell, a hash of its vertices in the file, or of its parent and its place there.
fn cell_keys(mesh: &Mesh) -> Vec<u64> {
    let parents = mesh.coarser().map(cell_keys);
    let key = |cell| match (&parents, mesh.parent(cell)) {
        (Some(keys), (parent, vertices)) => hash_points(keys[parent as usize], vertices),
        (None, _) => hash_points(0, &mesh.cell_points(cell)),
    };
    (0..mesh.cells().slots()).into_par_iter().map(key).collect()
}
