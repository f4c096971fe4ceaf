//! The commands of the guide's pages print what those show.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::common::in_checkout;

/// Whether the words of a line are those shown. Numbers may differ by the solver's tolerance.
fn is_as_shown(line: &str, shown: &str) -> bool {
    let [words, expected] = [line, shown].map(|line| Vec::from_iter(line.split([' ', ',']).filter(|w| !w.is_empty())));
    let is_same = |(word, expected): (&&str, &&str)| match (word.parse::<f64>(), expected.parse::<f64>()) {
        (Ok(found), Ok(expected)) => (found - expected).abs() <= 1e-5 * expected.abs(),
        _ => word == expected,
    };
    words.len() == expected.len() && words.iter().zip(&expected).all(is_same)
}

/// Runs the commands of a page in an empty folder, and checks that it quotes its example's files as they are.
fn follow(name: &str) {
    let page = fs::read_to_string(in_checkout(&format!("docs/guide/{name}.md"))).unwrap();
    let blocks = |language: &str| {
        let starts = page.split("```").skip(1).step_by(2);
        Vec::from_iter(starts.filter_map(|block| block.strip_prefix(language)))
    };
    let (temporary, programs) =
        (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_BIN_EXE_halogrid")).parent().unwrap());
    let mut folder = temporary.path().to_path_buf();
    for session in blocks("console").iter().flat_map(|block| block.split("\n$ ").skip(1)) {
        let session = session.replace("\\\n", "");
        let (line, shown) = session.split_once('\n').unwrap_or((&session, ""));
        if let Some(name) = line.strip_prefix("cd ") {
            folder.push(name);
            continue;
        }
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("PATH=\"$0:$PATH\"; {line}")]).arg(programs).current_dir(&folder);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout).unwrap();
        for shown in shown.lines().filter(|&shown| shown != "...") {
            assert!(printed.lines().any(|line| is_as_shown(line, shown)), "{line} lacks\n{shown}\nin\n{printed}");
        }
    }
    let files = Vec::from_iter(fs::read_dir(&folder).unwrap().flat_map(|entry| fs::read(entry.unwrap().path())));
    for quote in [blocks("toml\n").first(), blocks("cpp\n").first()].into_iter().flatten() {
        assert!(files.iter().any(|file| file == quote.as_bytes()), "no file of the example is\n{quote}");
    }
    assert!(files.iter().filter(|file| file.starts_with(b"\x89PNG")).count() >= page.matches("![").count());
}

#[test]
fn the_heat_sink() {
    follow("heat-sink");
}

#[test]
fn an_equation() {
    follow("equation");
}

#[test]
fn thermal_stress() {
    follow("thermal-stress");
}

#[test]
fn a_coil() {
    follow("coil");
}

#[test]
fn an_aquifer() {
    follow("aquifer");
}
