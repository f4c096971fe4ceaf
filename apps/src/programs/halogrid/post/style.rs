//! The options of pictures.

use clap::Args;
use halogrid::post::{Chart, Contours, Deformation, Levels, Snapshot, Style};
use halogrid::{Error, Point, Result};

use super::options::{axis, number, numbers};

/// The most contours, unless they are counted or listed.
const CONTOURS: usize = 16;

#[derive(Args)]
pub(super) struct StyleOptions {
    /// The ends of the colour bar [default: the extremes in the picture]
    #[arg(long, value_name = "LOW,HIGH", allow_hyphen_values = true, value_parser = range)]
    range: Option<[f64; 2]>,
    /// A logarithmic colour bar
    #[arg(long)]
    log: bool,
    /// Show only these ranges, such as x=0:0.02,z=0.01: where an end may be left out. It cuts a solid open
    #[arg(long, value_name = "AXIS=LOW:HIGH", value_delimiter = ',', value_parser = interval)]
    zoom: Vec<(usize, [f64; 2])>,
    /// Show only this material; may be repeated
    #[arg(long = "material", value_name = "NAME", allow_hyphen_values = true)]
    materials: Vec<String>,
    /// Draw contours, at up to N round values [default: 16]
    #[arg(long, value_name = "N")]
    contours: Option<Option<usize>>,
    /// Draw contours at these values
    #[arg(long, value_name = "A,B,...", allow_hyphen_values = true, conflicts_with = "contours", value_parser = levels)]
    levels: Option<Levels>,
    /// Draw the contours of this field or expression, in place of the coloured one's
    #[arg(long, value_name = "FIELD", allow_hyphen_values = true)]
    contours_of: Option<String>,
    /// Draw a vector as arrows [default: the coloured field if it is one, else the first]
    #[arg(long, value_name = "FIELD")]
    arrows: Option<Option<String>>,
    /// Move the mesh by a vector [default: displacement, else as for --arrows]
    #[arg(long, value_name = "FIELD")]
    deform: Option<Option<String>>,
    /// The factor on that vector [default: a round one that makes it easy to see]
    #[arg(long, value_name = "S", requires = "deform", allow_hyphen_values = true, value_parser = number)]
    scale: Option<f64>,
    /// Draw the edges of the cells
    #[arg(long)]
    mesh: bool,
    /// What the title calls the field, such as "Stress in MPa"
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    title: Option<String>,
}

#[derive(Args, Default, PartialEq)]
pub(super) struct ChartOptions {
    /// A logarithmic vertical axis
    #[arg(long)]
    log: bool,
    /// A logarithmic horizontal axis
    #[arg(long)]
    log_x: bool,
    /// The title of the chart
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    title: Option<String>,
}

impl StyleOptions {
    /// The style for a picture of the field `coloured`.
    pub(super) fn style(&self, snapshot: &Snapshot, coloured: &str) -> Result<Style> {
        let vector = |given: &Option<String>, preferred: &[&str], option: &str| {
            let vectors = snapshot.vectors()?;
            let preferred = preferred.iter().find_map(|name| vectors.iter().find(|own| own == name));
            given.as_ref().or(preferred).or(vectors.first()).cloned().ok_or_else(|| {
                Error::Input(format!("{snapshot} has no vector; give {option} an expression, such as \"grad(u)\""))
            })
        };
        let displacement = self.deform.as_ref().map(|given| vector(given, &["displacement", coloured], "--deform"));
        let has_contours = self.contours.is_some() || self.levels.is_some() || self.contours_of.is_some();
        let levels = self.levels.clone().unwrap_or(Levels::Round(self.contours.flatten().unwrap_or(CONTOURS)));
        let mut zoom = Style::default().zoom;
        self.zoom.iter().for_each(|&(axis, ends)| zoom[axis] = ends);
        Ok(Style {
            range: self.range,
            is_logarithmic: self.log,
            zoom,
            materials: self.materials.clone(),
            contours: has_contours.then(|| Contours { field: self.contours_of.clone(), levels }),
            arrows: self.arrows.as_ref().map(|given| vector(given, &[coloured], "--arrows")).transpose()?,
            deformation: displacement.transpose()?.map(|field| Deformation { field, scale: self.scale }),
            has_cell_edges: self.mesh,
            title: self.title.clone(),
        })
    }
}

impl ChartOptions {
    pub(super) fn applied_to(&self, mut chart: Chart) -> Chart {
        chart.is_logarithmic = [self.log_x, self.log || chart.is_logarithmic[1]];
        chart.title = self.title.clone().unwrap_or(chart.title);
        chart
    }
}

fn range(text: &str) -> Result<[f64; 2], &'static str> {
    match numbers(text).as_deref() {
        Some(&[low, high]) if low < high && (high - low).is_finite() => Ok([low, high]),
        _ => Err("give two rising numbers with a comma between them, such as 20,80"),
    }
}

fn levels(text: &str) -> Result<Levels, &'static str> {
    numbers(text).map(Levels::Given).ok_or("give numbers with commas between them, such as 20,40,60")
}

fn interval(text: &str) -> Result<(usize, [f64; 2]), &'static str> {
    let end = |text: &str, open: f64| if text.trim().is_empty() { Some(open) } else { number(text).ok() };
    let interval = text.split_once('=').and_then(|(name, ends)| {
        let (low, high) = ends.split_once(':')?;
        Some((axis(name).ok()?, [end(low, f64::NEG_INFINITY)?, end(high, f64::INFINITY)?]))
    });
    interval.filter(|(_, [low, high])| low < high).ok_or("give x, y or z and a rising range, such as x=0:0.5,y=-1:1")
}

/// Three numbers, or an axis with a sign.
pub(super) fn direction(text: &str) -> Result<Point, &'static str> {
    let (sign, name) =
        text.trim().strip_prefix('-').map_or((1.0, text.trim().trim_start_matches('+')), |name| (-1.0, name));
    let along = axis(name).ok().map(|axis| std::array::from_fn(|k| if k == axis { sign } else { 0.0 }));
    along.or_else(|| numbers(text)?.try_into().ok()).ok_or("give three numbers such as 1,-1,0.5, or an axis such as -y")
}
