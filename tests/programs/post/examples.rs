//! `halogrid example`. The guide's pages run the cases.

use std::fs;

use super::Folder;
use crate::common::in_checkout;

#[test]
fn each_folder_is_listed_and_written() {
    let folder = Folder::new();
    let list = folder.run("halogrid example");
    assert_eq!(list.lines().count(), fs::read_dir(in_checkout("data/examples")).unwrap().count());
    for (name, summary) in list.lines().map(|line| line.split_once(' ').unwrap()) {
        assert!(summary.ends_with('.'), "the case of {name} must open with a sentence");
        assert!(folder.run(&format!("halogrid example {name}")).contains("halogrid run"));
        for file in fs::read_dir(folder.path(name)).unwrap().map(Result::unwrap) {
            let source = in_checkout("data/examples").join(name).join(file.file_name());
            assert_eq!(fs::read(file.path()).unwrap(), fs::read(source).unwrap());
        }
    }
    let (status, text) = folder.attempt("halogrid example ../turbine");
    assert!(status == Some(2) && text.contains(list.trim_end()), "{text}");
}

#[test]
fn no_file_is_replaced() {
    let folder = Folder::new();
    folder.run("halogrid example heat-sink");
    fs::remove_file(folder.path("heat-sink/sink.geo")).unwrap();
    folder.run("halogrid example heat-sink");

    fs::remove_file(folder.path("heat-sink/sink.geo")).unwrap();
    fs::write(folder.path("heat-sink/sink.toml"), "# mine").unwrap();
    fs::write(folder.path("reactor"), "notes").unwrap();
    for (name, cause) in [("heat-sink", "sink.toml differs"), ("reactor", "cannot be made")] {
        let (status, text) = folder.attempt(&format!("halogrid example {name}"));
        assert!(status == Some(2) && text.contains(cause), "{text}");
    }
    assert_eq!([folder.read("heat-sink/sink.toml"), folder.read("reactor")], ["# mine", "notes"]);
    assert!(!folder.path("heat-sink/sink.geo").exists());
}
