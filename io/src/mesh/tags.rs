//! Which cell array of a VTK or XDMF file holds the tags. The formats have no name for it.

use super::DataArray;

/// The names under which MFEM, meshio, Gmsh and OpenGeoSys store the tags of cells.
const KNOWN_NAMES: [&str; 7] =
    ["material", "attribute", "gmsh:physical", "cellentityids", "materialids", "medit:ref", "nastran:ref"];

/// What VTK and meshio add for their own use starts with one of these.
const INTERNAL_PREFIXES: [&str; 4] = ["vtkoriginal", "vtkghost", "vtkprocess", "gmsh:geometrical"];

/// Among several arrays, that of the tags is the one whose name has one of these in it.
const TELLING_WORDS: [&str; 10] =
    ["mat", "region", "physical", "domain", "tag", "marker", "ref", "block", "zone", "group"];

/// An array with an item for each element, of any dimension.
pub(super) struct CellArray {
    pub(super) array: DataArray,
    pub(super) is_integer: bool,
}

impl CellArray {
    fn is_known(&self) -> bool {
        KNOWN_NAMES.contains(&&*self.array.name.to_lowercase())
    }

    fn is_telling(&self) -> bool {
        TELLING_WORDS.iter().any(|word| self.array.name.to_lowercase().contains(word))
    }

    fn may_hold_tags(&self) -> bool {
        let is_internal = INTERNAL_PREFIXES.iter().any(|prefix| self.array.name.to_lowercase().starts_with(prefix));
        self.array.components == 1 && (self.is_known() || self.is_integer && !is_internal)
    }
}

/// The last array with a known name, or else the only one of integers, or else the only such with a telling name.
pub(super) fn choose(arrays: &[CellArray]) -> Option<&[f64]> {
    let arrays = Vec::from_iter(arrays.iter().filter(|array| array.may_hold_tags()));
    let telling = Vec::from_iter(arrays.iter().filter(|array| array.is_telling()));
    let chosen = match (arrays.iter().rfind(|array| array.is_known()), &telling[..]) {
        (Some(array), _) | (None, &[array]) => array,
        _ if arrays.len() <= 1 => arrays.first()?,
        _ => {
            let names = Vec::from_iter(arrays.iter().map(|own| format!("`{}`", own.array.name))).join(", ");
            tracing::warn!(
                "the mesh is taken as one region, as any of the cell arrays {names} might hold its tags; name \
                 the right one `material`"
            );
            return None;
        }
    };
    Some(&chosen.array.values)
}
