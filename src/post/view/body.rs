//! The part of a result that is drawn, at rest or deformed.

use std::borrow::Cow;
use std::collections::BTreeSet;

use halogrid_discretization::locate::{Locator, Place};
use halogrid_mesh::BoundingBox;
use nalgebra::Vector3;
use rayon::prelude::*;

use super::camera::{Camera, corners};
use super::faces;
use super::image::Image;
use super::style::Plane;
use crate::io::StoredMesh;
use crate::post::field::SavedField;
use crate::post::grid::SavedGrid;
use crate::post::maps::{BULGE, CellMaps, Listed};
use crate::post::snapshot::{Geometry, Snapshot};
use crate::post::{extremes, unknown};
use crate::{Error, Point, Result, ensure_input};

/// By default the largest displacement is drawn as about this share of the size, or less.
const DISPLACEMENT: f64 = 0.1;

/// So many cells in a row are near each other, and are passed over together.
const RUN: usize = 16;

pub(super) struct Body<'a> {
    cells: Cells<'a>,
    pub(super) bounds: BoundingBox,
}

enum Cells<'a> {
    /// A mesh, and those of its cells that are shown.
    Mesh(Cow<'a, StoredMesh>, Vec<usize>),
    Grid(&'a SavedGrid),
}

impl<'a> Body<'a> {
    /// The cells of these `materials`, or all if there are none.
    pub(super) fn new(snapshot: &'a Snapshot, materials: &[String]) -> Result<Self> {
        let mesh = match &snapshot.geometry {
            Geometry::Mesh(mesh) => mesh,
            Geometry::SavedGrid(grid) => {
                ensure_input!(
                    materials.is_empty(),
                    "{snapshot} is on a grid, which has no materials; leave out --material"
                );
                return Ok(Self { cells: Cells::Grid(grid), bounds: snapshot.bounds });
            }
        };
        let all = 0..mesh.shapes().len();
        if materials.is_empty() {
            return Ok(Self { cells: Cells::Mesh(Cow::Borrowed(mesh), all.collect()), bounds: snapshot.bounds });
        }
        let (known, mut parts) = (snapshot.material_parts()?, BTreeSet::<i32>::new());
        for name in materials {
            let names = || Vec::from_iter(known.iter().map(|(name, _)| name.clone()));
            let found = known.iter().find(|(own, _)| own == name);
            parts.extend(&found.ok_or_else(|| unknown(&snapshot.result, "material", name, &names()))?.1);
        }
        Ok(Self::of(Cow::Borrowed(mesh), all.filter(|&cell| parts.contains(&mesh.part(cell))).collect()))
    }

    fn of(mesh: Cow<'a, StoredMesh>, cells: Vec<usize>) -> Self {
        let bounds = BoundingBox::around(cells.iter().flat_map(|&cell| mesh.points_of(cell)));
        Self { cells: Cells::Mesh(mesh, cells), bounds }
    }

    /// The `given` plane, or the one through the middle of what lies in `zoom`, across the body's shortest side.
    pub(super) fn plane(&self, given: Option<Plane>, zoom: &BoundingBox) -> Result<Plane> {
        let shortest = (0..3).rev().min_by(|&a, &b| self.bounds.side(a).total_cmp(&self.bounds.side(b))).unwrap_or(2);
        let shown = overlap(&self.bounds, zoom);
        let plane = given.unwrap_or(Plane { axis: shortest, level: shown.low[shortest] + shown.side(shortest) / 2.0 });
        ensure_input!(plane.axis < 3, "there is no axis {}; give 0, 1 or 2 for x, y or z", plane.axis);
        Ok(plane)
    }

    /// The body with its nodes moved by `scale` times a vector, within the `plane` if there is one, and that scale.
    pub(super) fn deformed(
        &self,
        displacement: &SavedField,
        scale: Option<f64>,
        plane: Option<Plane>,
        zoom: &BoundingBox,
    ) -> Result<(Self, f64)> {
        let (Cells::Mesh(mesh, cells), Some(mut moves)) = (&self.cells, displacement.at_nodes()) else {
            return Err(Error::Input("a grid cannot be deformed; leave out --deform".into()));
        };
        let name = &displacement.name;
        ensure_input!(
            moves.iter().all(|x| x.is_finite()),
            "`{name}` is not finite at some nodes; check the expression"
        );
        let moves: &mut [Point] = moves.as_chunks_mut().0;
        if let Some(Plane { axis, .. }) = plane {
            moves.iter_mut().for_each(|step| step[axis] = 0.0);
        }
        let scale = scale.unwrap_or_else(|| {
            let shown = cells.iter().filter(|&&cell| BoundingBox::around(mesh.points_of(cell)).meets(zoom));
            let lengths = shown.flat_map(|&cell| mesh.nodes_of(cell)).map(|&node| Vector3::from(moves[node]).norm());
            round_scale(DISPLACEMENT * overlap(&self.bounds, zoom).longest_side() / extremes(lengths)[1])
        });
        let mut moved = StoredMesh::clone(mesh);
        for (point, step) in moved.points_mut().iter_mut().zip(moves) {
            *point = (Vector3::from(*point) + scale * Vector3::from(*step)).into();
        }
        Ok((Self::of(Cow::Owned(moved), cells.clone()), scale))
    }

    /// Visits each node once, or the corners of a grid.
    pub(super) fn for_each_point(&self, mut visit: impl FnMut(&Point)) {
        let Cells::Mesh(mesh, cells) = &self.cells else { return corners(&self.bounds).iter().for_each(visit) };
        let mut is_done = vec![false; mesh.points().len()];
        for &node in cells.iter().flat_map(|&cell| mesh.nodes_of(cell)) {
            if !std::mem::replace(&mut is_done[node], true) {
                visit(&mesh.points()[node]);
            }
        }
    }

    /// See [`StoredMesh::part`].
    pub(super) fn part(&self, cell: usize) -> i32 {
        if let Cells::Mesh(mesh, _) = &self.cells { mesh.part(cell) } else { 0 }
    }

    /// What each sample of a camera sees of it: its faces, and the planes at which the zoom cuts it open.
    pub(super) fn seen_by<'c>(&self, camera: &'c Camera) -> Image<'c> {
        let (mut image, shown) = (Image::new(camera), overlap(&self.bounds, &camera.zoom));
        if let Some(plane) = camera.plane {
            self.cut(&mut image, plane);
            return image;
        }
        if let Cells::Mesh(mesh, cells) = &self.cells {
            faces::draw(&mut image, mesh, cells);
        }
        for axis in (0..3).filter(|&axis| camera.rotation[(2, axis)].abs() > 1e-9) {
            let front = |bounds: &BoundingBox| if camera.rotation[(2, axis)] > 0.0 { bounds.high } else { bounds.low };
            if front(&shown)[axis] != front(&self.bounds)[axis] || matches!(self.cells, Cells::Grid(_)) {
                self.cut(&mut image, Plane { axis, level: front(&shown)[axis] });
            }
        }
        image
    }

    fn cut(&self, image: &mut Image, plane @ Plane { axis, level }: Plane) {
        let mut region = image.camera.zoom;
        (region.low[axis], region.high[axis]) = (level, level);
        match &self.cells {
            Cells::Grid(grid) => image.add_plane(plane, |points| grid.find(points)),
            Cells::Mesh(mesh, cells) => {
                // Where the plane runs along faces, the cells behind it are seen.
                let toward = image.camera.rotation[(2, axis)];
                let is_behind =
                    |&cell: &usize| mesh.points_of(cell).map(|x| x[axis] - level).sum::<f64>() * toward < 0.0;
                let maps = CellMaps::new(mesh);
                // Only the cells of the runs that the plane cuts are searched.
                let is_cut = |run: &&[usize]| {
                    let bounds = BoundingBox::around(run.iter().flat_map(|&cell| mesh.points_of(cell)));
                    bounds.padded(BULGE * bounds.longest_side()).meets(&region)
                };
                let (behind, in_front): (Vec<_>, Vec<_>) =
                    cells.par_chunks(RUN).filter(is_cut).flatten_iter().copied().partition(is_behind);
                let cells = [behind, in_front].concat();
                let locator = Locator::new(Listed(&maps, &cells));
                let in_mesh = |place: Option<Place>| place.map(|Place { cell, at }| Place { cell: cells[cell], at });
                image.add_plane(plane, |points| locator.find(points).into_iter().map(in_mesh).collect());
            }
        }
    }
}

/// What two boxes have in common.
pub(super) fn overlap(a: &BoundingBox, b: &BoundingBox) -> BoundingBox {
    BoundingBox { low: [0, 1, 2].map(|k| a.low[k].max(b.low[k])), high: [0, 1, 2].map(|k| a.high[k].min(b.high[k])) }
}

/// 1, 2 or 5 times a power of ten, up to `most`. A large displacement is drawn as it is, unless it dwarfs the body.
fn round_scale(most: f64) -> f64 {
    if !most.is_normal() || most < 0.0 || (DISPLACEMENT..1.0).contains(&most) {
        return 1.0;
    }
    let power = 10f64.powf(most.log10().floor());
    power * [5.0, 2.0].into_iter().find(|digit| digit * power <= most).unwrap_or(1.0)
}
