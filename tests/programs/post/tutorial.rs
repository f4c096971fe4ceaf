//! The tutorial's commands print what it shows.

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

#[test]
fn its_commands_print_what_it_shows() {
    let (folder, page) =
        (tempfile::tempdir().unwrap(), fs::read_to_string(in_checkout("docs/guide/heat-sink.md")).unwrap());
    for (name, language) in [("sink.geo", Some("cpp")), ("sink.toml", Some("toml")), ("sink.msh", None)] {
        let text = fs::read_to_string(in_checkout("data/heat-sink").join(name)).unwrap();
        assert!(language.is_none_or(|language| page.contains(&format!("```{language}\n{text}```"))), "{name} differs");
        fs::write(folder.path().join(name), text).unwrap();
    }
    let programs = Path::new(env!("CARGO_BIN_EXE_halogrid")).parent().unwrap();
    let blocks = page.split("```console").skip(1).map(|block| block.split("```").next().unwrap());
    let sessions = Vec::from_iter(blocks.flat_map(|block| block.split("\n$ ").skip(1)));
    assert!(sessions.len() >= 10);
    for session in sessions {
        let (line, shown) = session.split_once('\n').unwrap_or((session, ""));
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("PATH=\"$0:$PATH\"; {line}")]).arg(programs).current_dir(&folder);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout).unwrap();
        for shown in shown.lines().filter(|&shown| shown != "...") {
            assert!(printed.lines().any(|line| is_as_shown(line, shown)), "{line} lacks\n{shown}\nin\n{printed}");
        }
    }
    for picture in ["sink.png", "warming.probes.png"] {
        assert!(fs::read(folder.path().join(picture)).unwrap().starts_with(b"\x89PNG"));
    }
}
