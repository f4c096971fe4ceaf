//! Tables and data from files, sweeps and adaptive refinement.

use std::fs;

use super::{case_in, errors, number, solve, solve_in};
use crate::common::assert_close;

const BAR: &str = r#"
[mesh]
box = { size = [3, 2], cells = [3, 2] }
[physics]
kind = "heat"
[materials."*"]
conductivity = 1
capacity = 1
[boundaries.xmin]
value = 0
"#;

/// The monitor `m` of the bar with some `tables` and a `file`, or the message with which that is refused.
fn with_file(tables: &str, file: &[u8]) -> Result<f64, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), file).unwrap();
    let output = case_in(folder.path(), &format!("{BAR}{tables}"), "--no-output --ranks 2").output().unwrap();
    if output.status.code() == Some(2) {
        return Err(errors(&output));
    }
    Ok(number(&serde_json::from_slice(&fs::read(folder.path().join("report.json")).unwrap()).unwrap(), "monitors/m"))
}

#[test]
fn a_table_is_read_as_spreadsheets_save_it() {
    let tables = "[tables]\nf = { file = \"file\", columns = [\"time\", \"power\"] }\n[output.monitors]\nm = { mean = \"f(1.25)\" }";
    let utf16 = Vec::from_iter("\u{feff}time\tpower\r\n0\t1\r\n2,5\t4,5\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    for file in [
        &b"time,fan,power\n0,9,1\n2.5,9,4.5"[..],
        "\u{feff}Run 7; measured, at last\r\n;;\r\n Power ;Time;\r\n1;0;\r\n\r\n4,5;2,5;\r\n;;\r\n".as_bytes(),
        b"\xb0C\n\"time\",\"power\"\n\"0\",\"1\"\n\"2,5\",\"4,5\"\n",
        &utf16,
    ] {
        assert_close(with_file(tables, file).unwrap(), 2.75, 1e-12, &String::from_utf8_lossy(file));
    }
    let in_latin_1 = with_file(&tables.replace("power", "T in °C"), b"time;T in \xb0C\n0;1\n2,5;4,5\n");
    assert_close(in_latin_1.unwrap(), 2.75, 1e-12, "a unit in the header");
    for (file, expected) in [
        ("time,power\n\n0,1\n2,5,4,5\n", "file:4 has 4 entries for 2 columns"),
        ("time;power\r\n0;1\r\n2;4 W\r\n", "file:3 has `4 W` where a number should be"),
        ("time,power\n0,1\n2,\"1,400\"\n", "may group thousands"),
        ("time,powr\n0,1\n", "has no column `power`, between commas, semicolons or tabs; did you mean `powr`?"),
        ("time,power\n1,1\n0,1\n", "rising order"),
    ] {
        let message = with_file(tables, file.as_bytes()).unwrap_err();
        assert!(message.contains("case.toml:12: tables.f.file") && message.contains(expected), "{message}");
    }
}

#[test]
fn arrays_give_the_cells_their_values_in_the_order_of_the_mesh() {
    let tables = "[data]\nk = { file = \"file\" }\n[output.monitors]\nm = { value = \"k\", at = [1.5, 0.5] }";
    let npy = |header: &str, data: Vec<u8>| {
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &data].concat()
    };
    let doubles = [1.0, 2.5, 3.0, 4.0, 5.0, 6.0].map(f64::to_le_bytes).concat();
    let columns = [1.0, 4.0, 2.5, 5.0, 3.0, 6.0].map(f32::to_be_bytes).concat();
    for file in [
        npy("{'descr': '<f8', 'fortran_order': False, 'shape': (6,), }", doubles.clone()),
        npy("{'descr': '>f4', 'fortran_order': True, 'shape': (2, 3), }", columns),
        b"1, 2.5, 3\n4, 5, 6\n".into(),
        b"porosity\r\n1\r\n2,5\r\n\r\n3\r\n4\r\n5\r\n6 # the last\r\n".into(),
    ] {
        assert_close(with_file(tables, &file).unwrap(), 2.5, 1e-12, &String::from_utf8_lossy(&file));
    }
    for (file, expected) in [
        (b"1 2 3 4 5".into(), "5"),
        (b"1 2\n3 nan 5 6".into(), "file:2 has `nan`"),
        (npy("{'descr': '<f8', 'fortran_order': False, 'shape': (7,), }", doubles), "is damaged"),
    ] {
        let message = with_file(tables, &file).unwrap_err();
        assert!(message.contains("case.toml:12: data.k: ") && message.contains(expected), "{message}");
    }
}

#[test]
fn a_mesh_gives_its_arrays_and_its_named_points() {
    // Two squares in a row, whose Young's moduli are 2 and 4. One point holds them against sliding.
    let mesh = "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$PhysicalNames\n3\n0 1 \"pin\"\n1 2 \"left\"\n2 3 \"body\"\n\
                $EndPhysicalNames\n$Nodes\n6\n1 0 0 0\n2 1 0 0\n3 2 0 0\n4 0 1 0\n5 1 1 0\n6 2 1 0\n$EndNodes\n\
                $Elements\n4\n1 15 2 1 1 1\n2 1 2 2 1 1 4\n3 3 2 3 1 1 2 5 4\n4 3 2 3 1 2 3 6 5\n$EndElements\n\
                $ElementData\n1\n\"modulus\"\n1\n0\n3\n0\n1\n2\n3 2\n4 4\n$EndElementData\n\
                $NodeData\n1\n\"T\"\n1\n0\n3\n0\n1\n6\n1 0\n2 1\n3 2\n4 0\n5 1\n6 2\n$EndNodeData\n";
    let case = r#"
[mesh]
file = "bar.msh"
refine = 1
[physics]
kind = "elasticity"
plane = "stress"
[data]
E = { cells = "modulus" }
T = { points = "T" }
[materials.body]
young = "E"
poisson = 0
[boundaries]
left.value.x = 0
pin.value.y = 0
right = { where = "x > 1.99", traction = ["T", 0] }
[output.probes]
end = [2, 0.5]
"#;
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("bar.msh"), mesh).unwrap();
    let report = solve_in(folder.path(), case, "--ranks 3");
    assert_close(number(&report, "probes/end/0"), 1.5, 1e-7, "the elongation");
    assert!(number(&report, "reactions/pin/1").abs() < 1e-7, "{report}");
}

#[test]
fn a_series_is_followed_in_time_on_another_mesh() {
    let folder = tempfile::tempdir().unwrap();
    let rising = BAR.replace("capacity = 1", "capacity = 1\nsource = \"x\"")
        + "[boundaries.xmax]\nvalue = \"3*t\"\n[time]\nstep = 1\nend = 2";
    solve_in(folder.path(), &rising, "--output rising.h5");
    let case = BAR
        .replace("[3, 2] }", "[4, 3], shape = \"triangle\" }")
        .replace("value = 0", "")
        .replace("capacity = 1", "capacity = 1\nsource = \"warm\"")
        + "[data]\nwarm = { result = \"rising.h5\", field = \"temperature\" }\n[time]\nstep = 0.25\nend = 1.5";
    // The source is x t.
    let report = solve_in(folder.path(), &case, "--ranks 3 --no-output");
    assert_close(number(&report, "account/stored"), 9.0 * 1.125, 1e-6, "the heat");
}

#[test]
fn a_sweep_has_a_row_for_each_combination() {
    let case = format!(
        "{BAR}[boundaries.xmax]\npower = \"watts\"\n[parameters]\nwatts = 1\n[output]\nprobes.end = [3, 1]\n\
         monitors.volume = {{ integral = \"1\" }}\n[sweep]\n\"parameters.watts\" = [2, 4]\nmesh.refine = [0, 1]"
    );
    let folder = tempfile::tempdir().unwrap();
    solve_in(folder.path(), &case, "--ranks 2");
    let table = fs::read_to_string(folder.path().join("case.sweep.csv")).unwrap();
    assert!(table.starts_with("parameters.watts,mesh.refine,end,volume\n") && table.lines().count() == 5, "{table}");
    for row in
        table.lines().skip(1).map(|line| Vec::from_iter(line.split(',').map(|cell| cell.parse::<f64>().unwrap())))
    {
        assert_close(row[2], 1.5 * row[0], 1e-7, "the temperature");
    }
    fs::write(folder.path().join("case.sweep.csv"), "my,own\n1,2\n").unwrap();
    assert!(errors(&case_in(folder.path(), &case, "").output().unwrap()).contains("would be lost"));
}

#[test]
fn any_steady_kind_is_refined_where_its_error_is() {
    let case = "[mesh]\nbox = { size = [2, 1], cells = [4, 2], shape = \"triangle\" }\n[physics]\nkind = \"elasticity\"\n\
                plane = \"strain\"\n[materials.\"*\"]\nyoung = 1\npoisson = 0.3\n[boundaries]\nxmin.value = [0, 0]\n\
                xmax.force = [0, 1]\n[adapt]\nrefinements = 5";
    let report = solve(case, "--ranks 2");
    let growth = number(&report, "adapt/5/unknowns") / number(&report, "adapt/0/unknowns");
    // Uniform refinement at such a corner cuts the error only by the 0.36th power of that.
    assert!(number(&report, "adapt/0/estimate") / number(&report, "adapt/5/estimate") > growth.powf(0.6), "{report}");
    assert_close(number(&report, "reactions/xmin/1"), -1.0, 1e-6, "the support");
}

#[test]
fn a_run_is_not_resumed_with_other_numbers_in_its_files() {
    let folder = tempfile::tempdir().unwrap();
    let tables = "[tables]\nf = { file = \"f.csv\" }\n[data]\ng = { file = \"g.txt\" }\n[time]\nstep = 1\nend = 1";
    let case = format!("{BAR}{tables}").replace("capacity = 1", "capacity = \"g\"\nsource = \"f(t)\"");
    let run = |table: &str, array: &str, options: &str| {
        fs::write(folder.path().join("f.csv"), table).unwrap();
        fs::write(folder.path().join("g.txt"), array).unwrap();
        case_in(folder.path(), &case, options).output().unwrap()
    };
    assert!(run("t,f\n0,1\n2,3", "1 2 3 4 5 6", "").status.success());
    for (table, array) in [("t,f\n0,1\n2,4", "1 2 3 4 5 6"), ("t,f\n0,1\n2,3", "2 1 3 4 5 6")] {
        assert!(errors(&run(table, array, "--resume --set time.end=2")).contains("other numbers"));
    }
    let resumed = run("t;f\r\n0;1\r\n2;3,0\r\n", "1 2 3 4 5 6", "--resume --set time.end=2 --ranks 3");
    assert!(resumed.status.success(), "{}", errors(&resumed));
}

#[test]
fn a_run_is_resumed_if_a_series_among_its_data_has_grown_but_not_if_it_has_changed() {
    let folder = tempfile::tempdir().unwrap();
    let write_source = |options: &str| {
        let case = format!("{BAR}[boundaries.xmax]\nvalue = \"3*t\"\n[time]\nstep = 1\nend = 2");
        solve_in(folder.path(), &case, &format!("--output source.h5 {options}"));
    };
    let case = BAR.replace("capacity = 1", "capacity = 1\nsource = \"warm\"")
        + "[data]\nwarm = { result = \"source.h5\", field = \"temperature\" }\n[time]\nstep = 0.5\nend = 2";
    write_source("");
    solve_in(folder.path(), &case, "");
    write_source("--resume --set time.end=4");
    solve_in(folder.path(), &case, "--resume --set time.end=2.5 --ranks 2");
    write_source("--set time.end=4 --set boundaries.xmin.value=t>2");
    let refused = case_in(folder.path(), &case, "--resume --set time.end=3").output().unwrap();
    assert!(errors(&refused).contains("other numbers"), "{}", errors(&refused));
}
