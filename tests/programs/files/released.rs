//! What release 1ca9a5c wrote still opens, and means the same.

use super::{Folder, contents};
use crate::common::in_checkout;
use crate::post::assert_near;

fn released() -> Folder {
    Folder::copy_of(&in_checkout("data/stored-1ca9a5c"))
}

/// Checks the columns and the values that `halogrid post` finds in `NAME.h5` against those that the release found.
#[track_caller]
fn assert_stored_values(folder: &Folder, name: &str, options: &str) {
    let found = folder.table(&format!("{name}.h5 values --at 0.3,0.4,0.6 {options}"));
    let stored = folder.read(&format!("{name}.values.csv"));
    let (header, row) = stored.trim_end().split_once('\n').unwrap();
    assert_eq!((folder.read("table.csv").lines().next(), found.len()), (Some(header), 1));
    assert_near(&found[0], &Vec::from_iter(row.split(',').map(|value| value.parse().unwrap())));
}

#[test]
fn each_kind_of_result_gives_its_values() {
    let folder = released();
    for name in ["series", "darcy", "grid", "hdiv"] {
        assert_stored_values(&folder, name, "");
    }
}

#[test]
fn the_solution_of_a_matrix_has_its_size_and_norm() {
    let summary = released().run("halogrid post solution.h5");
    assert!(summary.contains("unknowns   624\n") && summary.contains("2-norm 25.7230336"), "{summary}");
}

#[test]
fn the_series_is_resumed_and_keeps_its_steps() {
    for ranks in [1, 2] {
        let folder = released();
        let (steps, probes) = (contents(&folder.path("series.steps/1")), folder.read("series.probes.csv"));
        folder.run(&format!("halogrid run series.toml --device cpu --ranks {ranks} --resume --set time.end=0.2"));

        let resumed = folder.read("series.probes.csv");
        let (time, middle) = resumed.lines().last().unwrap().split_once(',').unwrap();
        assert!(time == "0.2" && (middle.parse::<f64>().unwrap() - 0.610723).abs() < 1e-6, "{resumed}");
        assert!(resumed.starts_with(&probes) && contents(&folder.path("series.steps/1")) == steps);
        assert!(folder.run("halogrid post series.h5").contains("5 steps, at t = 0 to 0.2"));
        assert_stored_values(&folder, "series", "--time 0.1");
    }
}
