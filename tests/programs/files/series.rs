//! What may replace a series, and what may go on with it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::time::Duration;

use super::{Folder, RUN};
use crate::command;
use crate::post::assert_near;

const RESUME: &str = "halogrid run bar.toml --device cpu --threads 1 --resume --set time.end=0.3";

fn numbers(folder: &Folder, table: &str) -> Vec<f64> {
    let text = folder.read(&format!("bar.{table}.csv"));
    text.lines().skip(1).flat_map(|row| row.split(',')).map(|entry| entry.parse().unwrap()).collect()
}

#[track_caller]
fn assert_tables_are_unbroken(folder: &Folder) {
    let unbroken = Folder::with_bar();
    unbroken.run(&format!("{RESUME} --rtol 1e-12"));
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-6 * (1.0 + b.abs());
    for table in ["probes", "flows"] {
        let (found, expected) = (numbers(folder, table), numbers(&unbroken, table));
        assert!(found.len() == expected.len() && found.iter().zip(&expected).all(is_near), "{found:?} {expected:?}");
    }
}

#[test]
fn a_change_of_meaning_is_not_resumed() {
    let own = Folder::with_bar();
    own.run(RUN);
    let changes = [
        ("bar.toml", "p = [0.3, 0.4], q = [1.5, 0.5]", "q = [1.5, 0.5], p = [0.3, 0.4]", "has the probes"),
        (
            "bar.toml",
            "left.value = 1\nright.value = 0\ntop.value = 2",
            "top.value = 2\nleft.value = 1\nright.value = 0",
            "`top` counted",
        ),
        ("bar.msh", "11 \"left\"\n1 12 \"right\"", "11 \"right\"\n1 12 \"left\"", "give the same"),
        ("bar.msh", "1 \"a\"\n2 2 \"b\"", "1 \"b\"\n2 2 \"a\"", "regions differ"),
        (
            "bar.msh",
            "4 3 2 1 1 1 2 5 4\n5 3 2 3 1 1 2 5 4\n6 3 2 2",
            "4 3 2 2 1 1 2 5 4\n5 3 2 3 1 1 2 5 4\n6 3 2 1",
            "regions differ",
        ),
        ("bar.msh", "2 1 0 0", "2 1.1 0 0", "another mesh"),
    ];
    for (file, from, to, cause) in changes {
        for (folder, ranks) in [(Folder::copy_of(&own.path("")), 3), (Folder::with_released_files(), 1)] {
            folder.edit(file, from, to);
            folder.assert_refuses(&format!("{RESUME} --ranks {ranks}"), cause);
        }
    }
    own.edit("bar.msh", "13 3 5 4", "13 3 6 5");
    own.assert_refuses(RESUME, "boundaries differ");
}

#[test]
fn materials_that_overlap_keep_their_order() {
    let folder = Folder::with_bar();
    // A third square, which is in `b` alone.
    folder.edit("bar.msh", "$Nodes\n6\n", "$Nodes\n8\n7 3 0 0\n8 3 1 0\n");
    folder.edit("bar.msh", "$Elements\n7\n", "$Elements\n8\n8 3 2 2 4 3 7 8 6\n");
    folder.run(RUN);
    let (both, b) = ("both = { conductivity = 1, capacity = 1 }\n", "b = { conductivity = 3, capacity = 1 }\n");
    folder.edit("bar.toml", &format!("{both}{b}"), &format!("{b}{both}"));
    for ranks in [1, 3] {
        folder.assert_refuses(&format!("{RESUME} --ranks {ranks}"), "`b` counted, and now `both` does");
    }
}

#[test]
fn an_edit_without_meaning_is_resumed() {
    let folder = Folder::with_bar();
    folder.run(RUN);
    folder.edit(
        "bar.toml",
        "left.value = 1\nright.value = 0",
        "# These do not meet.\nright.value = 0.0\nleft.value = 1",
    );
    folder.run(&format!("{RESUME} --ranks 3"));
    assert_tables_are_unbroken(&folder);
}

#[test]
fn a_series_of_the_last_release_is_resumed() {
    let folder = Folder::with_released_files();
    let (probes, old) = (folder.read("bar.probes.csv"), folder.table("bar.h5 values --at 0.3,0.4"));
    let stored = folder.read("values.csv");
    assert_near(&old[0], &Vec::from_iter(stored.lines().nth(1).unwrap().split(',').map(|x| x.parse().unwrap())));
    folder.run(RESUME);
    assert!(folder.read("bar.probes.csv").starts_with(&probes) && numbers(&folder, "probes").len() == 4 * 3);
    assert_near(&folder.table("bar.h5 values --at 0.3,0.4 --time 0.1")[0], &old[0]);
    assert_near(&folder.table("bar.h5 values --at 0.3,0.4")[0][3..4], &numbers(&folder, "probes")[10..11]);
}

#[test]
fn deleted_steps_do_not_stop_a_series_or_leave_gaps_in_its_tables() {
    let folder = Folder::with_bar();
    folder.run(&format!("{RUN} --set time.end=0.2"));
    fs::remove_file(folder.path("bar.steps/1/step-000001.h5")).unwrap();
    assert!(folder.run(RESUME).contains("1 of the 3 steps"));
    folder.run(RESUME);
    assert_tables_are_unbroken(&folder);
    assert!(folder.run("halogrid post bar.h5").contains("3 steps, at t = 0 to 0.3"));
}

#[test]
fn a_later_end_does_not_change_how_often_steps_are_saved() {
    let folder = Folder::with_bar();
    let small = "--set mesh.refine=0 --set physics.order=1";
    folder.run(&format!("{RUN} {small} --set time.end=4"));
    folder.run(&format!("{RESUME} {small} --set time.end=5"));
    assert!(folder.run("halogrid post bar.h5").contains("26 steps, at t = 0 to 5"));
    folder.run("halogrid post bar.h5 --time 4.4");
}

#[test]
fn only_its_own_case_replaces_a_series() {
    let folder = Folder::with_bar();
    folder.run(RUN);
    for line in [&format!("{RUN} --set time="), "poisson3d --output bar.hdf5", "halogrid solve A.mtx --output bar.h5"] {
        folder.assert_refuses(line, "bar.h5 is a series in time");
    }
    folder.assert_refuses("poisson3d --output bar.steps/1/step-000000.h5", "would be lost");
    for name in ["bar.toml", "bar.msh"] {
        folder.write(&format!("copper/{name}"), folder.read(name));
    }
    folder.assert_refuses("halogrid run copper/bar.toml", "is a series of the case");
    let moved = Folder::copy_of(&folder.path(""));
    moved.edit("bar.toml", "conductivity = 3", "conductivity = 4");
    moved.run(RUN);
    assert!(!moved.path("bar.steps/1").exists());
}

#[test]
fn a_running_series_is_not_disturbed() {
    let folder = Folder::with_bar();
    let mut endless = command(&format!("{RUN} --set time.end=1e7"));
    let mut running = endless.current_dir(folder.path("")).stdout(Stdio::null()).spawn().unwrap();
    while !folder.path("bar.solver.csv").exists() && running.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(5));
    }
    let attempts = [RUN, &format!("{RUN} --set time="), "poisson3d --output bar.h5"].map(|line| folder.attempt(line));
    running.kill().and_then(|()| running.wait()).unwrap();
    for (status, text) in attempts {
        assert!(status == Some(2) && text.contains("another run is writing"), "{text}");
    }
}

#[test]
fn a_new_series_deletes_only_what_it_has_set_aside() {
    let folder = Folder::with_bar();
    folder.run(RUN);
    fs::copy(folder.path("bar.h5"), folder.path("bar.earlier-1.h5")).unwrap();
    folder.write("bar.earlier-2.xdmf", "notes");
    folder.run(RUN);
    folder.write("bar.steps/2/notes", "notes");
    folder.run(RUN);
    folder.run("halogrid post bar.earlier-1.h5 --time 0");
    assert_eq!([folder.read("bar.earlier-2.xdmf"), folder.read("bar.steps/2/notes")], ["notes"; 2]);
    assert!(!folder.path("bar.steps/2/mesh.h5").exists() && !folder.path("bar.earlier-3.h5").exists());
}

#[test]
fn a_block_of_zeros_among_the_texts_is_told_as_damage() {
    let folder = Folder::with_bar();
    folder.run(&format!("{RUN} --set time="));
    let heap = fs::read(folder.path("bar.h5")).unwrap().windows(4).position(|bytes| bytes == b"GCOL").unwrap();
    let file = File::options().write(true).open(folder.path("bar.h5")).unwrap();
    file.write_all_at(&[0; 512], heap as u64 + 16).unwrap();
    folder.assert_refuses("halogrid post bar.h5", "damaged");
}
