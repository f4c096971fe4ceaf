//! The results as an SVG image: for each row, the peer's bar above ours.

use std::fmt::{self, Formatter};
use std::fs::File;
use std::path::Path;

use halogrid::io::{FileKind, first_lines, xml_text};

use super::results::{Results, Row, Verdict};

const WIDTH: usize = 760;
const LINE: usize = 18;
const ROW: usize = 38;
const MARGIN: f64 = 8.0;
const BARS_LEFT: f64 = 110.0;
const LONGEST_BAR: f64 = 390.0;

// There is no background. Each colour has a contrast of about 4 on white and on near-black.
const GREY: &str = "#767e88";
const BLUE: &str = "#2f81f7";

const HEADING: &str = "Set-up + solve on";

pub(super) const CHART_FILE: FileKind = FileKind { name: "chart", is_own: &is_chart };

fn is_chart(path: &Path) -> bool {
    first_lines(File::open(path)).lines().nth(1).is_some_and(|line| line.starts_with(&format!("<title>{HEADING} ")))
}

/// Displayed, it is the SVG file.
pub(super) struct BarChart<'a>(pub(super) &'a Results);

impl fmt::Display for BarChart<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self(results) = self;
        let heading = format!("{HEADING} {}, the best of {}", results.device, results.repeat);
        let notes = Vec::from_iter(
            ["Shorter is better. Each pair of bars has its own scale."]
                .into_iter()
                .chain(results.caveat.split_inclusive(". ")),
        );
        let rows: usize = results.tables().map(|(_, rows)| 1 + rows.len()).sum();
        let height = ROW * rows + LINE * (notes.len() + 2);
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" font-size="12" fill="{GREY}">"#
        )?;
        writeln!(f, "<title>{}</title>", escaped(&heading))?;
        let mut y = LINE;
        text(f, MARGIN, y, r#" font-size="14""#, &heading)?;
        for (table, rows) in results.tables() {
            text(f, MARGIN, y + ROW - 8, r#" font-size="15" font-weight="bold""#, table.title())?;
            y += ROW;
            for row in rows {
                draw(f, y, row)?;
                y += ROW;
            }
        }
        for (line, note) in (1..).zip(notes) {
            text(f, MARGIN, y + line * LINE, "", note.trim_end())?;
        }
        writeln!(f, "</svg>")
    }
}

/// Only a right answer earns a bar.
fn draw(f: &mut Formatter, top: usize, row: &Row) -> fmt::Result {
    let middle = top + 20;
    text(f, MARGIN, middle, r#" font-size="13""#, row.case)?;
    let seconds = match &row.verdict {
        Verdict::Right(run) => run.seconds(),
        Verdict::Wrong(_) => return text(f, BARS_LEFT, middle, "", "wrong answer"),
        Verdict::Skipped { .. } => return text(f, BARS_LEFT, middle, "", "skipped"),
        Verdict::Failed { .. } => return text(f, BARS_LEFT, middle, "", "failed"),
    };
    let ours = format!("{:.1} ms, Halogrid", 1e3 * seconds);
    let Some(peer) = row.peer else {
        return text(f, BARS_LEFT, middle, "", &format!("{ours}; no peer ran on this mesh"));
    };
    let (longer, shorter) = (seconds.max(peer.seconds), seconds.min(peer.seconds));
    let theirs = format!("{:.0} ms, {}", 1e3 * peer.seconds, peer.name);
    bar(f, top + 2, peer.seconds / longer, GREY, &theirs)?;
    let side = if seconds <= peer.seconds { "faster" } else { "slower" };
    bar(f, top + 17, seconds / longer, BLUE, &format!("{ours}: {:.1}× {side}", longer / shorter))
}

fn bar(f: &mut Formatter, top: usize, share: f64, colour: &str, label: &str) -> fmt::Result {
    let (width, fill) = (share * LONGEST_BAR, format!(r#" fill="{colour}""#));
    writeln!(f, r#"<rect x="{BARS_LEFT}" y="{top}" width="{width:.1}" height="13"{fill}/>"#)?;
    text(f, BARS_LEFT + width + 6.0, top + 11, &fill, label)
}

fn text(f: &mut Formatter, x: f64, y: usize, attributes: &str, content: &str) -> fmt::Result {
    writeln!(f, r#"<text x="{x:.1}" y="{y}"{attributes}>{}</text>"#, escaped(content))
}

/// XML has no spelling for most control characters.
fn escaped(text: &str) -> String {
    xml_text(&text.replace(char::is_control, " "))
}

#[test]
fn a_device_name_stays_text() {
    let chart = BarChart(&Results::new("cpu <b>R&D\0".into(), 1, "")).to_string();
    assert!(chart.contains("cpu &lt;b&gt;R&amp;D ") && !chart.contains("<b>"), "{chart}");
}
