//! The local coordinate systems in which Abaqus and Nastran decks may give their nodes.

use nalgebra::{Matrix3, Vector3};

/// A right-handed Cartesian system.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    origin: Vector3<f64>,
    axes: Matrix3<f64>,
}

impl Default for Frame {
    fn default() -> Self {
        Self { origin: Vector3::zeros(), axes: Matrix3::identity() }
    }
}

impl Frame {
    /// The one at `origin` whose `axis` leads through the point `on_axis`, and in which `in_plane` lies between that and
    /// the next axis. `None` if the three points lie on a line.
    pub(super) fn through([origin, on_axis, in_plane]: [[f64; 3]; 3], axis: usize) -> Option<Self> {
        let origin = Vector3::from(origin);
        let first = (Vector3::from(on_axis) - origin).try_normalize(0.0)?;
        let third = first.cross(&(Vector3::from(in_plane) - origin)).try_normalize(0.0)?;
        let mut axes = [first, third.cross(&first), third];
        axes.rotate_right(axis);
        Some(Self { origin, axes: Matrix3::from_columns(&axes) })
    }

    pub(super) fn to_global(self, local: [f64; 3]) -> [f64; 3] {
        (self.origin + self.axes * Vector3::from(local)).into()
    }
}

/// The Cartesian coordinates of (r, θ, z), with θ in degrees.
pub(super) fn from_cylindrical([r, angle, z]: [f64; 3]) -> [f64; 3] {
    let (sin, cos) = angle.to_radians().sin_cos();
    [r * cos, r * sin, z]
}

/// The same for a radius, an angle from the z axis, and one around it.
pub(super) fn from_spherical([r, polar, azimuth]: [f64; 3]) -> [f64; 3] {
    let (sin, cos) = polar.to_radians().sin_cos();
    from_cylindrical([r * sin, azimuth, r * cos])
}
