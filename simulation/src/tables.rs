//! The tables of materials and boundaries, and the groups of a mesh that they name.

use std::collections::{HashMap, HashSet};

use halogrid::summary::Group;
use halogrid::{Boundary, Error, Mesh, Region, Result};

use crate::Simulation;
use crate::case::{BoundaryTable, Effect, Named, REST, joined, nearest};

/// What a case and its reports call a group.
pub(crate) fn label(group: &Group) -> String {
    group.name.clone().unwrap_or_else(|| group.tags[0].to_string())
}

/// The same for the group that a case calls by this name or tag.
pub(crate) fn label_of(name: &str, groups: &[Group]) -> String {
    let by_name = groups.iter().find(|group| group.name.as_deref() == Some(name));
    by_name
        .or_else(|| groups.iter().find(|group| name.parse().is_ok_and(|tag| group.tags == [tag])))
        .map_or(name.into(), label)
}

/// The group that each of `entries` names, or `None` for the rest. A name comes before a tag.
pub(crate) fn find<'e, T: 'e, G>(
    entries: impl IntoIterator<Item = &'e Named<T>>,
    groups: &[Group],
) -> Result<Vec<Option<G>>>
where
    G: Clone + From<i32> + for<'a> From<&'a str>,
{
    let filled = || groups.iter().filter(|group| group.count > 0);
    let tags = groups.iter().flat_map(|group| &group.tags).map(|&tag| (tag, G::from(tag)));
    let names = filled().filter_map(|group| group.name.as_deref()).map(|name| (name, G::from(name)));
    let (tags, names) = (HashMap::<_, _>::from_iter(tags), HashMap::<_, _>::from_iter(names));
    let find_one = |Named { name, place, .. }: &Named<T>| {
        if name == REST {
            return Ok(None);
        }
        let group = names.get(name.as_str()).or_else(|| tags.get(&name.parse().ok()?));
        group.cloned().map(Some).ok_or_else(|| {
            let labels = Vec::from_iter(filled().map(label));
            let advice = if labels.is_empty() && !groups.is_empty() {
                "all its groups are empty, as they are in MSH 2.2 with Gmsh's \"Save all elements\"".into()
            } else if groups.iter().any(|group| group.name.as_ref() == Some(name)) {
                "the file has a group of that name, but no element is in it, so check what it selects".into()
            } else {
                nearest(name, labels.iter().map(String::as_str))
            };
            place.error(format!("is not in the mesh; {advice}"))
        })
    };
    entries.into_iter().map(find_one).collect()
}

/// The boundary that each of `entries` names. It may be a point or a curve.
pub(crate) fn boundaries<'e, T: 'e>(
    mesh: &Mesh,
    entries: impl IntoIterator<Item = &'e Named<T>> + Clone,
    groups: &[Group],
) -> Result<Vec<Boundary>> {
    let point_or_curve = |entry: &Named<T>| {
        let spellings = [Boundary::Named(entry.name.clone())].into_iter().chain(entry.name.parse().map(Boundary::Tag));
        spellings.into_iter().find(|boundary| mesh.is_point_or_curve(boundary))
    };
    let is_part = |entry: &&Named<T>| {
        let is_boundary = || groups.iter().any(|group| group.name.as_ref() == Some(&entry.name));
        mesh.region_names().any(|(name, _)| *name == entry.name) && !is_boundary()
    };
    let is_skin = mesh.dimension() < mesh.space_dimension();
    if let Some(entry) = entries.clone().into_iter().filter(|_| is_skin).find(is_part) {
        return Err(entry.place.error(
            "is a part, as the mesh has only surfaces or lines; in Gmsh, put the inside in a physical group too",
        ));
    }
    let surfaces =
        find::<_, Boundary>(entries.clone().into_iter().filter(|entry| point_or_curve(entry).is_none()), groups)?;
    let (rest, mut surfaces) =
        (Boundary::OuterExcept(surfaces.iter().flatten().cloned().collect()), surfaces.into_iter());
    let boundary = |entry| point_or_curve(entry).or_else(|| surfaces.next()?).unwrap_or_else(|| rest.clone());
    Ok(entries.into_iter().map(boundary).collect())
}

/// The same for the tables of a form, of which some are the outer faces that others leave.
pub(crate) fn of_form(mesh: &Mesh, tables: &[Named<BoundaryTable>], groups: &[Group]) -> Result<Vec<Boundary>> {
    let named = tables.iter().filter(|table| table.value.except.is_none());
    let found =
        HashMap::<_, _>::from_iter(named.clone().map(|table| &table.name).zip(boundaries(mesh, named, groups)?));
    let other = |name: &Named<()>| {
        found
            .get(&name.name)
            .cloned()
            .ok_or_else(|| name.place.error(format!("lists `{}`, which has no table", name.name)))
    };
    let boundary = |table: &Named<BoundaryTable>| {
        let Some(names) = &table.value.except else { return Ok(found[&table.name].clone()) };
        let others = names.iter().map(other).collect::<Result<Vec<_>>>()?;
        Ok(Boundary::OuterExcept(others.into_iter().filter(|other| !mesh.is_point_or_curve(other)).collect()))
    };
    tables.iter().map(boundary).collect()
}

/// As [`Mesh::boundary_sides`]. A point or a curve has none.
pub(crate) fn sides_of(mesh: &Mesh, boundary: &Boundary) -> Result<Vec<(u32, u8, bool)>> {
    if mesh.is_point_or_curve(boundary) { Ok(Vec::new()) } else { mesh.boundary_sides(boundary) }
}

/// For each boundary, whether it has outer faces, and whether it has inner ones.
pub(crate) fn kinds_of_faces<'a>(
    mesh: &Mesh,
    boundaries: impl IntoIterator<Item = &'a Boundary>,
) -> Result<Vec<[bool; 2]>> {
    let mut flags = Vec::new();
    for boundary in boundaries {
        let sides = sides_of(mesh, boundary)?;
        flags.extend([true, false].map(|is_outer| sides.iter().any(|side| side.2 == is_outer)));
    }
    Ok(on_any_rank(mesh, flags)?.chunks(2).map(|pair| [pair[0], pair[1]]).collect())
}

/// Refuses cells without a material, in a mesh that has these `parts`.
pub(crate) fn check_covered(simulation: &Simulation, mesh: &Mesh, parts: &[Group], samples: &[Sample]) -> Result<()> {
    let bare = samples.iter().filter(|(_, material)| material.is_none()).map(|&(cell, _)| mesh.material(cell));
    let Some(tag) = lowest(mesh, bare)? else { return Ok(()) };
    let (part, key) = match parts.iter().find(|group| group.tags.contains(&tag)) {
        Some(group) => (format!("`{}`", label(group)), label(group)),
        None => ("in no group".into(), REST.into()),
    };
    let (case, table) = (&simulation.case.name, joined("materials", &key));
    Err(Error::Input(format!("{case}: the part {part} of the mesh has no material; add [{table}]")))
}

/// Refuses a face that is in two of the boundaries with these `names`.
pub(crate) fn check_disjoint(simulation: &Simulation, mesh: &Mesh, names: &[&str]) -> Result<()> {
    let (names, mut taken) = (HashSet::<_>::from_iter(names), HashMap::new());
    let tables = simulation.tables.boundaries.iter().zip(&simulation.boundaries);
    for (Named { name, place, .. }, boundary) in tables.filter(|(table, _)| names.contains(&&*table.name)) {
        if let Some(other) = sides_of(mesh, boundary)?.into_iter().find_map(|side| taken.insert(side, name)) {
            return Err(place
                .error(format!("shares faces with `{other}`; in this kind of physics give each face one condition")));
        }
    }
    Ok(())
}

/// What `map` makes of the index of the last of `regions` in which each local cell lies.
pub(crate) fn map_materials<T: Send>(
    mesh: &Mesh,
    regions: &[Option<Region>],
    map: impl Fn(Option<u32>) -> T + Sync,
) -> Result<Vec<T>> {
    mesh.map_last_regions(regions.iter().flatten(), |_, last| map(material(regions, last)))
}

/// A local cell, and that index.
type Sample = (usize, Option<u32>);

/// One for each set of tags.
pub(crate) fn samples(mesh: &Mesh, regions: &[Option<Region>]) -> Result<Vec<Sample>> {
    let last = mesh.last_regions_by_label(regions.iter().flatten())?;
    let mut cells = vec![usize::MAX; last.len()];
    mesh.labels().iter().enumerate().for_each(|(cell, &label)| cells[label as usize] = cell);
    let found = cells.into_iter().zip(last).filter(|&(cell, _)| cell != usize::MAX);
    Ok(found.map(|(cell, last)| (cell, material(regions, last))).collect())
}

/// The index among `regions` from that among those with a name. Only the first may be the whole mesh.
#[inline]
fn material(regions: &[Option<Region>], named: Option<u32>) -> Option<u32> {
    if let [None, ..] = regions { Some(named.map_or(0, |index| index + 1)) } else { named }
}

/// Refuses a material that gives something, and whose cells all belong to later ones.
pub(crate) fn check_materials(
    mesh: &Mesh,
    regions: &[Option<Region>],
    tables: &[Named<bool>],
    samples: &[Sample],
) -> Result<()> {
    let mut is_used = vec![false; regions.len()];
    samples.iter().filter_map(|&(_, material)| material).for_each(|index| is_used[index as usize] = true);
    for ((region, table), is_used) in regions.iter().zip(tables).zip(on_any_rank(mesh, is_used)?) {
        let Some(region) = region.as_ref().filter(|_| table.value && !is_used) else { continue };
        let is_inside = mesh.cells_of(region.clone())?;
        let later = samples.iter().filter_map(|&(cell, material)| material.filter(|_| is_inside[cell]));
        if let Some(later) = lowest(mesh, later.map(|index| index as i32))? {
            return Err(table.place.error(format!(
                "has no effect, as later materials such as `{}` cover all its cells; move it below them, or remove it",
                tables[later as usize].name
            )));
        }
    }
    Ok(())
}

/// Refuses a boundary that counts on none of its faces. The last value of a component counts, and leaves no effect to
/// the terms in that component's equation.
pub(crate) fn check_boundaries(mesh: &Mesh, boundaries: &[Boundary], tables: &[Named<Effect>]) -> Result<()> {
    let sides = boundaries.iter().map(|boundary| sides_of(mesh, boundary)).collect::<Result<Vec<_>>>()?;
    let mut last_value = HashMap::new();
    for (index, table) in tables.iter().enumerate() {
        for &component in &table.value.fixed {
            last_value.extend(sides[index].iter().map(|&side| ((side, component), index)));
        }
    }
    // For each face of a table and each component that it acts on, the other table whose value counts there, if any.
    let overriding = |index: usize| {
        let (Effect { fixed, loaded }, last_value) = (&tables[index].value, &last_value);
        sides[index].iter().flat_map(move |&side| {
            let last = move |&component: &usize| last_value.get(&(side, component)).copied();
            fixed.iter().chain(loaded).map(last).map(move |last| last.filter(|&last| last != index))
        })
    };
    let counts = |index| overriding(index).any(|other| other.is_none());
    let is_used = on_any_rank(mesh, (0..tables.len()).map(counts).collect())?;
    for index in (0..tables.len()).filter(|&index| !is_used[index]) {
        if let Some(other) = lowest(mesh, overriding(index).flatten().map(|other| other as i32))? {
            let (table, other) = (&tables[index], &tables[other as usize].name);
            let cure = if table.value.fixed.is_empty() { "give those other faces" } else { "move it below them" };
            return Err(table.place.error(format!(
                "has no effect, as the values of other boundaries such as `{other}` cover all its faces; {cure}, or \
                 remove it"
            )));
        }
    }
    Ok(())
}

/// The lowest of the numbers of all ranks.
fn lowest(mesh: &Mesh, numbers: impl Iterator<Item = i32>) -> Result<Option<i32>> {
    mesh.comm().all_reduce(numbers.min(), |a, b| a.into_iter().chain(b).min())
}

/// Whether each flag is set on any rank.
pub(crate) fn on_any_rank(mesh: &Mesh, flags: Vec<bool>) -> Result<Vec<bool>> {
    mesh.comm().all_reduce(flags, |a, b| a.into_iter().zip(b).map(|(a, b)| a || b).collect())
}
