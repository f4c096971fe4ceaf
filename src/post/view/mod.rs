//! Pictures of a field: on a plane, or on the surface of the body.
//!
//! A camera looks at the body, and finds for each sample of the image the cell that it sees and the point in it.
//! The field is evaluated there, in that cell's element, so nothing is smeared across a jump. Lines are drawn where
//! neighbouring samples differ: in their material, their normal, or the contours that they lie between.

mod arrows;
mod body;
mod camera;
mod faces;
mod image;
mod paint;
mod scene;
mod style;

use self::paint::{Painter, Palette};
use self::scene::Scene;
pub use self::style::{Contours, Deformation, Levels, Plane, Style, View};
use super::extremes;
use super::field::SavedField;
use super::picture::{Figure, Picture, Scale};
use super::sheet::{DIGITS, shown};
use super::snapshot::Snapshot;
use crate::{Error, Result, ensure_input};

impl Snapshot {
    /// Draws a [slice](View::Slice). The `range` of the colour bar is by default that of the values in the picture.
    pub fn slice(&self, name: &str, plane: Option<Plane>, range: Option<[f64; 2]>) -> Result<Picture> {
        self.draw(name, View::Slice(plane), &Style { range, ..Style::default() })
    }

    /// Draws a scalar, or the norm of a vector or a tensor, with the borders between materials.
    pub fn draw(&self, name: &str, view: View, style: &Style) -> Result<Picture> {
        style.check()?;
        let field = self.field(name)?;
        let arrows = style.arrows.as_deref().map(|name| self.vector(name, "arrows")).transpose()?;
        let contoured = style.contours.as_ref().and_then(|own| own.field.as_deref()).map(|name| self.field(name));
        let contoured = contoured.transpose()?;

        let scene = Scene::new(self, view, style)?;
        let (image, mut notes) = (scene.image(self, style)?, scene.notes.clone());
        let values = image.values(&field);
        let scale = colour_scale(&values, style, &field.scalar_name())?;
        let mut painter = Painter::new(&image, &scene.at_rest);
        let mut palette = Palette { scale: scale.clone(), bands: Vec::new() };
        match (&style.contours, &contoured) {
            (Some(contours), Some(other)) => {
                let (values, name) = (image.values(other), other.scalar_name());
                let scale = Scale::around(values.iter().copied(), false).unwrap_or(Scale::new([0.0; 2], false));
                let lines = Palette { bands: contours.levels.within(&scale), scale };
                notes.push(format!("Lines: {name}{}", contours.levels.describe(&lines.bands)));
                painter.add_contours(&values, &lines);
            }
            (Some(contours), None) => {
                palette.bands = contours.levels.within(&scale);
                painter.add_contours(&values, &palette);
            }
            (None, _) => {}
        }
        if style.has_cell_edges {
            painter.add_cell_edges();
        }
        if scene.deformed.is_some() {
            painter.add_outline_at_rest(&scene.at_rest.seen_by(&scene.camera), &scene.at_rest);
        }
        let arrows = arrows.map(|vector| arrows::arrows(&image, &vector, style.is_logarithmic, &mut notes));
        if image.hits.iter().zip(&values).any(|(hit, &value)| hit.is_some() && !palette.has_colour_for(value)) {
            notes.push(format!("Grey: {}not finite", if style.is_logarithmic { "negative or " } else { "" }));
        }

        let place =
            scene.camera.plane.filter(|plane| self.bounds.side(plane.axis) > 0.0).map(|plane| plane.to_string());
        let time = self.time.map(|time| format!("t = {}", shown(time, DIGITS)));
        let title = [Some(style.title.clone().unwrap_or_else(|| field.scalar_name())), place, time];
        let title = Vec::from_iter(title.into_iter().flatten()).join(", ");
        let figure = Figure {
            title: format!("{title}: {}", span(&values, style.is_logarithmic)),
            notes,
            image: painter.finish(&values, &palette),
            size: scene.camera.size,
            frame: scene.camera.frame(),
            arrows: arrows.unwrap_or_default(),
            scale,
            colour: &|value| palette.colour(value),
            levels: &palette.bands,
        };
        Ok(figure.draw())
    }

    /// The names of its fields that are vectors.
    pub fn vectors(&self) -> Result<Vec<String>> {
        let mut vectors = Vec::new();
        for name in self.file.fields()? {
            if let [_, 3] | [_, _, _, 3] = self.file.dimensions(&self.dataset(&name)?.0)?[..] {
                vectors.push(name);
            }
        }
        Ok(vectors)
    }

    fn vector(&self, name: &str, purpose: &str) -> Result<SavedField<'_>> {
        let field = self.field(name)?;
        ensure_input!(
            field.components == 3,
            "`{name}` is no vector; for {purpose}, give a vector field or an expression such as \"grad(u)\""
        );
        Ok(field)
    }
}

/// The extremes in words. On a linear scale both are rounded to the fourth digit of their distance.
fn span(values: &[f64], is_logarithmic: bool) -> String {
    let [low, high] = extremes(values.iter().copied());
    let digits = |end: f64| 4.0 + end.abs().log10().floor() - (high - low).max(1e-3 * end.abs()).log10().floor();
    let text = |end: f64| match digits(end) {
        _ if is_logarithmic => shown(end, 4),
        digits if digits >= 1.0 => shown(end, digits as usize),
        _ => "0".into(),
    };
    format!("{} to {}", text(low), text(high))
}

fn colour_scale(values: &[f64], style: &Style, name: &str) -> Result<Scale> {
    let found = Scale::around(values.iter().copied(), false);
    let found = found
        .ok_or_else(|| Error::Input(format!("`{name}` is finite nowhere in the picture; check the expression")))?;
    match style.range {
        Some(range) => Ok(Scale::new(range, style.is_logarithmic)),
        None if style.is_logarithmic => Scale::around(values.iter().copied(), true).ok_or_else(|| {
            Error::Input(format!("`{name}` is positive nowhere in the picture; leave out --log, or draw `abs({name})`"))
        }),
        None => Ok(found),
    }
}
