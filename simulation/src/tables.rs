//! The tables of materials and boundaries, tied to the groups of a mesh that they name.

use std::collections::HashMap;

use halogrid::summary::Group;
use halogrid::{Boundary, Error, Mesh, Region, Result, Surface};

use crate::Case;
use crate::case::{Condition, Material, Named, Physics, REST, joined, nearest};

/// What a case and its reports call a group.
pub(crate) fn label(group: &Group) -> String {
    group.name.clone().unwrap_or_else(|| group.tags[0].to_string())
}

/// The group that each of `entries` names, or `None` for the rest. A name comes before a tag.
pub(crate) fn find<'e, T: 'e, G>(
    entries: impl IntoIterator<Item = &'e Named<T>>,
    groups: &[Group],
) -> Result<Vec<Option<G>>>
where
    G: Clone + From<i32> + for<'a> From<&'a str>,
{
    let tags = groups.iter().flat_map(|group| &group.tags).map(|&tag| (tag, G::from(tag)));
    let names = groups.iter().filter_map(|group| group.name.as_deref()).map(|name| (name, G::from(name)));
    let (tags, names) = (HashMap::<_, _>::from_iter(tags), HashMap::<_, _>::from_iter(names));
    let find_one = |Named { name, place, .. }: &Named<T>| {
        if name == REST {
            return Ok(None);
        }
        let group = names.get(name.as_str()).or_else(|| tags.get(&name.parse().ok()?));
        group.cloned().map(Some).ok_or_else(|| {
            let labels = Vec::from_iter(groups.iter().map(label));
            place.error(format!("is not in the mesh; {}", nearest(name, labels.iter().map(String::as_str))))
        })
    };
    entries.into_iter().map(find_one).collect()
}

/// Each material with its region, the rest first. Every cell must get one, and each must get a cell.
pub(crate) fn materials<'a>(
    case: &'a Case,
    mesh: &Mesh,
    groups: &[Group],
) -> Result<Vec<(Option<Region>, &'a Material)>> {
    let mut entries = Vec::from_iter(find::<_, Region>(&case.materials, groups)?.into_iter().zip(&case.materials));
    entries.sort_by_key(|(region, _)| region.is_some());
    let named = Vec::from_iter(entries.iter().filter_map(|(region, entry)| Some((region.as_ref()?, *entry))));
    let last = mesh.last_regions(named.iter().map(|&(region, _)| region))?;

    let has_rest = named.len() < entries.len();
    let bare = (0..last.len()).filter(|&cell| last[cell].is_none() && !has_rest).map(|cell| mesh.material(cell));
    if let Some(tag) = lowest(mesh, bare)? {
        let group = groups.iter().find(|group| group.tags.contains(&tag));
        let (part, key) = group.map_or(("in no group".into(), REST.into()), |g| (format!("`{}`", label(g)), label(g)));
        let table = joined("materials", &key);
        return Err(Error::Input(format!("{}: the part {part} of the mesh has no material; add [{table}]", case.name)));
    }

    let mut is_used = vec![false; named.len()];
    last.iter().flatten().for_each(|&index| is_used[index as usize] = true);
    for (&(region, entry), _) in named.iter().zip(on_any_rank(mesh, is_used)?).filter(|(_, is_used)| !is_used) {
        let cells = mesh.cells_of(region.clone())?.into_iter().zip(&last);
        let later = cells.filter_map(|(is_inside, last)| last.filter(|_| is_inside));
        if let Some(later) = lowest(mesh, later.map(|index| index as i32))? {
            return Err(entry.place.error(format!(
                "has no effect, as later materials such as `{}` cover all its cells; move it below them, or remove it",
                named[later as usize].1.name
            )));
        }
    }

    let mut materials = Vec::from_iter(entries.into_iter().map(|(region, entry)| (region, &entry.value)));
    if let [(region, _)] = &mut materials[..] {
        *region = None;
    }
    Ok(materials)
}

/// Each of `entries` with its boundary, the rest first.
pub(crate) fn with_boundaries<'a, T>(
    entries: &'a [Named<T>],
    groups: &[Group],
) -> Result<Vec<(Boundary, &'a Named<T>)>> {
    let found = find::<_, Boundary>(entries, groups)?;
    let others = || Boundary::OuterExcept(found.iter().flatten().cloned().collect());
    let mut all = Vec::from_iter(found.iter().map(|boundary| boundary.clone().unwrap_or_else(others)).zip(entries));
    all.sort_by_key(|(_, entry)| entry.name != REST);
    Ok(all)
}

/// The same for the conditions of a built-in kind, which are checked.
pub(crate) fn conditions<'a>(case: &'a Case, mesh: &Mesh, groups: &[Group]) -> Result<Vec<(Boundary, &'a Condition)>> {
    let all = with_boundaries(&case.conditions, groups)?;
    let named = || all.iter().filter(|(_, entry)| entry.name != REST);
    named().try_for_each(|(boundary, entry)| check_inside(case.physics, mesh, boundary, entry))?;
    let given = Vec::from_iter(named().filter(|(_, entry)| entry.value.quantities().next().is_some()).cloned());
    if case.physics == Physics::Darcy {
        check_disjoint(mesh, &given)?;
    } else {
        check_not_overridden(mesh, &given)?;
    }
    Ok(all.into_iter().map(|(boundary, entry)| (boundary, &entry.value)).collect())
}

/// Refuses a condition that this kind of physics cannot impose on faces inside the mesh, if it has such.
fn check_inside(kind: Physics, mesh: &Mesh, boundary: &Boundary, entry: &Named<Condition>) -> Result<()> {
    let condition = &entry.value;
    let has_flux = condition.flux.as_ref().is_some_and(|flux| !flux.is_zero());
    let fits_inside = match kind {
        Physics::Heat => true,
        Physics::Darcy => !has_flux && condition.value.is_none() && condition.convection.is_none(),
        _ => condition.flux.is_none(),
    };
    let surface = Surface::outward(mesh, boundary)?;
    if !fits_inside && surface.has_interior_faces(mesh)? {
        let only = if kind == Physics::Darcy { "`flux = 0`" } else { "a `value`" };
        return Err(entry
            .place
            .error(format!("has faces inside the mesh, where this kind of physics takes only {only}")));
    }
    Ok(())
}

fn check_disjoint(mesh: &Mesh, conditions: &[(Boundary, &Named<Condition>)]) -> Result<()> {
    let mut taken = HashMap::new();
    for (boundary, Named { name, place, .. }) in conditions {
        let mut sides = mesh.boundary_sides(boundary)?.into_iter();
        if let Some(other) = sides.find_map(|side| taken.insert(side, name)) {
            return Err(place.error(format!("shares faces with `{other}`; in Darcy flow give each face one condition")));
        }
    }
    Ok(())
}

/// On each face the last value counts, and a value leaves no effect to a flux or to convection.
fn check_not_overridden(mesh: &Mesh, conditions: &[(Boundary, &Named<Condition>)]) -> Result<()> {
    let sides = conditions.iter().map(|(boundary, _)| mesh.boundary_sides(boundary)).collect::<Result<Vec<_>>>()?;
    let mut last_value = HashMap::new();
    for (index, _) in conditions.iter().enumerate().filter(|(_, (_, entry))| entry.value.value.is_some()) {
        last_value.extend(sides[index].iter().map(|side| (side, index)));
    }
    let counts_somewhere =
        |index: usize| sides[index].iter().any(|side| last_value.get(side).is_none_or(|&last| last == index));
    let is_used = on_any_rank(mesh, (0..conditions.len()).map(counts_somewhere).collect())?;
    for index in (0..conditions.len()).filter(|&index| !is_used[index]) {
        if let Some(other) = lowest(mesh, sides[index].iter().map(|side| last_value[side] as i32))? {
            let (entry, other) = (conditions[index].1, &conditions[other as usize].1.name);
            let cure = if entry.value.value.is_some() { "move it below them" } else { "give those other faces" };
            return Err(entry.place.error(format!(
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
fn on_any_rank(mesh: &Mesh, flags: Vec<bool>) -> Result<Vec<bool>> {
    mesh.comm().all_reduce(flags, |a, b| a.into_iter().zip(b).map(|(a, b)| a || b).collect())
}
