//! What a picture of a field is to show.

use std::fmt;

use crate::post::AXES;
use crate::post::picture::Scale;
use crate::post::sheet::{DIGITS, shown};
use crate::{Point, Result, ensure_input};

const MOST_LEVELS: usize = 200;

/// A plane across one of the axes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plane {
    /// 0, 1 or 2 for x, y or z.
    pub axis: usize,
    /// The coordinate along it.
    pub level: f64,
}

/// Where a field is drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    /// On a plane, by default the one through the middle, across the shortest side.
    Slice(Option<Plane>),
    /// On the shaded surface, in parallel projection.
    Surface {
        /// The direction from the body to the viewer. By default it is oblique, or along z for a plane mesh.
        from: Option<Point>,
        /// The axis that points up. By default it is z, or y for a view along z.
        up: Option<usize>,
    },
}

/// How a field is drawn, and what is drawn with it. Any field here may be an expression.
#[derive(Clone, Debug, PartialEq)]
pub struct Style {
    /// The ends of the colour bar, in place of the extremes in the picture.
    pub range: Option<[f64; 2]>,
    /// Whether the colour bar is logarithmic.
    pub is_logarithmic: bool,
    /// The range of each coordinate that is shown, whose ends may be infinite. It cuts a solid open.
    pub zoom: [[f64; 2]; 3],
    /// The materials that are shown, or none for all.
    pub materials: Vec<String>,
    /// Lines of equal value.
    pub contours: Option<Contours>,
    /// A vector to draw as arrows.
    pub arrows: Option<String>,
    /// What moves the mesh.
    pub deformation: Option<Deformation>,
    /// Whether the edges of the cells are drawn.
    pub has_cell_edges: bool,
    /// What the title calls the field.
    pub title: Option<String>,
}

/// Lines of equal value.
#[derive(Clone, Debug, PartialEq)]
pub struct Contours {
    /// Their field. Without one they belong to the coloured field, which then has one colour between two of them.
    pub field: Option<String>,
    /// Their values.
    pub levels: Levels,
}

/// The values of [`Contours`].
#[derive(Clone, Debug, PartialEq)]
pub enum Levels {
    /// Round ones, and at most so many.
    Round(usize),
    /// These.
    Given(Vec<f64>),
}

/// A displacement of the mesh. In a slice it acts within the plane.
#[derive(Clone, Debug, PartialEq)]
pub struct Deformation {
    /// A vector.
    pub field: String,
    /// The factor on it. By default it is a round one that makes the displacement easy to see.
    pub scale: Option<f64>,
}

impl fmt::Display for Plane {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} = {}", AXES.get(self.axis).unwrap_or(&"?"), shown(self.level, DIGITS))
    }
}

impl Default for Style {
    fn default() -> Self {
        Self {
            range: None,
            is_logarithmic: false,
            zoom: [[f64::NEG_INFINITY, f64::INFINITY]; 3],
            materials: Vec::new(),
            contours: None,
            arrows: None,
            deformation: None,
            has_cell_edges: false,
            title: None,
        }
    }
}

impl Style {
    pub(super) fn check(&self) -> Result<()> {
        if let Some([low, high]) = self.range {
            ensure_input!(
                low <= high && (high - low).is_finite(),
                "the range {low} to {high} does not rise; turn it round"
            );
            ensure_input!(
                low > 0.0 || !self.is_logarithmic,
                "a log scale cannot start at {low}; give a positive --range"
            );
        }
        let count = self.contours.as_ref().map_or(1, |contours| match &contours.levels {
            Levels::Round(count) => *count,
            Levels::Given(levels) => levels.len(),
        });
        ensure_input!((1..=MOST_LEVELS).contains(&count), "{count} contours cannot be drawn; give 1 to {MOST_LEVELS}");
        Ok(())
    }
}

impl Levels {
    /// Those strictly within a scale, rising.
    pub(super) fn within(&self, scale: &Scale) -> Vec<f64> {
        let mut levels = match self {
            Self::Round(most) => scale.round_values(*most),
            Self::Given(levels) => levels.clone(),
        };
        levels.retain(|&level| (1e-6..1.0 - 1e-6).contains(&scale.share(level)));
        levels.sort_by(f64::total_cmp);
        levels.dedup();
        levels
    }

    /// The words that tell those that were drawn.
    pub(super) fn describe(&self, drawn: &[f64]) -> String {
        match (self, drawn) {
            (_, []) => " has none here".into(),
            (Self::Round(_), [first, second, ..]) => format!(", at multiples of {}", shown(second - first, 3)),
            _ => format!(" = {}", Vec::from_iter(drawn.iter().map(|&level| shown(level, 6))).join(", ")),
        }
    }
}
