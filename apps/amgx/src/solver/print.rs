//! The statistics that a configuration asks for. Scripts look for AMGX's labels and columns, so those are kept.

use std::fmt::Write;

use super::run::Record;

/// The line above and below the table of residuals.
const RULE: &str = "         ----------------------------------------------------------------------";

pub(super) fn solve_stats(Record { iterations, history, report, .. }: &Record) -> String {
    let (Some(first), Some(last)) = (history.first(), history.last()) else { return String::new() };
    let gigabytes = report.as_ref().and_then(|report| report.peak_device_bytes).unwrap_or(0) as f64 / 1e9;
    let mut text = report.as_ref().map_or(String::new(), |report| format!("{}, on {}\n", report.method, report.device));
    let width = 15 * first.len();
    _ = writeln!(text, "{:>15}{:>20}{:>width$}{:>width$}\n{RULE}", "iter", "Mem Usage (GB)", "residual", "rate");
    _ = writeln!(text, "{:>15}{gigabytes:>20.4}{}", "Ini", scientific(first));
    for (iteration, pair) in history.windows(2).enumerate() {
        let rates = fixed(&rates(&pair[1], &pair[0], 1));
        _ = writeln!(text, "{iteration:>15}{gigabytes:>20.4}{}{rates}", scientific(&pair[1]));
    }
    _ = writeln!(text, "{RULE}\n         Total Iterations: {iterations}");
    _ = writeln!(text, "         Avg Convergence Rate: {}", fixed(&rates(last, first, history.len() - 1)));
    _ = writeln!(text, "         Final Residual: {}", scientific(last));
    _ = writeln!(text, "         Total Reduction in Residual: {}", scientific(&rates(last, first, 1)));
    text + &format!("         Maximum Memory Usage: {gigabytes:>15.3} GB\n{RULE}")
}

/// The mean factor by which each norm has changed in one of so many `steps`.
fn rates(later: &[f64], earlier: &[f64], steps: usize) -> Vec<f64> {
    let ratio = |(later, earlier): (&f64, &f64)| if *earlier > 0.0 { later / earlier } else { 0.0 };
    later.iter().zip(earlier).map(ratio).map(|ratio| ratio.powf(1.0 / steps.max(1) as f64)).collect()
}

fn fixed(values: &[f64]) -> String {
    values.iter().map(|value| format!("{value:>15.4}")).collect()
}

/// As C prints them, with a sign and two digits in the exponent.
fn scientific(values: &[f64]) -> String {
    let column = |value: &f64| {
        let text = format!("{value:.6e}");
        match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
            Some((digits, exponent)) => format!("{:>15}", format!("{digits}e{exponent:+03}")),
            None => format!("{text:>15}"),
        }
    };
    values.iter().map(column).collect()
}

pub(super) fn timings(setup: f64, solve: f64, iterations: usize) -> String {
    let (total, each) = (setup + solve, solve / iterations.max(1) as f64);
    format!(
        "Total Time: {total:.6}\n    setup: {setup:.6} s\n    solve: {solve:.6} s\n    \
         solve(per iteration): {each:.6} s"
    )
}
