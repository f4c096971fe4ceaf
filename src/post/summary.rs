//! What a result holds.

use super::extremes;
use super::sheet::{DIGITS, shown};
use super::snapshot::{Geometry, Snapshot};
use crate::io::{ResultFile, Table};
use crate::{Result, Shape};

/// Lines under headings.
#[derive(Default)]
struct Summary(Vec<String>);

impl Summary {
    fn add(&mut self, mut heading: &str, lines: impl IntoIterator<Item = String>) {
        self.0.extend(lines.into_iter().map(|line| format!("{:11}{line}", std::mem::take(&mut heading))));
    }

    fn add_named(&mut self, heading: &str, entries: Vec<(String, String)>) {
        let width = entries.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        self.add(heading, entries.into_iter().map(|(name, text)| format!("{name:width$}  {text}")));
    }
}

impl Snapshot {
    /// What it holds, in lines of text: the domain, the times, the range of each field, and what was measured.
    pub fn summary(&self, names: &[&str]) -> Result<String> {
        let (file, mut summary) = (&self.file, Summary::default());
        match &self.geometry {
            Geometry::SavedGrid(grid) => {
                summary.add("grid", [grid.shape.map(|n| n.to_string()).join(" x ") + " points"])
            }
            Geometry::Mesh(mesh) => {
                let counts = Shape::ALL.map(|shape| (shape, mesh.shapes().iter().filter(|&&own| own == shape).count()));
                let counts =
                    counts.iter().filter(|(_, count)| *count > 0).map(|(shape, count)| format!("{shape}: {count}"));
                let (cells, order) = (mesh.shapes().len(), mesh.order());
                summary.add("cells", [format!("{cells} ({}), at order {order}", Vec::from_iter(counts).join(", "))]);
                let labels = self.material_parts()?.into_iter().map(|(name, _)| name);
                summary.add("materials", [Vec::from_iter(labels.map(|name| format!("`{name}`"))).join(", ")]);
            }
        }
        summary.add("bounds", [self.extent()]);
        summary.add("ranks", [file.ranks()?.to_string()]);
        if file.has("case/overrides") {
            summary.add("set", file.texts("case/overrides")?);
        }
        if let Some(time) = self.time {
            let times = Vec::from_iter(self.result.steps()?.into_iter().map(|step| step.time));
            summary.add("saved", [format!("{} steps, at t = {}", times.len(), span(times))]);
            summary.add("time", [format!("{}, after {} steps", shown(time, DIGITS), file.scalar::<u64>("step")?)]);
        }
        let mut ranges = Vec::new();
        for field in self.fields(names)? {
            let values = field.drawn()?;
            ranges.push((field.scalar_name(), span(values.chunks(field.components).map(|value| field.scalar(value)))));
        }
        summary.add_named("fields", ranges);

        let history = file.history()?;
        let last = |name| history.iter().filter(move |table| table.name == name).flat_map(Table::last);
        for name in ["probes", "monitors", "flows"] {
            summary.add_named(name, last(name).map(|(column, value)| (column.into(), shown(value, DIGITS))).collect());
        }
        let residuals = file.read::<f64>("residuals")?;
        let solve = match Vec::from_iter(last("solver"))[..] {
            [(_, iterations), (_, residual)] => Some((iterations, residual)),
            _ => residuals.last().map(|&residual| (residuals.len() as f64, residual)),
        };
        let when = if self.time.is_some() { " in this step" } else { "" };
        let solve = solve.map(|(count, residual)| format!("{count}{when}, to a relative residual of {residual:.1e}"));
        summary.add("iterations", solve);
        Ok(summary.0.join("\n"))
    }
}

/// The range and the norm of each solution in a file from [`write_vectors`](crate::SparseMatrix::write_vectors).
pub fn summary_of_solutions(file: &ResultFile) -> Result<String> {
    let is_complex = !file.has("x");
    let name = if is_complex { "x_real" } else { "x" };
    let (mut values, mut summary) = (file.read::<f64>(name)?, Summary::default());
    if is_complex {
        values.iter_mut().zip(file.read::<f64>("x_imag")?).for_each(|(real, imaginary)| *real = real.hypot(imaginary));
    }
    let (columns, what) = (
        file.dimensions(name)?.get(1).map_or(1, |&columns| columns.max(1)),
        if is_complex { "complex, of modulus " } else { "" },
    );
    summary.add("unknowns", [(values.len() / columns).to_string()]);
    let describe = |column: usize| {
        let entries = values.iter().skip(column).step_by(columns).copied();
        let norm = entries.clone().map(|x| x * x).sum::<f64>().sqrt();
        ((column + 1).to_string(), format!("{what}{}, 2-norm {}", span(entries), shown(norm, DIGITS)))
    };
    summary.add_named("solution", (0..columns.min(values.len())).map(describe).collect());
    Ok(summary.0.join("\n"))
}

fn span(values: impl IntoIterator<Item = f64>) -> String {
    extremes(values).map(|end| shown(end, DIGITS)).join(" to ")
}
