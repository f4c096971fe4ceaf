//! The H(div) problem −grad div F + F = f, for F = (cos kx sin ky, cos ky sin kx, 0).

use std::f64::consts::PI;

use halogrid::{Boundary, Field, Form, Point, Result, Space};

/// The equation with all its data.
#[derive(Clone, Copy)]
pub struct GradDiv {
    /// k / π.
    pub frequency: f64,
    /// Whether the normal flux is fixed on the boundary.
    pub fixes_flux: bool,
}

impl GradDiv {
    /// The weak form in a space of Raviart-Thomas elements.
    pub fn form(self, space: &Space) -> Form<'static> {
        let k = self.frequency * PI;
        let source = move |point| self.exact(point).map(|component| (1.0 + 2.0 * k * k) * component);
        let form = Form::new(space).div_div(1.0).mass(1.0).source(source);
        if self.fixes_flux { form.essential(Boundary::All, move |point| self.exact(point)) } else { form }
    }

    /// ‖`flux` − F‖ in L2.
    pub fn l2_error(self, flux: &Field) -> Result<f64> {
        flux.l2_error(|point| self.exact(point))
    }

    fn exact(self, [x, y, _]: Point) -> Point {
        let k = self.frequency * PI;
        let ((sin_x, cos_x), (sin_y, cos_y)) = ((k * x).sin_cos(), (k * y).sin_cos());
        [cos_x * sin_y, cos_y * sin_x, 0.0]
    }
}
