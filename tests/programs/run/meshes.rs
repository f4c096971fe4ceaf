//! Cases whose mesh or tables could be taken for something else than they are.

use std::fmt::Write;
use std::fs;
use std::process::Output;

use serde_json::Value;

use super::{case_in, errors, number, refusal, solve_in};
use crate::command;
use crate::common::{assert_close, in_checkout};

/// Unit squares side by side along x, each of n × n quadrilaterals with nodes of its own, as a Gmsh file.
/// Each square is in `all`, and the first in `first` too. `walls` has all its edges but `left` and `right`,
/// which make up `ends`.
fn squares(counts: &[usize]) -> String {
    let (mut nodes, mut elements) = (Vec::new(), Vec::new());
    for (square, &n) in counts.iter().enumerate() {
        let first = nodes.len() + 1;
        let node = |i: usize, j: usize| first + i + (n + 1) * j;
        for (i, j) in (0..=n).flat_map(|j| (0..=n).map(move |i| (i, j))) {
            nodes.push(format!("{} {} 0", square as f64 + i as f64 / n as f64, j as f64 / n as f64));
            if i < n && j < n {
                let corners = format!("{} {} {} {}", node(i, j), node(i + 1, j), node(i + 1, j + 1), node(i, j + 1));
                let tags: &[i32] = if square == 0 { &[1, 2] } else { &[1] };
                elements.extend(tags.iter().map(|tag| format!("3 1 {tag} {corners}")));
            }
        }
        let left: &[i32] = if square == 0 { &[1, 3] } else { &[4] };
        let right: &[i32] = if square + 1 == counts.len() { &[2, 3] } else { &[4] };
        for k in 0..n {
            let mut edge = |tags: &[i32], a, b| elements.extend(tags.iter().map(|tag| format!("1 1 {tag} {a} {b}")));
            edge(left, node(0, k), node(0, k + 1));
            edge(right, node(n, k), node(n, k + 1));
            edge(&[4], node(k, 0), node(k + 1, 0));
            edge(&[4], node(k, n), node(k + 1, n));
        }
    }
    let mut file = String::from(
        r#"$MeshFormat 2.2 0 8 $EndMeshFormat
        $PhysicalNames 6 2 1 "all" 2 2 "first" 1 1 "left" 1 2 "right" 1 3 "ends" 1 4 "walls" $EndPhysicalNames"#,
    );
    for (section, lines) in [("Nodes", nodes), ("Elements", elements)] {
        writeln!(file, "\n${section} {}", lines.len()).unwrap();
        (1..).zip(lines).for_each(|(number, line)| writeln!(file, "{number} {line}").unwrap());
        writeln!(file, "$End{section}").unwrap();
    }
    file
}

/// One square of 4 × 4 cells, whose opposite sides are paired; the left and right ones perhaps in mirror image.
fn paired_square(is_mirrored: bool) -> String {
    let ends = (0..5).map(|j| format!("{} {} ", 5 + 5 * j, 1 + 5 * if is_mirrored { 4 - j } else { j }));
    let walls = (1..=5).map(|i| format!("{} {i} ", i + 20));
    let (ends, walls) = (String::from_iter(ends), String::from_iter(walls));
    format!("{}$Periodic 2  1 2 1 5 {ends} 1 4 3 5 {walls} $EndPeriodic", squares(&[4]))
}

/// What a run printed, and its report if it succeeded.
struct Ended(Output, Option<Value>);

impl Ended {
    #[track_caller]
    fn assert_close(&self, path: &str, expected: f64) {
        let report = self.1.as_ref().unwrap_or_else(|| panic!("{}", errors(&self.0)));
        assert_close(number(report, path), expected, 1e-6, path);
    }

    #[track_caller]
    fn assert_refused(&self, cause: &str) {
        assert!(self.0.status.code() == Some(2) && errors(&self.0).contains(cause), "{}", errors(&self.0));
    }

    fn says(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.0.stdout).contains(text)
    }
}

/// Runs a case of heat flow with these tables.
fn run(mesh: &str, tables: &str, options: &str) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mesh.msh"), mesh).unwrap();
    let case = format!("mesh.file = 'mesh.msh'\nphysics.kind = 'heat'\n{tables}");
    let output = case_in(folder.path(), &case, &format!("--no-output {options}")).output().unwrap();
    let report = fs::read(folder.path().join("report.json")).ok().filter(|_| output.status.success());
    Ended(output, report.map(|bytes| serde_json::from_slice(&bytes).unwrap()))
}

const BAR: &str = "materials.all.conductivity = 1\nboundaries.left.value = 100\nboundaries.right.value = 0\n";

#[test]
fn parts_that_touch_are_refused_merged_or_left_apart() {
    // The walls' condition holds for the exact solution, but would spoil it on the contact.
    let bar =
        format!("{BAR}boundaries.walls = {{ convection = 5, ambient = 'if(abs(y - 0.5) < 0.49, 0, 100 - 50*x)' }}");
    let darcy = "--set physics.kind=darcy --set materials.all.conductivity= --set materials.all.permeability=1";
    for (mesh, ranks) in [(squares(&[2, 2]), 1), (squares(&[2, 8]), 3)] {
        run(&mesh, BAR, &format!("--ranks {ranks}")).assert_refused("`all` touch without sharing faces");
        for options in ["", "--set physics.order=2 --set mesh.refine=1", darcy] {
            let merged = run(&mesh, &bar, &format!("--set mesh.touching=merge --ranks {ranks} {options}"));
            merged.assert_close("boundary_flow/right", 50.0);
            assert!(merged.says("faces that touched"));
        }
        run(&mesh, BAR, "--set mesh.touching=apart").assert_close("integral", 100.0);
    }
    run(&squares(&[2, 3]), BAR, "--set mesh.touching=merge").assert_refused("the faces do not match");
}

#[test]
fn the_other_programs_name_refuse_and_merge_parts_that_touch() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("two.msh"), squares(&[2, 2])).unwrap();
    let run = |line: &str| Ended(command(line).current_dir(&folder).output().unwrap(), None);
    let described = run("halogrid mesh two.msh");
    assert!(described.0.status.success() && described.says("touch without sharing faces"));
    for (program, unknowns) in [("poisson3d", 15), ("ex4p --refine 0", 22)] {
        run(&format!("{program} -m two.msh --no-output")).assert_refused("touch without sharing faces");
        let merged = run(&format!("{program} -m two.msh --no-output --touching merge"));
        assert!(merged.says("joined     4 faces") && merged.says(&format!("unknowns   {unknowns} ")));
    }
}

#[test]
fn paired_faces_are_joined_unless_they_have_a_condition() {
    let probes = "output.probes = { top = [0.25, 1], bottom = [0.25, 0] }";
    for (is_mirrored, ranks) in [(false, 1), (true, 3)] {
        // The source is odd about y = 1/2, so u is linear on the walls if, and only if, they are joined.
        let options = format!("--set materials.all.source=100*(y-0.5) --ranks {ranks}");
        let half_joined = run(&paired_square(is_mirrored), &format!("{BAR}{probes}"), &options);
        half_joined.assert_close("boundary_flow/right", 100.0);
        half_joined.assert_close("probes/top", 75.0);
        assert!(half_joined.says("joined     8 faces"));
    }

    // A table without keys is no condition.
    let channel = "materials.all = { conductivity = 1, source = 1 }\nboundaries.walls.value = 0\nboundaries.left = {}";
    assert!(run(&paired_square(false), channel, "").1.unwrap()["interface_flow"]["left"].is_number());
    let apart = run(&paired_square(false), channel, "--set mesh.periodic=false");
    assert!(apart.1.as_ref().unwrap()["boundary_flow"]["left"].is_number() && !apart.says("joined"));
    run(&paired_square(true), channel, "").assert_refused("in mirror image");
    run(&paired_square(false), BAR, "--set mesh.periodic=true").assert_refused("boundaries.left has no effect");
    let selected = "materials.all.conductivity = 1\nboundaries.hot = { where = 'x > 0.8', value = 3 }";
    run(&paired_square(false), selected, "").assert_refused("hot.where selects faces that the mesh pairs");
    run(&paired_square(false), selected, "--set mesh.periodic=false").assert_close("integral", 3.0);
    run(&squares(&[2]), BAR, "--set mesh.periodic=true").assert_refused("the mesh pairs no faces");
}

#[test]
fn a_table_that_is_wholly_overridden_is_refused() {
    let (mesh, merge) = (squares(&[2, 2]), "--set mesh.touching=merge --ranks 3");
    let values = "boundaries.ends.value = 0\nboundaries.left.value = 100";
    let layers = format!(
        "materials.'*'.conductivity = 7\nmaterials.all.conductivity = 1\nmaterials.first.conductivity = 3\n{values}"
    );
    run(&mesh, &layers, merge).assert_close("boundary_flow/right", 75.0);
    for (tables, cause) in [
        (format!("materials.first.conductivity = 3\n{BAR}"), "case.toml:3: materials.first has no effect"),
        (format!("{BAR}boundaries.ends.value = 0"), "case.toml:4: boundaries.left has no effect"),
        (format!("{BAR}boundaries.ends.flux = 1"), "case.toml:6: boundaries.ends has no effect"),
    ] {
        run(&mesh, &tables, merge).assert_refused(cause);
    }
}

#[test]
fn convection_inside_the_mesh_gets_a_warning() {
    let case = format!("{BAR}boundaries.walls = {{ convection = 5, ambient = 0 }}");
    assert!(errors(&run(&squares(&[2]), &case, "").0).is_empty());
    let seam = run(
        &paired_square(false),
        &case,
        "--set mesh.periodic=true --set boundaries.left= --set boundaries.right= --ranks 2",
    );
    assert_eq!(errors(&seam.0).matches("boundaries.walls has faces inside the mesh").count(), 1, "{}", errors(&seam.0));
}

#[test]
fn groups_that_are_all_empty_are_blamed_on_how_they_were_saved() {
    let mesh = r#"$MeshFormat 2.2 0 8 $EndMeshFormat $PhysicalNames 1 1 5 "right" $EndPhysicalNames
        $Nodes 3  1 0 0 0  2 1 0 0  3 0 1 0 $EndNodes $Elements 2  1 1 2 0 1 2 3  2 2 2 0 1 1 2 3 $EndElements"#;
    for name in ["right", "rihgt"] {
        run(mesh, &format!("materials.'*'.conductivity = 1\nboundaries.{name}.value = 0"), "")
            .assert_refused("Save all");
    }
}

#[test]
fn a_mesh_in_xdmf_may_be_called_like_its_case() {
    let (folder, mesh) = (tempfile::tempdir().unwrap(), in_checkout("data/formats/rod-p1.xdmf"));
    fs::copy(&mesh, folder.path().join("case.xdmf")).unwrap();
    let case =
        "mesh.file = 'case.xdmf'\nphysics.kind = 'heat'\nmaterials.'*'.conductivity = 1\nboundaries.11.value = 1";
    solve_in(folder.path(), case, "");
    assert!(folder.path().join("case-result.h5").is_file());
    assert_eq!(fs::read(folder.path().join("case.xdmf")).unwrap(), fs::read(mesh).unwrap());
    let sized = case_in(folder.path(), case, "--set mesh.size=0.1").output().unwrap();
    assert!(errors(&sized).contains("takes no size of cells"), "{}", errors(&sized));
}

#[test]
fn a_group_that_selects_nothing_is_refused_at_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let mesh = "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$PhysicalNames\n2\n1 1 \"base\"\n1 2 \"lid\"\n$EndPhysicalNames\n\
                $Nodes\n3\n1 0 0 0\n2 1 0 0\n3 0 1 0\n$EndNodes\n$Elements\n2\n1 1 2 1 1 1 2\n2 2 2 3 1 1 2 3\n$EndElements\n";
    let path = folder.path().join("a.msh");
    fs::write(&path, mesh).unwrap();
    let case = format!(
        "mesh.file = {path:?}\nphysics.kind = 'heat'\nmaterials.'*'.conductivity = 1\nboundaries.lid.value = 0"
    );
    let message = refusal(&case, "");
    assert!(message.contains("case.toml:4: boundaries.lid") && message.contains("no element is in it"), "{message}");
}
