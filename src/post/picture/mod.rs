//! Drawing with pixels.

mod axis;
mod canvas;
mod chart;

pub(super) use axis::{Axis, Frame, Side};
pub use canvas::Picture;
pub(super) use canvas::{BLACK, PNG_FILE};
pub(super) use chart::Chart;
