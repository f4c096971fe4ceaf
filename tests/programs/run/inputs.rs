//! Case files as people write them, and as they should not.

use std::fs;

use super::{case_in, errors, number, sample, solve, solve_in};
use crate::common::{assert_close, in_checkout};

#[test]
fn mistakes_are_refused_with_their_line_and_a_cure() {
    let edits = [
        ("file = \"", "file = \"C:\\Users\\", "a backslash begins an escape, so write paths with `/`"),
        ("file = \"", "file = \"meshes\\t", "with a control character; in double quotes a backslash"),
        (
            "conductivity = 400",
            "conductivty = 400",
            "case.toml:15: materials.\"copper bar\".conductivty is unknown; did you mean `conductivity`?",
        ),
        (
            "copper bar",
            "coper bar",
            "case.toml:14: materials.\"coper bar\" is not in the mesh; did you mean `copper bar`?",
        ),
        (
            "cold end\"]",
            "cold_end\"]",
            "case.toml:20: boundaries.cold_end is not in the mesh; did you mean `cold end`?",
        ),
        (
            "[materials.foam]\nconductivity = 0.04",
            "",
            "the part `foam` of the mesh has no material; add [materials.foam]",
        ),
        ("0.04", "-0.04", "case.toml:12: materials.foam.conductivity is -0.04; it must be positive"),
        ("0.04", "\"x - 5\"", "case.toml:12: materials.foam.conductivity is -4."),
        ("0.04", "0,04", "case.toml:12: "),
        ("0.04", "nan", "must be finite"),
        ("0.04", "[1, 2]", "has 2 entries, but the mesh has 3"),
        ("0.04", "[[1, 2, 0], [2, 1, 0], [0, 0, 1]]", "positive definite"),
        ("0.04", "[[2, 1, 0], [1.000001, 2, 0], [0, 0, 1]]", "it must be symmetric"),
        ("0.04", "\"E\"", "`E` is unknown"),
        ("0.04", "\"1 + t\"", "the case is steady"),
        ("\"heat\"", "\"haet\"", "case.toml:8: physics.kind is \"haet\", which is unknown; did you mean `heat`?"),
        ("[physics]", "[phisics]", "did you mean `physics`?"),
        ("value = 0", "value = 0\nflux = 1", "case.toml:22: boundaries.\"cold end\".flux cannot go with"),
        ("value = 0", "convection = 5", "needs `ambient`"),
        ("value = ", "flux = ", "no steady state"),
        ("value = 0", "value = 0\n[time]\nstep = 1\nend = 2", "needs `capacity`"),
        ("value = 0", "value = 0\n[output.probes]\nfar = [9, 9, 9]", "case.toml:23: output.probes.far lies outside"),
        ("[mesh]", "format_version = 2\nnovelty = 1\n[mesh]", "case.toml:3: format_version is 2, and this Halogrid"),
        ("two_materials", "absent", "case.toml:4: mesh.file: "),
    ];
    let overrides = [
        ("--set mesh.refin=1 --ranks 3", "--set: mesh.refin is unknown; did you mean `refine`?"),
        ("--set mesh.refine=1.5", "a whole number"),
        ("--set parameters.power=2", "is no parameter of the case"),
        ("--set refine", "give KEY=VALUE"),
    ];
    let edits = edits.map(|(old, new, message)| (sample("wall").replace(old, new), "", message));
    for (case, options, message) in
        edits.into_iter().chain(overrides.map(|(options, message)| (sample("wall"), options, message)))
    {
        let folder = tempfile::tempdir().unwrap();
        let output = case_in(folder.path(), &case, options).output().unwrap();
        assert!(output.status.code() == Some(2) && errors(&output).contains(message), "{message}: {}", errors(&output));
        assert_eq!(folder.path().read_dir().unwrap().count(), 1, "{message}");
    }
}

#[test]
fn a_tensor_is_symmetric_but_for_round_off() {
    let case =
        "mesh.box = { size = [1, 1, 1], cells = [2, 2, 2] }\nboundaries.xmin.value = 1\nboundaries.xmax.value = 0";
    for (kind, key) in [("heat", "conductivity"), ("darcy", "permeability")] {
        let tensor = "[[1, 0, 1e-17], [0, 1e-6, 1e-16], [-2e-17, 0, 1e-6]]";
        let report = solve(&format!("{case}\nphysics.kind = '{kind}'\nmaterials.'*'.{key} = {tensor}"), "");
        assert_close(number(&report, "boundary_flow/xmax"), 1.0, 1e-8, kind);
    }
}

#[test]
fn the_way_in_which_files_are_saved_changes_nothing() {
    let (folder, expected) =
        (tempfile::tempdir().unwrap(), number(&solve(&sample("wall"), ""), "boundary_flow/cold end"));
    let mesh = in_checkout("data/awkward/two_materials.msh").display().to_string();
    let saved = |text: String| {
        let text = text.replace("copper bar", "cuivre & <étain>").replace("cold end", "=côté, froid");
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
    };
    fs::write(folder.path().join("ma pièce.msh"), saved(fs::read_to_string(&mesh).unwrap())).unwrap();
    let case = sample("wall").replace(&mesh, "ma pièce.msh").replace("refine = 1", "\tRefine\t=\t1.0");
    let case = format!("Format_Version = 1\n{case}");
    let report = solve_in(folder.path(), &saved(case.replace("\"heat\"", "'Heat'").replace("400", "\"4e2\"")), "");
    assert_close(number(&report, "boundary_flow/=côté, froid"), expected, 1e-12, "");
    assert!(fs::read_to_string(folder.path().join("case.flows.csv")).unwrap().contains(",\"'=côté, froid\""));
}
