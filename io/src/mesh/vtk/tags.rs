//! Which cell array of a VTK file holds the tags. The format has no name for it.

use super::NumberType;

/// The names under which MFEM, meshio, Gmsh and OpenGeoSys store the tags of cells.
const KNOWN_NAMES: [&str; 5] = ["material", "attribute", "gmsh:physical", "cellentityids", "materialids"];

/// What VTK and meshio add for their own use starts with one of these.
const INTERNAL_PREFIXES: [&str; 4] = ["vtkoriginal", "vtkghost", "vtkprocess", "gmsh:geometrical"];

/// Among several arrays, that of the tags is the one whose name has one of these in it.
const TELLING_WORDS: [&str; 10] =
    ["mat", "region", "physical", "domain", "tag", "marker", "ref", "block", "zone", "group"];

/// An array with one value for each cell, which may be its tag.
pub(super) struct CellArray<T> {
    name: String,
    pub(super) data: T,
}

impl<T> CellArray<T> {
    /// `None` unless it has a known name or holds integers.
    pub(super) fn if_tags(name: &[u8], number: NumberType, data: T) -> Option<Self> {
        let array = Self { name: String::from_utf8_lossy(name).into(), data };
        let is_internal = INTERNAL_PREFIXES.iter().any(|prefix| array.name.to_lowercase().starts_with(prefix));
        let is_integer = !matches!(number, NumberType::Float(_));
        (array.is_known() || is_integer && !is_internal).then_some(array)
    }

    fn is_known(&self) -> bool {
        KNOWN_NAMES.contains(&&*self.name.to_lowercase())
    }

    fn is_telling(&self) -> bool {
        TELLING_WORDS.iter().any(|word| self.name.to_lowercase().contains(word))
    }
}

/// The last array with a known name, or else the only array, or else the only one with a telling name.
pub(super) fn choose<T>(mut arrays: Vec<CellArray<T>>) -> Option<T> {
    let telling = Vec::from_iter((0..arrays.len()).filter(|&index| arrays[index].is_telling()));
    let index = match (arrays.iter().rposition(CellArray::is_known), &telling[..]) {
        (Some(index), _) | (None, &[index]) => index,
        _ if arrays.len() <= 1 => return arrays.pop().map(|array| array.data),
        _ => {
            let names = Vec::from_iter(arrays.iter().map(|array| format!("`{}`", array.name))).join(", ");
            tracing::warn!(
                "the mesh is taken as one region, as any of the cell arrays {names} might hold its tags; name \
                 the right one `material`"
            );
            return None;
        }
    };
    Some(arrays.swap_remove(index).data)
}
