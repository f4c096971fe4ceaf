//! The range of an axis or of a colour bar, with its round values.
//!
//! The scales of plotters take a difference below 1e-16 for zero, which in SI units it need not be. So this one asks
//! them only about ranges near 1.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

use super::{LINE, TICK, text_width};
use crate::post::extremes;

/// Values that differ by less than this share of their size are drawn as one.
const RESOLUTION: f64 = 1e-9;
/// The same for computed values, which have the solver's error.
const ACCURACY: f64 = 1e-7;
/// On a logarithmic scale, a value below this share of the largest is taken for the round-off of a zero.
const SMALLEST_SHARE: f64 = 1e-13;
const MOST_TICKS: usize = 12;

#[derive(Clone)]
pub(crate) struct Scale {
    pub(crate) ends: [f64; 2],
    pub(crate) is_logarithmic: bool,
    ticks: Vec<f64>,
}

impl Scale {
    /// One that spans the ends, and more if they coincide.
    pub(crate) fn new([low, high]: [f64; 2], is_logarithmic: bool) -> Self {
        let room = match low.abs().max(high.abs()) {
            0.0 => 1.0,
            size if high - low < RESOLUTION * size => 0.01 * size,
            _ => 0.0,
        };
        Self { ends: [low - room, high + room], is_logarithmic, ticks: Vec::new() }
    }

    /// One that spans those of `values` that it can show, if there are any.
    pub(crate) fn around(values: impl Iterator<Item = f64> + Clone, is_logarithmic: bool) -> Option<Self> {
        let [mut low, high] = extremes(values.clone());
        if is_logarithmic {
            low = extremes(values.filter(|&value| value > f64::max(SMALLEST_SHARE * high, 0.0)))[0];
        }
        if high - low < ACCURACY * high.abs() {
            low = low.max(high);
        }
        (low <= high && (high - low).is_finite()).then(|| Self::new([low, high], is_logarithmic))
    }

    /// Longer at both ends by a `share` of its length.
    pub(super) fn padded(self, share: f64) -> Self {
        Self { ends: [-share, 1.0 + share].map(|share| self.value(share)), ..self }
    }

    /// 0 at its low end and 1 at its high end.
    pub(crate) fn share(&self, value: f64) -> f64 {
        let [low, high] = self.ends;
        if self.is_logarithmic { (value / low).ln() / (high / low).ln() } else { (value - low) / (high - low) }
    }

    /// The inverse of [`Scale::share`].
    pub(crate) fn value(&self, share: f64) -> f64 {
        let [low, high] = self.ends;
        if self.is_logarithmic { low * (high / low).powf(share) } else { low + share * (high - low) }
    }

    /// Up to `most` round values within it, rising.
    pub(crate) fn round_values(&self, most: usize) -> Vec<f64> {
        let [low, high] = self.ends;
        let is_within = |value: &f64| (-RESOLUTION..=1.0 + RESOLUTION).contains(&self.share(*value));
        if !self.is_logarithmic || high < 10.0 * low {
            let unit = 10f64.powf((high - low).log10().floor());
            let values = RangedCoordf64::from(low / unit..high / unit).key_points(most);
            // All are multiples of 1e-4 units, up to round-off.
            return values
                .into_iter()
                .map(|value| (value * 1e4).round() / 1e4 * unit + 0.0)
                .filter(is_within)
                .collect();
        }
        let multiples = |digits: &[f64], stride: i32| {
            let powers = (low.log10().floor() as i32..=high.log10().ceil() as i32).filter(|power| power % stride == 0);
            let values = powers.flat_map(|power| digits.iter().map(move |digit| digit * 10f64.powi(power)));
            Vec::from_iter(values.filter(is_within))
        };
        let fine =
            [&[1.0, 1.5, 2.0, 3.0, 5.0, 7.0][..], &[1.0, 2.0, 5.0], &[1.0, 3.0]].map(|digits| multiples(digits, 1));
        let coarse = (1..=1000).map(|stride| multiples(&[1.0], stride));
        fine.into_iter().chain(coarse).find(|values| values.len() <= most).unwrap_or_default()
    }

    /// With ticks for an upright axis of this `length`.
    pub(super) fn marked_up(self, length: i32) -> Self {
        Self { ticks: self.round_values((1 + length as usize / (2 * LINE as usize)).clamp(3, MOST_TICKS)), ..self }
    }

    /// The same at those of the rising `values` that have room.
    pub(super) fn marked_at(self, values: &[f64], length: i32) -> Self {
        let has_room = |pair: &[f64]| (self.share(pair[1]) - self.share(pair[0])) * f64::from(length) > f64::from(LINE);
        let mut choices = (1..=values.len()).map(|stride| Vec::from_iter(values.iter().copied().step_by(stride)));
        Self { ticks: choices.find(|ticks| ticks.windows(2).all(has_room)).unwrap_or_default(), ..self }
    }

    /// With as many ticks as leave room for their labels side by side.
    pub(super) fn marked_across(self, length: i32) -> Self {
        let choices = (2..=MOST_TICKS).rev().map(|most| Self { ticks: self.round_values(most), ..self.clone() });
        let has_room = |scale: &Self| {
            let gaps = scale.ticks.windows(2).map(|pair| scale.share(pair[1]) - scale.share(pair[0]));
            gaps.fold(f64::INFINITY, f64::min) * f64::from(length) >= f64::from(scale.label_room() + LINE)
        };
        choices.into_iter().find(has_room).unwrap_or(self)
    }

    /// The width of a tick with the longest label. It is even.
    pub(super) fn label_room(&self) -> i32 {
        let widths = self.ticks.iter().map(|tick| text_width(&self.format_ext(tick), LINE));
        3 * TICK + widths.max().unwrap_or(0) / 2 * 2
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.share(*value) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.ends[0]..self.ends[1]
    }
}

/// All labels have an exponent, or none has. On a linear scale they also have the same decimals.
impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        let [smallest, largest] = extremes(self.ticks.iter().map(|tick| tick.abs()).filter(|&size| size > 0.0));
        let rounded = |value: &f64| format!("{value:.11e}").parse().unwrap_or(*value);
        if smallest < 0.99e-4 || largest > 0.99e6 {
            return if *value == 0.0 { "0".into() } else { format!("{:e}", rounded(value)) };
        }
        let decimals = |value: &f64| rounded(value).to_string().split_once('.').map_or(0, |(_, digits)| digits.len());
        let most = if self.is_logarithmic { None } else { self.ticks.iter().map(decimals).max() };
        format!("{value:.*}", most.unwrap_or(decimals(value)))
    }
}

#[test]
fn round_values_are_found_at_any_size() {
    for size in [1e-21, 1e-9, 1.0, 1e14] {
        let values = |ends: [f64; 2], is_logarithmic| {
            let values = Scale::new(ends.map(|end| end * size), is_logarithmic).round_values(6);
            Vec::from_iter(values.iter().map(|value| (value / size * 1e3).round() / 1e3))
        };
        assert_eq!(values([-0.3, 0.7], false), [-0.2, 0.0, 0.2, 0.4, 0.6]);
        assert_eq!(values([0.5, 2e3], true), [1.0, 10.0, 100.0, 1000.0]);
        assert_eq!(values([0.9, 30.0], true), [1.0, 2.0, 5.0, 10.0, 20.0]);
    }
}
