//! A result at one time.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use halogrid::{Error, Point, Result};
use halogrid_comm::ensure_input;
use halogrid_discretization::StoredMesh;
use halogrid_mesh::{ResultFile, Step};

use super::field::Field;
use super::grid::Grid;
use super::locate::Bounds;
use super::options::Coordinates;
use super::sheet::{DIGITS, shown};
use super::{AXES, unknown};

/// How closely a given time must match a saved one, as a share of it.
const TIME_SLACK: f64 = 1e-6;

pub(super) struct Snapshot<'a> {
    /// What the user named, which may be the index of a series.
    pub(super) result: &'a ResultFile,
    /// The file with the fields.
    pub(super) file: ResultFile,
    /// `None` if it is steady.
    pub(super) time: Option<f64>,
    pub(super) domain: Domain,
    pub(super) bounds: Bounds,
}

pub(super) enum Domain {
    Mesh(StoredMesh),
    Grid(Grid),
}

impl<'a> Snapshot<'a> {
    /// The step that was saved at `time`, or else the last.
    pub(super) fn at(result: &'a ResultFile, time: Option<f64>) -> Result<Self> {
        let step = saved_step(result, time)?;
        let file = result.step(&step)?;
        let (domain, bounds) = match file.spacing() {
            Some(spacing) => Grid::read(&file, spacing).map(|grid| (Domain::Grid(grid), grid.bounds()))?,
            None => {
                let mesh = StoredMesh::read(&file)?;
                let bounds = Bounds::around((0..mesh.shapes().len()).flat_map(|cell| mesh.points_of(cell)));
                (Domain::Mesh(mesh), bounds)
            }
        };
        Ok(Self { result, time: file.has("step").then_some(step.time), file, domain, bounds })
    }

    /// The fields or components with these names, or all fields if there are no names.
    pub(super) fn fields(&self, names: &[String]) -> Result<Vec<Field<'_>>> {
        let known = self.file.fields()?;
        let field = |name: &String| {
            if known.contains(name) {
                return Field::read(self, name, None);
            }
            let component = name.rsplit_once('.').and_then(|(whole, axis)| {
                Some((known.iter().find(|name| *name == whole)?, AXES.iter().position(|name| *name == axis)?))
            });
            let (whole, axis) = component.ok_or_else(|| unknown(self.result, "field", name, &known))?;
            Field::read(self, whole, Some(axis))
        };
        let names = if names.is_empty() { &known } else { names };
        names.iter().enumerate().filter(|&(k, name)| !names[..k].contains(name)).map(|(_, name)| field(name)).collect()
    }

    /// The names and the tags of the materials that have a name.
    pub(super) fn materials(&self) -> Result<Vec<(String, i32)>> {
        let Domain::Mesh(_) = self.domain else { return Ok(Vec::new()) };
        Ok(self.file.texts("mesh/material_names")?.into_iter().zip(self.file.read("mesh/material_tags")?).collect())
    }

    /// The materials that have cells, by their lowest tags. Each has its name, or else its tag, and the
    /// [parts](StoredMesh::part) that make it up. Where materials overlap, they share parts.
    pub(super) fn material_parts(&self) -> Result<Vec<(String, BTreeSet<i32>)>> {
        let Domain::Mesh(mesh) = &self.domain else { return Ok(Vec::new()) };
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

    /// A coordinate may be left out where the domain has no extent.
    pub(super) fn point(&self, Coordinates(given): &Coordinates) -> Result<Point> {
        let (mut point, missing) = (self.bounds.low, (given.len()..3).rfind(|&axis| self.bounds.side(axis) > 0.0));
        ensure_input!(
            missing.is_none(),
            "the point {given:?} lacks a coordinate; give {}",
            AXES[..=missing.unwrap_or(2)].join(",")
        );
        point[..given.len()].copy_from_slice(given);
        Ok(point)
    }

    /// The error for what misses the domain.
    pub(super) fn outside(&self, what: impl fmt::Display) -> Error {
        let domain = match self.domain {
            Domain::Mesh(_) => "mesh",
            Domain::Grid(_) => "grid, whose walls are not stored",
        };
        Error::Input(format!("{what} lies outside the {domain}; {self} spans {}", self.bounds))
    }
}

impl fmt::Display for Snapshot<'_> {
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
