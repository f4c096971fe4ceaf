//! Drawing with pixels.

mod axis;
mod canvas;
mod chart;

pub(super) use axis::{Axis, Frame, Side};
pub(super) use canvas::{BLACK, Canvas, PNG_FILE};
pub(super) use chart::Chart;
