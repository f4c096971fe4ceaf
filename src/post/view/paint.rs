//! The colours of an image: those of a field, shaded, and lines on them.

use colorous::VIRIDIS;
use nalgebra::Vector3;
use rayon::prelude::*;

use super::body::Body;
use super::image::{Hit, Image};
use crate::post::picture::{Colour, INK, Scale};

const WHITE: Colour = [255; 3];
const GREY: Colour = [190; 3];
const AT_REST: Colour = [140; 3];
/// The direction to the light in the camera's axes, and the brightness of a face that gets none of it.
const LIGHT: Vector3<f32> = Vector3::new(-0.36, 0.48, 0.8);
const AMBIENT: f32 = 0.7;
/// A surface has an edge where the cosine between its normals is below this, which is at 35°.
const CREASE: f32 = 0.82;
/// It also has one where it steps by more than this many samples.
const STEP: f64 = 4.0;
/// A value is taken to be on a contour within this share of the scale, so that a face with that value has no specks.
const NOISE: f64 = 1e-6;

/// The colours of values. Viridis is perceptually uniform, and keeps its order in grey.
pub(super) struct Palette {
    pub(super) scale: Scale,
    /// If there are any, the values between two of these share a colour.
    pub(super) bands: Vec<f64>,
}

impl Palette {
    /// On a logarithmic scale, zero and its round-off are clipped to the low end like any small value.
    pub(super) fn has_colour_for(&self, value: f64) -> bool {
        value.is_finite() && (!self.scale.is_logarithmic || value > -self.scale.ends[0])
    }

    pub(super) fn colour(&self, value: f64) -> Colour {
        if !self.has_colour_for(value) {
            return GREY;
        }
        let mut share = self.share(value);
        if !self.bands.is_empty() {
            share = self.band(value) as f64 / self.bands.len() as f64;
        }
        VIRIDIS.eval_continuous(share).into_array()
    }

    fn share(&self, value: f64) -> f64 {
        self.scale.share(value.clamp(self.scale.ends[0], self.scale.ends[1]))
    }

    fn band(&self, value: f64) -> usize {
        let raised = self.scale.value(self.share(value) + NOISE);
        self.bands.partition_point(|&level| level <= raised)
    }
}

/// The kinds of line. A later one covers an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Line {
    None,
    CellEdge,
    Contour,
    AtRest,
    Outline,
}

pub(super) struct Painter<'a> {
    image: &'a Image<'a>,
    /// For each sample.
    lines: Vec<Line>,
}

impl<'a> Painter<'a> {
    /// It starts with the outline of the `body` that the image shows, its edges, and the borders of its materials.
    pub(super) fn new(image: &'a Image, body: &Body) -> Self {
        let mut painter = Self { image, lines: vec![Line::None; image.hits.len()] };
        painter.add(Line::Outline, |a, b| is_outline(image, body, a, b));
        painter
    }

    pub(super) fn add_contours(&mut self, values: &[f64], palette: &Palette) {
        let bands: Vec<_> =
            values.par_iter().map(|&value| value.is_finite().then(|| palette.band(value) as u8)).collect();
        self.add(Line::Contour, |a, b| bands[a].zip(bands[b]).is_some_and(|(a, b)| a != b));
    }

    pub(super) fn add_cell_edges(&mut self) {
        let cell = |sample: usize| self.image.hits[sample].map(|hit| hit.place.cell);
        self.add(Line::CellEdge, |a, b| cell(a) != cell(b));
    }

    /// The outline of the undeformed `body` in its image `at_rest`, where the deformed one does not hide it.
    pub(super) fn add_outline_at_rest(&mut self, at_rest: &Image, body: &Body) {
        let (image, slack) = (self.image, STEP * at_rest.camera.spacing()[0]);
        let is_seen = |sample: usize| {
            at_rest.hits[sample]
                .is_some_and(|own| image.hits[sample].is_none_or(|hit| hit.nearness < own.nearness + slack))
        };
        self.add(Line::AtRest, |a, b| (is_seen(a) || is_seen(b)) && is_outline(at_rest, body, a, b));
    }

    /// Draws a line on the samples that it `separates` from a neighbour.
    fn add(&mut self, line: Line, separates: impl Fn(usize, usize) -> bool + Sync) {
        let (width, count) = (self.image.camera.size[0], self.lines.len());
        let pairs_in = |row: usize| {
            let across = (row * width..(row + 1) * width - 1).map(|a| [a, a + 1]);
            let down = (row * width..((row + 1) * width).min(count - width)).map(|a| [a, a + width]);
            Vec::from_iter(across.chain(down).filter(|&[a, b]| separates(a, b)))
        };
        let pairs: Vec<_> = (0..count / width).into_par_iter().map(pairs_in).collect();
        for sample in pairs.concat().into_flattened() {
            self.lines[sample] = self.lines[sample].max(line);
        }
    }

    /// The colour of each sample, given the field's value there.
    pub(super) fn finish(&self, values: &[f64], palette: &Palette) -> Vec<Colour> {
        let paint = |((hit, &value), line): ((&Option<Hit>, &f64), &Line)| {
            let colour = hit.map_or(WHITE, |hit| {
                // A face that looks at the viewer, as a slice does, has the colours of the bar.
                let light = (hit.normal.dot(&LIGHT) / LIGHT.z).clamp(0.0, 1.0);
                blend([0; 3], palette.colour(value), AMBIENT + (1.0 - AMBIENT) * light)
            });
            match line {
                Line::None => colour,
                Line::CellEdge => blend(colour, WHITE, 0.4),
                // Without bands, the lines alone must show, on the dark colours too.
                Line::Contour if palette.bands.is_empty() => blend(colour, WHITE, 0.9),
                Line::Contour => blend(colour, INK, 0.7),
                Line::AtRest => AT_REST,
                Line::Outline => INK,
            }
        };
        self.image.hits.par_iter().zip(values).zip(&self.lines).map(paint).collect()
    }
}

/// Whether a line of the body runs between sample `a` and the one to its right or below it.
fn is_outline(image: &Image, body: &Body, a: usize, b: usize) -> bool {
    let (Some(first), Some(second)) = (&image.hits[a], &image.hits[b]) else {
        return image.hits[a].is_some() || image.hits[b].is_some();
    };
    if first.place.cell == second.place.cell && first.normal == second.normal {
        return false;
    }
    let ([across, up], rise) = (image.camera.spacing(), second.nearness - first.nearness);
    let way = if b == a + 1 { Vector3::new(across, 0.0, rise) } else { Vector3::new(0.0, -up, rise) };
    let is_step = [first, second].iter().all(|hit| hit.normal.cast().dot(&way).abs() > STEP * across);
    let is_border =
        first.place.cell != second.place.cell && body.part(first.place.cell) != body.part(second.place.cell);
    is_step || is_border || first.normal.dot(&second.normal) < CREASE
}

fn blend(under: Colour, over: Colour, cover: f32) -> Colour {
    [0, 1, 2].map(|c| (f32::from(under[c]) * (1.0 - cover) + f32::from(over[c]) * cover + 0.5) as u8)
}
