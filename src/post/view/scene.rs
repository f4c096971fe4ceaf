//! The body of a picture, and the camera that looks at it.

use halogrid_mesh::BoundingBox;

use super::body::{Body, overlap};
use super::camera::Camera;
use super::image::Image;
use super::style::{Deformation, Plane, Style, View};
use crate::post::AXES;
use crate::post::sheet::{DIGITS, shown};
use crate::post::snapshot::Snapshot;
use crate::{Error, Result};

pub(super) struct Scene<'a> {
    pub(super) at_rest: Body<'a>,
    pub(super) deformed: Option<Body<'a>>,
    pub(super) camera: Camera,
    /// What the picture must tell of them.
    pub(super) notes: Vec<String>,
}

impl<'a> Scene<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, view: View, style: &Style) -> Result<Self> {
        let (at_rest, mut deformed, mut notes) = (Body::new(snapshot, &style.materials)?, None, Vec::new());
        let zoom = BoundingBox { low: style.zoom.map(|ends| ends[0]), high: style.zoom.map(|ends| ends[1]) };
        let plane = if let View::Slice(plane) = view { Some(at_rest.plane(plane, &zoom)?) } else { None };
        if let Some(Deformation { field, scale }) = &style.deformation {
            let (body, scale) = at_rest.deformed(&snapshot.vector(field, "a deformed shape")?, *scale, plane, &zoom)?;
            notes.push(format!("Deformed by {} × {field}; grey lines: at rest", shown(scale, DIGITS)));
            deformed = Some(body);
        }
        let bodies = Vec::from_iter(deformed.iter().chain([&at_rest]));
        if !bodies[0].bounds.meets(&zoom) {
            return Err(snapshot.outside("the range of --zoom"));
        }
        let camera = match view {
            View::Slice(_) => plane.and_then(|plane| Camera::facing(&bodies, zoom, plane)),
            View::Surface { from, up } => {
                notes.extend(size(&overlap(&at_rest.bounds, &zoom)));
                Camera::outside(&bodies, zoom, from, up)?
            }
        };
        let camera = camera.ok_or_else(|| {
            Error::Input(format!(
                "{snapshot} has no area in {}, as it spans {}; take another view or --zoom, or a `line`",
                subject(plane),
                snapshot.extent()
            ))
        })?;
        Ok(Self { at_rest, deformed, camera, notes })
    }

    /// What the camera sees of the body, in its deformed shape if it has one.
    pub(super) fn image(&self, snapshot: &Snapshot, style: &Style) -> Result<Image<'_>> {
        let image = self.deformed.as_ref().unwrap_or(&self.at_rest).seen_by(&self.camera);
        if image.hits.iter().all(Option::is_none) {
            let is_narrowed = !style.materials.is_empty() || style.zoom != Style::default().zoom;
            let part = if is_narrowed { "the chosen part of " } else { "" };
            return Err(snapshot.outside(format!("{part}{}", subject(self.camera.plane))));
        }
        Ok(image)
    }
}

fn subject(plane: Option<Plane>) -> String {
    plane.map_or("this view".into(), |plane| format!("the plane {plane}"))
}

/// A surface has no axes to tell its size, so a note does.
fn size(bounds: &BoundingBox) -> Option<String> {
    let sides = (0..3).filter(|&axis| bounds.side(axis) > 0.0);
    let sides = Vec::from_iter(sides.map(|axis| format!("{} in {}", shown(bounds.side(axis), 3), AXES[axis])));
    (!sides.is_empty()).then(|| format!("Size: {}", sides.join(", ")))
}
