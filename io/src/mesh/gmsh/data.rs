//! The sections `$NodeData` and `$ElementData`.

use std::collections::BTreeMap;

use halogrid_cell::arrays::append;
use halogrid_comm::Result;

use super::input::Input;
use crate::mesh::ids::Ids;
use crate::mesh::scanner::ends_line;
use crate::mesh::{DataArray, Scanner};

/// The values of one section, for the nodes or the elements with these tags.
pub(super) struct Section {
    tags: Vec<u64>,
    array: DataArray,
}

impl Section {
    /// The header is text, even in a binary file.
    pub(super) fn read(input: &mut Input) -> Result<Self> {
        let scanner = &mut input.scanner;
        let texts = (0..scanner.count("names")?).map(|_| scanner.quoted(ends_line)).collect::<Result<Vec<_>>>()?;
        (0..scanner.count("times")?).try_for_each(|_| scanner.real("a time").map(drop))?;
        let integers = (0..scanner.count("integers")?).map(|_| scanner.number::<i32>("an integer"));
        let (components, count) = match integers.collect::<Result<Vec<_>>>()?[..] {
            [_step, components @ (1..), count @ (0..), ..] => (components as usize, count as usize),
            _ => return Err(scanner.error("the numbers of components and of values are missing")),
        };
        scanner.plausible(count as u64 * components as u64, "values")?;
        input.start_data();

        let read = |input: &mut Input, count| {
            let (mut tags, mut values) = (Vec::new(), Vec::new());
            for _ in 0..count {
                tags.push(input.int("a tag")? as u64);
                (0..components).try_for_each(|_| input.real().map(|value| values.push(value)))?;
            }
            Ok((tags, values))
        };
        let (mut tags, mut values) = (Vec::new(), Vec::new());
        input.records(count, 4 + 8 * components, read, |pieces, _| {
            let pieces: (Vec<_>, Vec<_>) = pieces.into_iter().unzip();
            append(&mut tags, &pieces.0, 0);
            append(&mut values, &pieces.1, 0);
        })?;
        Ok(Self { tags, array: DataArray { name: texts.into_iter().next().unwrap_or_default(), components, values } })
    }
}

/// An array for each name, with an item for each of the `indices`. Later sections, such as later time steps, replace
/// the values of earlier ones.
pub(super) fn arrays(scanner: &Scanner, sections: Vec<Section>, indices: &Ids) -> Vec<DataArray> {
    let (mut arrays, mut total) = (BTreeMap::new(), 0);
    for Section { tags, array: given } in sections {
        let (width, len) = (given.components, given.components * indices.tags.len());
        if tags.iter().all(|&tag| indices.index(tag).is_none()) {
            continue;
        }
        if arrays.get(&given.name).is_none_or(|known: &DataArray| known.components != width) {
            total += len;
            if scanner.within_size(total as u64, "values").is_err() {
                scanner.warn(&format!("the data `{}` are left out, as they cover too little of the mesh", given.name));
                continue;
            }
            arrays.insert(given.name.clone(), given.with_values(vec![f64::NAN; len]));
        }
        let values = &mut arrays.get_mut(&given.name).expect("it was just inserted").values;
        for (&tag, item) in tags.iter().zip(given.values.chunks(width)) {
            if let Some(index) = indices.index(tag) {
                values[index as usize * width..][..width].copy_from_slice(item);
            }
        }
    }
    arrays.into_values().collect()
}
