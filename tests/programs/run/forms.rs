//! Cases of the kind `form`.

use std::fs;

use super::{case_in, errors, number, solve, solve_in};
use crate::common::assert_close;

const BEAM: &str = r#"
[mesh]
box = { size = [2, 1], cells = [4, 2] }
[physics]
kind = "form"
residual = "inner(stress, grad(test(u)))"
[parameters]
stress = "young*sym(grad(u))"
[fields]
u = { space = "H1", order = 2, components = 2 }
[materials."*"]
young = 100
[materials.stiff]
where = "x > 1"
young = 400
residual = "-3*test(u).x"
[boundaries.xmin]
value.u.x = 0
[boundaries.ymin]
value.u.y = 0
[output.fields]
sigma = "stress"
[output.monitors]
left = { mean = "stress", on = "xmin" }
most = { max = "u.x", in = "stiff" }
"#;

#[test]
fn materials_reactions_and_outputs_reach_the_report_and_the_result() {
    let folder = tempfile::tempdir().unwrap();
    let report = solve_in(folder.path(), BEAM, "--ranks 2");
    assert_close(number(&report, "monitors/left/0/0"), 3.0, 1e-8, "the stress");
    assert_close(number(&report, "monitors/most"), 3.0 / 100.0 + 1.5 / 400.0, 1e-8, "the displacement");
    assert_close(number(&report, "reactions/xmin/0"), -3.0, 1e-8, "the support");
    let table = fs::read_to_string(folder.path().join("case.monitors.csv")).unwrap();
    assert!(table.starts_with("time,left.xx,left.xy,left.yx,left.yy,most\n"), "{table}");

    let mut post =
        crate::command("halogrid post case.h5 line --from 1.25,0.3 --to 1.5,0.3 --points 2 --field sigma.xx");
    let output = post.current_dir(folder.path()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    let last = text.trim().rsplit([',', ' ']).next().and_then(|word| word.parse().ok());
    assert_close(last.unwrap_or_else(|| panic!("{text}{}", errors(&output))), 1.5, 1e-6, "the stored stress");
}

#[test]
fn mistakes_name_their_line() {
    for (from, to, expected) in [
        (
            "young*sym",
            "yuong*young*sym",
            "case.toml:8: parameters.stress has a mistake in column 1 of the formula: `yuong` is unknown; did you mean `young`?",
        ),
        (
            "young = 400",
            "Young = 400",
            "case.toml:15: materials.stiff.Young is a name that no expression uses; did you mean `young`?",
        ),
        ("value.u.x", "value.v.x", "case.toml:18: boundaries.xmin.value.v is no field"),
        (
            "value.u.y = 0",
            "value.u.z = 0",
            "case.toml:20: boundaries.ymin.value.u.z is for `u.z`, but `u` has no such component",
        ),
        ("\"H1\"", "\"h2\"", "case.toml:10: fields.u.space is \"h2\", which is unknown"),
        ("in = \"stiff\"", "in = \"soft\"", "case.toml:25: output.monitors.most.in is not in the mesh"),
        ("max = ", "value = ", "case.toml:25: output.monitors.most needs one of"),
        ("sigma =", "u =", "case.toml:22: output.fields.u has the name of a field"),
        (
            "[output.fields]",
            "[boundaries.left]\nwhere = \"x < 0.01\"\nvalue.u = 0\n[output.fields]",
            "case.toml:17: boundaries.xmin has no effect, as the values of other boundaries such as `left`",
        ),
        (
            "value.u.x = 0",
            "value.u = 0\n[boundaries.load]\nwhere = \"x < 0.01\"\nresidual = \"test(u).y\"",
            "case.toml:19: boundaries.load has no effect",
        ),
        (
            "[boundaries.xmin]",
            "[materials.most]\nwhere = \"x > 0.5\"\nyoung = 1\n[boundaries.xmin]",
            "case.toml:13: materials.stiff has no effect, as later materials such as `most`",
        ),
        (
            "[parameters]",
            "[tables]\nf = { points = [[1, 2], [1, 3]] }\n[parameters]",
            "case.toml:8: tables.f.points is refused: point 2",
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let output = case_in(folder.path(), &BEAM.replace(from, to), "--ranks 2").output().unwrap();
        assert!(output.status.code() == Some(2) && errors(&output).contains(expected), "{to}: {}", errors(&output));
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn tables_on_the_same_faces_may_act_on_different_components() {
    let load = "[boundaries.shear]\nwhere = \"x < 0.01\"\nresidual = \"2*test(u).y\"\n[output.fields]";
    let report = solve(&BEAM.replace("[output.fields]", load), "--ranks 3");
    assert_close(number(&report, "reactions/ymin/1"), 2.0, 1e-8, "the support");
}

#[test]
fn a_series_is_resumed_only_if_the_same_values_count() {
    let tables =
        ["[boundaries.xmin]\nvalue.u = 1\n", "[boundaries.ymin]\nvalue.u = 2\n", "[boundaries.ymax]\nvalue.v = 3\n"];
    let case = |order: [usize; 3]| {
        "[mesh]\nbox = { size = [1, 1], cells = [2, 2] }\n[time]\nstep = 1\nend = 1\n\
         [fields]\nu = { space = \"h1\" }\nv = { space = \"h1\" }\n\
         [physics]\nkind = \"form\"\nresidual = \"dt(u)*test(u) + (dt(v) - u)*test(v)\"\n"
            .to_string()
            + &order.map(|index| tables[index]).concat()
    };
    let folder = tempfile::tempdir().unwrap();
    solve_in(folder.path(), &case([0, 1, 2]), "");
    let output = case_in(folder.path(), &case([1, 0, 2]), "--resume --set time.end=2").output().unwrap();
    assert!(output.status.code() == Some(2) && errors(&output).contains("`ymin` counted"), "{}", errors(&output));
    assert_eq!(number(&solve_in(folder.path(), &case([2, 0, 1]), "--resume --set time.end=2"), "steps"), 2.0);
}

#[test]
fn a_form_whose_matrix_cannot_fit_is_refused_before_the_mesh_is_refined() {
    // 170 million unknowns, with 1,536 entries in a row.
    let case = "[mesh]\nbox = { size = [1, 1, 1], cells = [1, 1, 1] }\nrefine = 6\n\
                [fields]\nu = { space = \"h1\", order = 6, components = 3 }\n\
                [physics]\nkind = \"form\"\nenergy = \"div(u)^2 + dot(u, u)\"";
    let output = case_in(tempfile::tempdir().unwrap().path(), case, "").output().unwrap();
    assert!(output.status.code() == Some(2) && errors(&output).contains("1.7e8 unknowns"), "{}", errors(&output));
}

/// Darcy flow with storage, which carries a tracer: fields in three families.
const AQUIFER: &str = r#"
[mesh]
box = { size = [1, 1], cells = [4, 4], shape = "triangle" }
[physics]
kind = "form"
residual = """
dot(q, test(q)) - p*div(test(q)) + (dt(p) + div(q) - pump(t))*test(p)
+ (dt(c) + dot(q, grad(c)) - x)*test(c) + 0.1*dot(grad(c), grad(test(c)))"""
[tables]
pump = { points = [[0, 0], [0.13, 5], [0.31, 1]] }
[fields]
q = { space = "hdiv", order = 2 }
p = { space = "l2", order = 2, initial = "x*y" }
c = { space = "h1", order = 1, initial = 1 }
[time]
end = 0.4
[output.monitors]
tracer = { value = "c", at = [0.3, 0.4] }
outflow = { integral = "dot(q, normal)", on = "*" }
"#;

#[test]
fn a_run_that_is_resumed_on_other_ranks_ends_as_an_unbroken_one() {
    for steps in ["--set time.step=0.02", "--set time.tolerance=1e-2 --set output.every=1"] {
        let (folder, whole) = (tempfile::tempdir().unwrap(), solve(AQUIFER, steps));
        solve_in(folder.path(), AQUIFER, &format!("{steps} --ranks 2 --set time.end=0.2"));
        let resumed = solve_in(folder.path(), AQUIFER, &format!("{steps} --ranks 3 --resume"));
        // Chosen steps land on twentieths of the run, so they differ with its end.
        let tolerance = if steps.contains("step") { 1e-7 } else { 2e-3 };
        for monitor in ["monitors/tracer", "monitors/outflow"] {
            assert_close(number(&resumed, monitor), number(&whole, monitor), tolerance, steps);
        }
        let table = fs::read_to_string(folder.path().join("case.monitors.csv")).unwrap();
        assert_eq!(table.lines().count() as f64, number(&resumed, "steps") + 2.0);
        assert!(steps.contains("step") || table.contains("\n0.13,"), "{table}");
    }
}

#[test]
fn a_table_drives_a_built_in_kind_too() {
    let case = "[mesh]\nbox = { size = [1], cells = [4] }\n[physics]\nkind = \"heat\"\n[time]\nstep = 0.5\nend = 1\n\
                [tables]\npower = { points = [[0, 0], [0.1, 10], [0.3, 0]] }\n\
                [materials.\"*\"]\nconductivity = 1\ncapacity = 1\nsource = \"power(t)\"";
    assert_close(number(&solve(case, ""), "integral"), 1.5, 1e-8, "the energy");
}
