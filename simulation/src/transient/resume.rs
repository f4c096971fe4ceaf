//! Whether a stored series means what the present case and mesh mean.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::{Path, PathBuf};

use halogrid::io::{ResultFile, Step, StoredMesh};
use halogrid::{Comm, Error, Mesh, Point, Result, ensure_input, mix};

use crate::Simulation;
use crate::case::{Named, REST, Settings, Source};
use crate::tables::sides_of;

/// The dataset with the [digests](Mesh::digests) of a series' mesh.
const DIGESTS: &str = "case/mesh_digests";

/// Refuses a mesh whose cells, groups or names are not those of the series at `path`. Collective.
pub(super) fn ensure_same_mesh(path: &Path, mesh: &Mesh, digests: &[i64]) -> Result<()> {
    let stored: Option<Vec<i64>> = mesh.comm().broadcast(|| {
        let result = ResultFile::open(path)?;
        result.has(DIGESTS).then(|| result.read(DIGESTS)).transpose()
    })?;
    let changed = match stored {
        Some(stored) => (0..digests.len()).find(|&k| stored.get(k) != Some(&digests[k])).map(|k| Mesh::DIGESTED[k]),
        None => (!has_same_materials(path, mesh)?).then_some("cells or regions"),
    };
    let Some(changed) = changed else { return Ok(()) };
    Err(Error::Input(format!(
        "{} was computed on another mesh, as the {changed} differ; give the same mesh file as then, or leave out \
         --resume",
        path.display()
    )))
}

/// The dataset with its [`DataDigest`].
const DATA_DIGEST: &str = "case/data_digest";
/// A step of another series counts as reached if it is this share of the time before it.
const TIME_SLACK: f64 = 1e-9;

/// A hash of the numbers that a run has taken from its tables and data, whatever their order in the case. Of another
/// series it has only the steps that have been needed, so that series may grow.
pub(super) struct DataDigest {
    sum: u64,
    later: Vec<Unread>,
}

/// The steps of a result among the data that have not been needed yet.
struct Unread {
    name: String,
    path: PathBuf,
    /// Each with the time after which it is needed.
    steps: VecDeque<(f64, Step)>,
}

impl DataDigest {
    /// Collective.
    pub(super) fn new(simulation: &Simulation, mesh: &Mesh) -> Result<Self> {
        let mut digest = Self { sum: 0, later: Vec::new() };
        for (name, table) in &simulation.tables.lookups {
            digest.sum = digest.sum.wrapping_add(named(name, hashed(0, table.points().flatten())));
        }
        for Named { name, value: source, .. } in &simulation.tables.data {
            digest.sum = digest.sum.wrapping_add(named(name, source.digest(mesh, &simulation.case.supplied)?));
            if let Source::Result { path, .. } = source {
                let steps = mesh.comm().broadcast(|| ResultFile::open(path)?.steps())?;
                let earlier = [f64::NEG_INFINITY].into_iter().chain(steps.iter().map(|step| step.time));
                let steps = earlier.zip(steps.iter().cloned()).collect();
                digest.later.push(Unread { name: name.clone(), path: path.clone(), steps });
            }
        }
        Ok(digest)
    }

    /// That of a run up to `time`, which must not fall from call to call. Collective.
    pub(super) fn until(&mut self, time: f64, comm: &Comm) -> Result<i64> {
        for Unread { name, path, steps } in &mut self.later {
            let needed = steps.partition_point(|&(after, _)| after < time * (1.0 - TIME_SLACK));
            for (_, step) in steps.drain(..needed) {
                self.sum = self.sum.wrapping_add(named(name, comm.broadcast(|| digest_of_step(path, &step))?));
            }
        }
        Ok(self.sum.cast_signed())
    }
}

/// That of its time, its points and its fields.
fn digest_of_step(path: &Path, step: &Step) -> Result<u64> {
    let file = ResultFile::open(path)?.step(step)?;
    let mut datasets = Vec::from_iter(file.find("mesh", "points"));
    for field in file.fields()? {
        datasets.extend(file.find("point_fields", &field).or_else(|| file.find("cell_fields", &field)));
    }
    datasets.iter().try_fold(step.time.to_bits(), |key, dataset| Ok(hashed(key, file.read(dataset)?)))
}

fn hashed(key: u64, numbers: impl IntoIterator<Item = f64>) -> u64 {
    numbers.into_iter().fold(key, |key, number| mix(key, number.to_bits()))
}

fn named(name: &str, key: u64) -> u64 {
    name.bytes().fold(key, |key, byte| mix(key, byte.into()))
}

/// Refuses tables or data whose files now hold other numbers than they did for the series at `path`. Collective.
pub(super) fn ensure_same_data(path: &Path, mesh: &Mesh, digest: i64) -> Result<()> {
    mesh.comm().broadcast(|| {
        let result = ResultFile::open(path)?;
        ensure_input!(
            !result.has(DATA_DIGEST) || result.read::<i64>(DATA_DIGEST)? == [digest],
            "{} was computed with other numbers in [tables] or [data]; give the same files as then, or leave out --resume",
            path.display()
        );
        Ok(())
    })
}

/// For a series of release 0.1.0, which has no digests: whether each tag has the same names, and its cells the
/// same sum of corners.
fn has_same_materials(path: &Path, mesh: &Mesh) -> Result<bool> {
    let mut owned = Corners::default();
    for cell in 0..mesh.cells().layout().owned_len() {
        owned.add(mesh.material(cell), mesh.cell_points(cell).iter().copied());
    }
    let parts = mesh.comm().all_gather(Vec::from_iter(owned.sums))?;
    mesh.comm().broadcast(|| {
        let result = ResultFile::open(path)?;
        let (stored, mut then, mut now) = (StoredMesh::read(&result)?, Corners::default(), Corners::default());
        for (cell, shape) in stored.shapes().iter().enumerate() {
            then.add(stored.material(cell), stored.points_of(cell).take(shape.vertices().len()));
        }
        for (tag, sum) in parts {
            now.add(tag, [sum]);
        }
        let stored_names =
            result.texts("mesh/material_names")?.into_iter().zip(result.read::<i32>("mesh/material_tags")?);
        let names = mesh.region_names().map(|(name, tag)| (name.replace('\0', " "), tag));
        Ok(names.eq(stored_names) && then.is_near(&now))
    })
}

#[derive(Default)]
struct Corners {
    sums: BTreeMap<i32, Point>,
    /// The sum of the magnitudes of all coordinates.
    size: f64,
}

impl Corners {
    fn add(&mut self, tag: i32, points: impl IntoIterator<Item = Point>) {
        let sum = self.sums.entry(tag).or_default();
        for point in points {
            for axis in 0..3 {
                sum[axis] += point[axis];
                self.size += point[axis].abs();
            }
        }
    }

    fn is_near(&self, other: &Self) -> bool {
        let is_near = |(a, b): (&Point, &Point)| (0..3).all(|axis| (a[axis] - b[axis]).abs() <= 1e-10 * self.size);
        self.sums.keys().eq(other.sums.keys()) && self.sums.values().zip(other.sums.values()).all(is_near)
    }
}

/// Where parts overlap or boundary values meet, the later table counts. Refuses an order of the tables in which
/// another counts than did in the series at `path`. Collective.
pub(super) fn ensure_same_precedence(path: &Path, simulation: &Simulation, mesh: &Mesh) -> Result<()> {
    let [materials, boundaries]: [Vec<String>; 2] = mesh.comm().broadcast(|| {
        let settings = Settings::of(&ResultFile::open(path)?)?;
        Ok(["materials", "boundaries"].map(|table| settings.keys(table).into_iter().map(String::from).collect()))
    })?;

    let (tables, effects) = (simulation.tables.material_tables(), simulation.tables.effects());
    let regions = tables.iter().zip(&simulation.regions);
    let regions = Vec::from_iter(regions.filter_map(|(table, region)| Some((&*table.name, region.as_ref()?))));
    let of_materials = changed_precedence(&materials, &regions, |&region| {
        let inside = mesh.cells_of(region.clone())?;
        Ok((0..inside.len()).filter(|&cell| inside[cell]).collect())
    })?;

    let values = effects.iter().zip(&simulation.boundaries).filter(|(table, _)| table.name != REST);
    let values = values.filter(|(table, _)| !table.value.fixed.is_empty());
    let values = Vec::from_iter(values.map(|(table, boundary)| (&*table.name, (boundary, &table.value.fixed))));
    let components = effects.iter().flat_map(|table| &table.value.fixed).max().map_or(0, |last| last + 1);
    let of_boundaries = changed_precedence(&boundaries, &values, |&(boundary, fixed)| {
        let mut unknowns = Vec::new();
        for (cell, facet, _) in sides_of(mesh, boundary)? {
            let corners = mesh.shape(cell as usize).entities(mesh.dimension() - 1)[usize::from(facet)];
            let of_cell = mesh.cell_entities(cell as usize, 0);
            for vertex in corners.iter().map(|&corner| of_cell[usize::from(corner)] as usize) {
                unknowns.extend(fixed.iter().map(|component| vertex * components + component));
            }
        }
        Ok(unknowns)
    })?;

    let found = mesh.comm().all_reduce(of_materials.or(of_boundaries), Option::or)?;
    let Some([then, now]) = found else { return Ok(()) };
    Err(Error::Input(format!(
        "{} is the result of another case: where `{then}` and `{now}` meet, `{then}` counted, and now `{now}` does; \
         give the tables in the same order as then, or leave out --resume",
        path.display()
    )))
}

/// For some item that `tables` cover: the table that came last in the `earlier` order and the one that is last now,
/// if those differ.
fn changed_precedence<T>(
    earlier: &[String],
    tables: &[(&str, T)],
    items: impl Fn(&T) -> Result<Vec<usize>>,
) -> Result<Option<[String; 2]>> {
    let place_of: HashMap<&str, usize> = earlier.iter().map(String::as_str).zip(0..).collect();
    let places = Vec::from_iter(tables.iter().map(|(name, _)| place_of.get(name).copied().unwrap_or(0)));
    if places.is_sorted() {
        return Ok(None);
    }
    // For each item, the earlier places of the table that counted and of the one that counts.
    let mut counting: Vec<[usize; 2]> = Vec::new();
    for ((_, table), place) in tables.iter().zip(places) {
        for item in items(table)? {
            counting.resize(counting.len().max(item + 1), [0; 2]);
            counting[item] = [counting[item][0].max(place), place];
        }
    }
    Ok(counting.into_iter().find(|[then, now]| then != now).map(|pair| pair.map(|place| earlier[place].clone())))
}
