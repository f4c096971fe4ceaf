//! The statistics that a configuration asks for. Scripts look for AMGX's labels, so those are kept.

use std::fmt::Write;

use super::run::Record;

pub(super) fn solve_stats(Record { iterations, history, report, .. }: &Record) -> String {
    let (Some(first), Some(last)) = (history.first(), history.last()) else { return String::new() };
    let columns =
        |values: &mut dyn Iterator<Item = f64>| String::from_iter(values.map(|value| format!("{value:>15.6e}")));
    let ratios = |later: &[f64], earlier: &[f64], steps: usize| {
        let ratio = |(later, earlier): (&f64, &f64)| if *earlier > 0.0 { later / earlier } else { 0.0 };
        columns(&mut later.iter().zip(earlier).map(ratio).map(|ratio| ratio.powf(1.0 / steps.max(1) as f64)))
    };
    let mut text = report.as_ref().map_or(String::new(), |report| format!("{}, on {}\n", report.method, report.device));
    text += &format!("{:>8}{:>3$}{:>3$}\n", "iter", "residual", "rate", 15 * first.len());
    text += &format!("{:>8}{}\n", "Ini", columns(&mut first.iter().copied()));
    for (iteration, pair) in history.windows(2).enumerate() {
        _ = writeln!(text, "{iteration:>8}{}{}", columns(&mut pair[1].iter().copied()), ratios(&pair[1], &pair[0], 1));
    }
    text + &format!(
        "Total Iterations: {iterations}\nAvg Convergence Rate: {}\nFinal Residual: {}\nTotal Reduction in Residual: {}",
        ratios(last, first, history.len() - 1),
        columns(&mut last.iter().copied()),
        ratios(last, first, 1),
    )
}

pub(super) fn timings(setup: f64, solve: f64, iterations: usize) -> String {
    let (total, each) = (setup + solve, solve / iterations.max(1) as f64);
    format!(
        "Total Time: {total:.6}\n    setup: {setup:.6} s\n    solve: {solve:.6} s\n    \
         solve(per iteration): {each:.6} s"
    )
}
