//! Axes with round ticks, and the frame that they label.

use super::canvas::{BLACK, LETTER, MARGIN, Picture, text_width};
use crate::post::sheet::shown;

/// The length of a tick, and of the gap between it and its label.
const TICK: usize = 6;
/// The least distance between ticks, along a vertical axis.
const TICK_DISTANCE: usize = 50;
/// Values that differ by less than this share of their size are drawn as one.
const RESOLUTION: f64 = 1e-9;

pub(crate) struct Axis {
    /// Their logarithms, if it is logarithmic.
    ends: [f64; 2],
    is_logarithmic: bool,
}

/// A rectangle of pixels.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    pub(crate) left: usize,
    pub(crate) top: usize,
    pub(crate) size: [usize; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Left,
    Right,
    Bottom,
}

impl Axis {
    /// One that spans the ends, and more if they coincide.
    pub(crate) fn linear([low, high]: [f64; 2]) -> Self {
        let room = match low.abs().max(high.abs()) {
            size if size < 1e-300 => 1.0,
            size if high - low < RESOLUTION * size => 0.01 * size,
            _ => 0.0,
        };
        Self { ends: [low - room, high + room], is_logarithmic: false }
    }

    /// One that spans whole decades around the positive ends.
    pub(super) fn logarithmic([low, high]: [f64; 2]) -> Self {
        Self { ends: [low.log10().floor(), high.log10().floor() + 1.0], is_logarithmic: true }
    }

    /// 0 at its low end and 1 at its high end.
    pub(crate) fn share(&self, value: f64) -> f64 {
        let [low, high] = self.ends;
        (if self.is_logarithmic { value.log10() } else { value } - low) / (high - low)
    }

    /// The width of the ticks and labels of a vertical axis.
    pub(crate) fn label_room(&self, length: usize) -> usize {
        2 * TICK + widest(&self.ticks(length, Side::Left))
    }

    /// The values and labels of the closest multiples of 1, 2 or 5 times 10ⁿ that have room.
    pub(super) fn ticks(&self, length: usize, side: Side) -> Vec<(f64, String)> {
        let [low, high] = self.ends;
        let first = if self.is_logarithmic { 0 } else { ((high - low) / 20.0).log10().floor() as i32 };
        let steps = (first..first + 4).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
        let tick = |at: f64| match self.is_logarithmic {
            true => (10f64.powf(at), format!("1e{}", at as i32)),
            false => (at, shown(at, 12)),
        };
        let mut choices = steps.map(|step| {
            let multiples = (low / step - 1e-6).ceil() as i64..=(high / step + 1e-6).floor() as i64;
            (step, Vec::from_iter(multiples.map(|k| tick(k as f64 * step))))
        });
        let has_room = |(step, ticks): &(f64, Vec<_>)| {
            let needed = TICK_DISTANCE + if side == Side::Bottom { widest(ticks) } else { 0 };
            ticks.len() <= 2 || step / (high - low) * length as f64 >= needed as f64
        };
        choices.find(has_room).map(|(_, ticks)| ticks).unwrap_or_default()
    }
}

fn widest(ticks: &[(f64, String)]) -> usize {
    ticks.iter().map(|(_, label)| text_width(label)).max().unwrap_or(0)
}

impl Frame {
    /// One below the title, with room for the labels of `up` on its left.
    pub(crate) fn beside(up: &Axis, size: [usize; 2]) -> Self {
        Self { left: 2 * MARGIN + up.label_room(size[1]), top: 2 * (MARGIN + LETTER[1]) + TICK, size }
    }

    pub(crate) fn bottom(&self) -> usize {
        self.top + self.size[1]
    }

    /// The position of these shares of its width and its height.
    pub(super) fn place(&self, [across, up]: [f64; 2]) -> [f64; 2] {
        [self.left as f64 + across * self.size[0] as f64, self.bottom() as f64 - up * self.size[1] as f64]
    }

    /// Its outline, and its axes with their names.
    pub(crate) fn draw(&self, canvas: &mut Picture, [across, up]: [(&Axis, &str); 2]) {
        self.outline(canvas);
        self.mark(canvas, across.0, Side::Bottom);
        self.mark(canvas, up.0, Side::Left);
        let centred = (self.left + self.size[0] / 2).saturating_sub(text_width(across.1) / 2);
        canvas.text([centred, self.bottom() + LETTER[1] + 3 * TICK], across.1);
        canvas
            .text([self.left.saturating_sub(text_width(up.1) / 2).max(MARGIN), self.top - LETTER[1] - 2 * TICK], up.1);
    }

    pub(crate) fn outline(&self, canvas: &mut Picture) {
        let (corner, [width, height]) = ([self.left - 1, self.top - 1], self.size.map(|length| length + 1));
        for k in 0..2 {
            canvas.fill([corner[0], corner[1] + k * height], [width + 1, 1], BLACK);
            canvas.fill([corner[0] + k * width, corner[1]], [1, height], BLACK);
        }
    }

    /// The ticks of an axis, with their labels.
    pub(crate) fn mark(&self, canvas: &mut Picture, axis: &Axis, side: Side) {
        let (right, bottom) = (self.left + self.size[0], self.bottom());
        for (value, label) in axis.ticks(self.size[usize::from(side != Side::Bottom)], side) {
            let ([x, y], width) = (self.place([axis.share(value); 2]).map(|at| at as usize), text_width(&label));
            let (tick, size, text) = match side {
                Side::Left => ([self.left - TICK, y], [TICK, 1], [self.left - 2 * TICK - width, y - LETTER[1] / 2]),
                Side::Right => ([right, y], [TICK, 1], [right + 2 * TICK, y - LETTER[1] / 2]),
                Side::Bottom => ([x, bottom], [1, TICK], [x.saturating_sub(width / 2), bottom + 2 * TICK]),
            };
            canvas.fill(tick, size, BLACK);
            canvas.text(text, &label);
        }
    }
}
