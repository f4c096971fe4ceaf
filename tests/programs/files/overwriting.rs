//! What an output may replace.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;

use super::{Folder, RUN};
use crate::command;

/// Each writes over what it wrote before.
const WRITERS: [&str; 8] = [
    "halogrid run bar.toml --device cpu --report report.json",
    "halogrid post bar.h5 export",
    "halogrid post bar.h5 values --at 0.3,0.4 -o values.csv",
    "halogrid post bar.h5 plot probes",
    "halogrid mesh bar.msh --report report.json",
    "halogrid doctor --device cpu --report report.json",
    "ex4p -m bar.msh --refine 0 --device cpu",
    "halogrid solve A.mtx --device cpu --output x.mtx",
];

#[test]
fn no_output_replaces_an_input_by_any_spelling() {
    let folder = Folder::with_bar();
    symlink("bar.msh", folder.path("link")).unwrap();
    symlink(".", folder.path("here")).unwrap();
    fs::hard_link(folder.path("bar.msh"), folder.path("twin")).unwrap();
    for path in ["bar.msh", "link", "here/./bar.msh", "twin"] {
        for program in [RUN, "poisson3d --mesh bar.msh --ranks 3", "ex4p -m bar.msh"] {
            folder.assert_refuses(&format!("{program} --output {path}"), "input");
            folder.assert_refuses(&format!("{program} --report {path}"), "input");
        }
        folder.assert_refuses(&format!("halogrid mesh bar.msh --report {path}"), "would be lost");
    }
    folder.assert_refuses(&format!("{RUN} --report bar.toml"), "is an input");
    for path in ["here/bar.flows.csv", "bar.steps"] {
        folder.assert_refuses(&format!("{RUN} --report {path}"), "different names");
    }
}

#[test]
fn an_earlier_output_that_has_become_an_input_is_kept() {
    let folder = Folder::with_bar();
    folder.run("ex4p -m bar.msh --refine 1 --ranks 2 --device cpu");
    folder.assert_refuses("ex4p -m mesh.000000", "is an input");
    folder.assert_refuses("ex4p -m mesh.000001", "is an input");
    folder.run("halogrid post ex4p.h5 export -o poisson3d.vtu");
    folder.run("poisson3d --mesh poisson3d.vtu --device cpu");
    folder.assert_refuses("halogrid post poisson3d.h5 export", "input");
}

#[test]
fn the_files_of_others_are_kept_even_if_they_look_like_ours() {
    let folder = Folder::with_bar();
    folder.run(&format!("{RUN} --output w.h5"));
    let other_hdf5 = tempfile::NamedTempFile::new().unwrap();
    hdf5::File::create(&other_hdf5).unwrap().create_group("fields").unwrap();
    let vtu = "<?xml version=\"1.0\"?>\n<VTKFile type=\"UnstructuredGrid\" version=\"1.0\">\n<UnstructuredGrid>\n";
    let mut blank_png = Vec::new();
    let mut encoder = png::Encoder::new(&mut blank_png, 64, 64);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header().and_then(|mut image| image.write_image_data(&[255; 3 * 64 * 64])).unwrap();
    let steady = &format!("{RUN} --set time=");
    for (name, bytes, line) in [
        ("bar.h5", &fs::read(&other_hdf5).unwrap()[..], RUN),
        ("bar.h5", b"notes", steady),
        ("bar.xdmf", b"<Xdmf Version=\"3.0\"><Domain/></Xdmf>\n", steady),
        ("bar.probes.csv", b"time,p,q\n0.0,20.5,21.5\n0.1,22.5,23.5\n", RUN),
        ("bar.flows.csv", b"time,left\n0.0,1.5\n", steady),
        ("12%3A30.h5", b"notes", "poisson3d --output 12:30.h5"),
        ("solution.h5", b"notes", "halogrid solve A.mtx"),
        ("x.mtx", b"%%MatrixMarket matrix array real general\n2 1\n1\n2\n", "halogrid solve A.mtx --output x.mtx"),
        ("r.json", b"{ \"ranks\": 2, \"converged\": true }", "poisson3d --report r.json"),
        ("bench.json", b"[]", "halogrid bench"),
        ("c.svg", b"<svg>\n<title>Mine</title>\n</svg>\n", "halogrid bench --chart c.svg"),
        ("mesh.000000", b"MFEM mesh v1.0\n\ndimension\n2\n", "ex4p"),
        ("sol.000002", b"FiniteElementSpace\nVDim: 1\nOrdering: 0\n\n0.5\n", "ex4p --ranks 3"),
        ("w.vtu", vtu.as_bytes(), "halogrid post w.h5 export"),
        ("w.png", &blank_png, "halogrid post w.h5 slice"),
        ("m.csv", b"x,y,z,measured\n0.5,0.5,0.0,20.5\n", "halogrid post w.h5 integrals -o m.csv"),
    ] {
        folder.write(name, bytes);
        folder.assert_refuses(line, &format!("{name} would be lost"));
        fs::remove_file(folder.path(name)).unwrap();
    }
    folder.assert_refuses("halogrid post w.h5 integrals -o w.probes.csv", "would be lost");
    folder.write("w.probes.csv", "time,p,q\n0.0,20.5,21.5\n");
    folder.assert_refuses(&format!("{RUN} --output w.h5"), "w.probes.csv would be lost");
}

#[test]
fn earlier_outputs_are_replaced_in_copies_and_from_the_last_release_too() {
    let folder = Folder::with_released_files();
    for line in WRITERS.iter().chain(&WRITERS) {
        folder.run(line);
    }
    let copy = Folder::copy_of(&folder.path(""));
    fs::remove_file(copy.path("bar.h5")).unwrap();
    for line in WRITERS {
        copy.run(line);
    }
}

#[test]
fn nothing_stale_stays_beside_a_new_result() {
    for time in ["--set time=", ""] {
        let folder = Folder::with_bar();
        let without_probes = format!("{RUN} {time} --set output.probes=");
        folder.run(&format!("{RUN} {time}"));
        folder.run(&without_probes);
        assert!(!folder.path("bar.probes.csv").exists() && folder.path("bar.flows.csv").exists());
        folder.write("bar.probes.csv", "time,measured\n0.0,20.5\n");
        folder.run(&without_probes);
        assert_eq!(folder.read("bar.probes.csv"), "time,measured\n0.0,20.5\n");
    }
    let folder = Folder::with_bar();
    folder.run("ex4p -m bar.msh --refine 1 --device cpu --ranks 3");
    folder.write("mesh.000007", "notes");
    folder.run("ex4p -m bar.msh --refine 1 --device cpu");
    folder.run("halogrid solve A.mtx --device cpu --output ex4p.h5");
    let names = ["A.mtx", "bar.msh", "bar.toml", "ex4p.h5", "mesh.000000", "mesh.000007", "sol.000000"];
    assert!(super::contents(&folder.path("")).keys().eq(names.map(Path::new)));
}

#[test]
fn empty_files_and_streams_take_an_output() {
    let folder = Folder::new();
    folder.write("u.h5", "");
    folder.write("log", "earlier\n");
    folder.run("poisson3d -n 3 --device cpu --output u.h5 --report /dev/null");
    // The link stands for `/dev/stdout`, which a failing test must not be able to replace.
    symlink("log", folder.path("stdout")).unwrap();
    let with_log = |line| {
        let log = File::options().append(true).open(folder.path("log")).unwrap();
        command(line).current_dir(folder.path("")).stdout(log).output().unwrap()
    };
    assert!(with_log("poisson3d -n 3 --device cpu --output /dev/null --report stdout").status.success());
    assert!(folder.read("log").starts_with("earlier\n{\n  \"unknowns\": 27,"), "{}", folder.read("log"));
    assert!(super::contents(&folder.path("")).keys().eq(["log", "stdout", "u.h5", "u.xdmf"].map(Path::new)));
    let refusal = with_log("poisson3d --output stdout");
    assert!(refusal.status.code() == Some(2) && String::from_utf8_lossy(&refusal.stderr).contains("messages go there"));
    assert!(folder.path("stdout").is_symlink());
}

#[test]
fn a_link_that_leads_nowhere_is_kept() {
    let folder = Folder::new();
    symlink("unmounted/file", folder.path("link")).unwrap();
    for options in ["--output link", "--output /dev/null --report link"] {
        folder.assert_refuses(&format!("poisson3d -n 3 --device cpu {options}"), "a link that leads nowhere");
        assert!(folder.path("link").is_symlink());
    }
}

#[test]
fn a_failed_write_to_standard_output_is_a_failure() {
    let folder = Folder::with_bar();
    for line in [
        &format!("{RUN} --ranks 3"),
        "halogrid post bar.h5 line --from 0,0 --to 1,1",
        "halogrid mesh bar.msh",
        "halogrid solve A.mtx --device cpu",
        "poisson3d -n 3 --device cpu",
        "ex4p --help",
    ] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let output = command(line).current_dir(folder.path("")).stdout(full).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && errors.contains("standard output cannot be written"), "{line}");
    }
}
