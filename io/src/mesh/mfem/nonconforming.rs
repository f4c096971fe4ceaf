//! MFEM's non-conforming meshes: trees of elements, and the two parents of each later vertex.

use halogrid_cell::{Elements, MAX_DEPTH, mean, sorted_key};
use halogrid_comm::Result;

use super::PARALLEL;
use super::nodes::NodesHeader;
use crate::mesh::{Listing, Scanner};

/// Reads `MFEM NC mesh` from its elements on. Only the leaves are kept.
pub(super) fn read(scanner: &mut Scanner, dimension: usize, is_scaled: bool) -> Result<Listing> {
    if scanner.accept("rank") && scanner.number::<i32>("a rank")? != 0 {
        return Err(scanner.error(PARALLEL));
    }
    let (mut listing, mut cells) = (Listing::default(), Elements::default());
    scanner.expect("elements")?;
    for number in 1..=scanner.count("elements")? {
        let (rank, attribute): (i32, _) = (scanner.number("a rank")?, scanner.number("an attribute")?);
        if scanner.accept("-1") {
            continue;
        }
        let shape = super::shape(scanner, dimension)?;
        match scanner.number("a type of refinement")? {
            0 if rank != 0 => return Err(scanner.error(PARALLEL)),
            0 => super::element(scanner, &mut cells, shape, attribute, number)?,
            axes => skip_children(scanner, &mut listing, axes, dimension),
        }
    }
    listing.cells = cells;
    if scanner.is_next("boundary") {
        listing.facets = super::elements(scanner, ["boundary", "bdr_attribute_sets"], dimension - 1)?;
    }
    let parents = vertex_parents(scanner, &mut listing, is_scaled)?;
    if scanner.accept("root_state") {
        (0..scanner.count("roots")?).try_for_each(|_| scanner.number::<u8>("a state").map(drop))?;
    }
    if scanner.accept("nodes") {
        return Err(scanner.error(
            "curved non-conforming meshes are not supported in this format; give the conforming mesh, and refine it here",
        ));
    }
    scanner.expect("coordinates")?;
    let count = scanner.count("vertices")?;
    let mut points: Vec<_> =
        NodesHeader::plain(scanner, dimension)?.points(scanner, count)?.into_iter().map(Some).collect();
    let all = parents.iter().fold(count as u64, |all, &[vertex, ..]| all.max(u64::from(vertex) + 1));
    points.resize(scanner.within_size(all, "vertices")?, None);
    parents.iter().for_each(|&[vertex, ..]| points[vertex as usize] = None);

    // Parents mostly come before their children, so few passes are needed.
    let mut waiting = parents;
    for _ in 0..MAX_DEPTH {
        waiting.retain(|&[vertex, a, b]| {
            let [a, b] = [a, b].map(|parent| points.get(parent as usize).copied().flatten());
            points[vertex as usize] = a.zip(b).map(|(a, b)| mean(&[a, b]));
            points[vertex as usize].is_none()
        });
    }
    super::ensure_vertices(scanner, &listing, points.len())?;
    let mut used = (0..listing.cells.len()).flat_map(|cell| listing.cells.vertices(cell));
    if let Some(vertex) = used.find(|&&vertex| points[vertex as usize].is_none()) {
        return Err(scanner.in_file(format!("vertex {vertex} has no position; check its line under `vertex_parents`")));
    }
    Ok(Listing { points: points.into_iter().map(Option::unwrap_or_default).collect(), ..listing })
}

/// Reads the two sections that `MFEM mesh v1.1` has between its boundary and its vertices.
pub(super) fn read_legacy(scanner: &mut Scanner, listing: &mut Listing, dimension: usize) -> Result<()> {
    vertex_parents(scanner, listing, false)?;
    if scanner.accept("coarse_elements") {
        for _ in 0..scanner.count("elements")? {
            let axes = scanner.number("a type of refinement")?;
            skip_children(scanner, listing, axes, dimension);
        }
    }
    Ok(())
}

/// `axes` has a bit for each axis along which the element was halved.
fn skip_children(scanner: &mut Scanner, listing: &mut Listing, axes: u8, dimension: usize) {
    listing.is_anisotropic |= dimension == 3 && axes != 0b111;
    scanner.line();
}

/// Each vertex with its parents, if the section is there.
fn vertex_parents(scanner: &mut Scanner, listing: &mut Listing, is_scaled: bool) -> Result<Vec<[u32; 3]>> {
    let count = if scanner.accept("vertex_parents") { scanner.count("vertices")? } else { 0 };
    let line = |_| {
        let [vertex, a, b] = [scanner.number("a vertex")?, scanner.number("a vertex")?, scanner.number("a vertex")?];
        if is_scaled && scanner.coordinate()? != 0.5 {
            return Err(
                scanner.error("hanging nodes off the middle of their edge are not supported; refine by halving")
            );
        }
        if a == b
            || [a, b].contains(&vertex)
            || listing.midpoints.insert(sorted_key([a, b].into_iter()), vertex).is_some()
        {
            return Err(
                scanner.error(format!("vertex {vertex} needs two other vertices of its own as parents; correct them"))
            );
        }
        Ok([vertex, a, b])
    };
    (0..count).map(line).collect()
}
