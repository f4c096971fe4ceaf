//! A result at one time.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use halogrid_mesh::BoundingBox;

use super::field::SavedField;
use super::grid::SavedGrid;
use super::sheet::{DIGITS, shown};
use super::{AXES, unknown};
use crate::io::{ResultFile, Step, StoredMesh};
use crate::{Error, Formula, Point, Result, ensure_input};

/// How closely a given time must match a saved one, as a share of it.
const TIME_SLACK: f64 = 1e-6;

/// The conductivity tensor in each table of materials of a result, by the table's name.
pub type Conductivities = Vec<(String, [[Formula; 3]; 3])>;

/// A steady result, or one saved step of a series. Displayed, it is the result's path.
pub struct Snapshot {
    /// What the user named, which may be the index of a series.
    pub(super) result: ResultFile,
    /// The file with the fields.
    pub(super) file: ResultFile,
    /// `None` if it is steady.
    pub(super) time: Option<f64>,
    pub(super) geometry: Geometry,
    pub(super) bounds: BoundingBox,
    pub(super) conductivities: Conductivities,
    pub(super) is_axisymmetric: bool,
}

pub(super) enum Geometry {
    Mesh(StoredMesh),
    SavedGrid(SavedGrid),
}

impl Snapshot {
    /// Opens the step that was saved at `time`, or else the last. A steady result takes no time.
    pub fn open(path: impl AsRef<Path>, time: Option<f64>) -> Result<Self> {
        let result = ResultFile::open(path)?;
        let step = saved_step(&result, time)?;
        let file = result.step(&step)?;
        let (geometry, bounds) = match file.spacing() {
            Some(spacing) => SavedGrid::read(&file, spacing).map(|grid| (Geometry::SavedGrid(grid), grid.bounds()))?,
            None => {
                let mesh = StoredMesh::read(&file)?;
                let bounds = BoundingBox::around(mesh.points());
                (Geometry::Mesh(mesh), bounds)
            }
        };
        Ok(Self {
            result,
            time: file.has("step").then_some(step.time),
            file,
            geometry,
            bounds,
            conductivities: Vec::new(),
            is_axisymmetric: false,
        })
    }

    /// The result of a case file stores `flux` at the centres of its pieces only. With the case's conductivities, it
    /// is −k ∇`temperature` at any point.
    pub fn with_conductivities(self, conductivities: Conductivities) -> Self {
        Self { conductivities, ..self }
    }

    /// Tells whether its mesh is the section of a body of revolution, with x the radius. Integrals are then those of
    /// the whole ring, and the derivatives in expressions have their hoop terms.
    pub fn with_axisymmetry(self, is_axisymmetric: bool) -> Self {
        Self { is_axisymmetric, ..self }
    }

    /// Its time, or `None` if it is steady.
    pub fn time(&self) -> Option<f64> {
        self.time
    }

    /// The file that holds its fields.
    pub fn file(&self) -> &ResultFile {
        &self.file
    }

    /// The dimension of the space in which it lies.
    pub(super) fn dimension(&self) -> usize {
        let has_extent =
            |axis: &usize| self.bounds.side(*axis) > 0.0 || matches!(self.geometry, Geometry::SavedGrid(_));
        (0..3).rfind(has_extent).map_or(1, |axis| axis + 1)
    }

    /// The dataset that viewers show of a field, and whether it has the values at the points.
    pub(super) fn dataset(&self, name: &str) -> Result<(String, bool)> {
        let at_points = self.file.find("point_fields", name).map(|path| (path, true));
        let dataset = at_points.or_else(|| Some((self.file.find("cell_fields", name)?, false)));
        dataset.ok_or_else(|| self.file.damaged(name, "it is missing"))
    }

    /// The field or the component with this name, or else the expression.
    pub(super) fn field(&self, name: &str) -> Result<SavedField<'_>> {
        let known = self.file.fields()?;
        let is_known = |name: &str| known.iter().any(|own| own == name);
        let is_word = |text: &str| text.chars().all(|c| c.is_alphanumeric() || c == '_');
        if is_known(name) {
            return SavedField::read(self, name, None);
        }
        if let Some((whole, component)) = name.rsplit_once('.').filter(|split| is_known(split.0) && is_word(split.1)) {
            return SavedField::read(self, whole, Some(component));
        }
        if is_word(name) && !name.starts_with(char::is_numeric) && !AXES.contains(&name) && name != "t" {
            return Err(unknown(&self.result, "field", name, &known));
        }
        match name.strip_prefix('|').and_then(|rest| rest.strip_suffix('|')) {
            Some(whole) => SavedField::compute(self, &format!("norm({whole})")),
            None => SavedField::compute(self, name),
        }
    }

    /// Those with these names, once each, or all fields if there are no names.
    pub(super) fn fields(&self, names: &[&str]) -> Result<Vec<SavedField<'_>>> {
        if names.is_empty() {
            return self.file.fields()?.iter().map(|name| self.field(name)).collect();
        }
        let distinct = names.iter().enumerate().filter(|&(k, name)| !names[..k].contains(name));
        distinct.map(|(_, name)| self.field(name)).collect()
    }

    /// The names and the tags of the materials that have a name.
    pub(super) fn materials(&self) -> Result<Vec<(String, i32)>> {
        let Geometry::Mesh(_) = self.geometry else { return Ok(Vec::new()) };
        Ok(self.file.texts("mesh/material_names")?.into_iter().zip(self.file.read("mesh/material_tags")?).collect())
    }

    /// The materials that have cells, by their lowest tags. Each has its name, or else its tag, and the
    /// [parts](StoredMesh::part) that make it up. Where materials overlap, they share parts.
    pub(super) fn material_parts(&self) -> Result<Vec<(String, BTreeSet<i32>)>> {
        let Geometry::Mesh(mesh) = &self.geometry else { return Ok(Vec::new()) };
        let parts = BTreeSet::from_iter((0..mesh.shapes().len()).map(|cell| mesh.part(cell)));
        let mut by_tag = BTreeMap::<i32, BTreeSet<i32>>::new();
        if self.file.has("mesh/set") {
            let mut untagged = parts.clone();
            for (set, tag) in self.file.read("mesh/set_numbers")?.into_iter().zip(self.file.read("mesh/set_tags")?) {
                if parts.contains(&set) {
                    by_tag.entry(tag).or_default().insert(set);
                    untagged.remove(&set);
                }
            }
            untagged.into_iter().for_each(|set| _ = by_tag.entry(0).or_default().insert(set));
        } else {
            by_tag.extend(parts.into_iter().map(|tag| (tag, [tag].into())));
        }

        let named = self.materials()?;
        let mut materials = Vec::new();
        for tags in named.chunk_by(|a, b| a.0 == b.0) {
            let parts = BTreeSet::from_iter(tags.iter().filter_map(|(_, tag)| by_tag.get(tag)).flatten().copied());
            if !parts.is_empty() {
                materials.push((tags[0].1, tags[0].0.clone(), parts));
            }
        }
        for (_, tag) in &named {
            by_tag.remove(tag);
        }
        materials.extend(by_tag.into_iter().map(|(tag, parts)| (tag, tag.to_string(), parts)));
        materials.sort();
        Ok(materials.into_iter().map(|(_, name, parts)| (name, parts)).collect())
    }

    /// The point with these first coordinates. Those along which the domain has no extent may be left out.
    pub fn point(&self, given: &[f64]) -> Result<Point> {
        let (mut point, missing) = (self.bounds.low, (given.len()..3).rfind(|&axis| self.bounds.side(axis) > 0.0));
        ensure_input!(
            missing.is_none(),
            "the point {given:?} lacks a coordinate; give {}",
            AXES[..=missing.unwrap_or(2)].join(",")
        );
        point.iter_mut().zip(given).for_each(|(x, given)| *x = *given);
        Ok(point)
    }

    /// The range of each coordinate, in words.
    pub(super) fn extent(&self) -> String {
        let side = |axis: usize| match [self.bounds.low[axis], self.bounds.high[axis]].map(|end| shown(end, DIGITS)) {
            [low, high] if low == high => format!("{} = {low}", AXES[axis]),
            [low, high] => format!("{} = {low} to {high}", AXES[axis]),
        };
        [0, 1, 2].map(side).join(", ")
    }

    /// The error for what misses the domain.
    pub(super) fn outside(&self, what: impl fmt::Display) -> Error {
        let domain = match self.geometry {
            Geometry::Mesh(_) => "mesh",
            Geometry::SavedGrid(_) => "grid, whose walls are not stored",
        };
        Error::Input(format!("{what} lies outside the {domain}; {self} spans {}", self.extent()))
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.result.path().display().fmt(f)
    }
}

fn saved_step(result: &ResultFile, time: Option<f64>) -> Result<Step> {
    let (mut steps, name) = (result.steps()?, result.path().display());
    let Some(time) = time else { return steps.pop().ok_or_else(|| result.damaged("steps", "there are none")) };
    ensure_input!(result.has("step"), "{name} is steady, and has no time {time}; leave the time out");
    steps.sort_by(|a, b| (a.time - time).abs().total_cmp(&(b.time - time).abs()));
    if let Some(step) = steps.first().filter(|step| (step.time - time).abs() <= TIME_SLACK * time.abs()) {
        return Ok(step.clone());
    }
    let nearest = Vec::from_iter(steps.iter().take(2).map(|step| shown(step.time, DIGITS))).join(" or ");
    Err(Error::Input(format!("{name} has no saved step at the time {time}; take one that it has, such as {nearest}")))
}
