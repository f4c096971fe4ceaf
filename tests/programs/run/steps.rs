//! Time steps under data that switch, pulse or move.

use std::f64::consts::PI;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{case_in, errors, imbalance, number, solve, solve_in};
use crate::common::{assert_close, in_checkout};

const SCHEMES: [&str; 2] = ["--set time.scheme=sdirk2", "--set time.scheme=backward-euler"];

/// An insulated body whose capacity is 1.
const BODY: &str = r#"
    mesh.file = "box.mesh"
    physics.kind = "heat"
    materials."*" = { conductivity = 1, capacity = 1 }
    time = { step = 0.1, end = 1 }
"#;

/// Aluminium at 20 degrees, with one end at 100.
const BAR: &str = r#"
    mesh.file = "box.mesh"
    physics = { kind = "heat", initial = 20 }
    materials."*" = { conductivity = 200, capacity = "2700*900" }
    boundaries.xmin.value = 100
    time = { step = 600, end = 600 }
    output.probes = { near = [0.005, 0], tip = [0.1, 0] }
"#;

/// A folder with `box.mesh`, a rectangle with these cells and sides.
fn with_box(shape: &str, [nx, ny]: [usize; 2], [sx, sy]: [f64; 2]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mesh = format!("MFEM INLINE mesh v1.0\ntype = {shape}\nnx = {nx}\nny = {ny}\nsx = {sx}\nsy = {sy}\n");
    fs::write(folder.path().join("box.mesh"), mesh).unwrap();
    folder
}

fn body(options: &str) -> Value {
    solve_in(with_box("tri", [2, 2], [1.0, 1.0]).path(), BODY, &format!("--no-output {options}"))
}

fn bar(options: &str) -> Value {
    solve_in(with_box("quad", [20, 1], [0.1, 0.01]).path(), BAR, &format!("--no-output {options}"))
}

/// The rows of a table, without their times.
fn table(folder: &Path, name: &str) -> Vec<Vec<f64>> {
    let text = fs::read_to_string(folder.join(format!("case.{name}.csv"))).unwrap();
    text.lines().skip(1).map(|row| row.split(',').skip(1).map(|entry| entry.parse().unwrap()).collect()).collect()
}

#[test]
fn a_switch_delivers_its_exact_energy() {
    for scheme in SCHEMES {
        for (options, energy) in [
            ("--set materials.*.source=if(t<0.3,100,0)", 30.0),
            ("--set materials.*.source=100*(t<=3*0.1) --ranks 3", 30.0),
            ("--set materials.*.source=if(t>=0.7,100,0) --device opencl", 30.0),
            ("--set boundaries.xmin.flux=if(t>7*0.1,100,0)", 30.0),
            ("--set materials.*.source=100 --set materials.*.capacity=if(t<0.3,1,2)", 65.0),
            ("--set materials.*.source=if(t<if(x<0.5,0.2,0.4),100,0)", 30.0),
            ("--set materials.*.source=if(0.33<t<0.3301,1e4,0)", 1.0),
            ("--set boundaries.ymax.flux=if(t/0.25-floor(t/0.25)<4e-6,1e6,0)", 4.0),
        ] {
            assert_close(number(&body(&format!("{scheme} {options}")), "integral"), energy, 1e-8, options);
        }
        let report = body(&format!("{scheme} --set materials.*.source=if(t<1,100,0)"));
        assert_close(number(&report, "balance/generated"), 100.0, 1e-12, "what the last step has put in");
    }
}

#[test]
fn a_switch_on_the_last_step_has_no_effect() {
    for key in ["boundaries.xmin.value", "boundaries.xmax.ambient", "boundaries.xmax.convection"] {
        let tip = |data: &str| {
            let film = "--set boundaries.xmax.convection=500 --set boundaries.xmax.ambient=0";
            number(&bar(&format!("{film} --set time.step=0.1*100 --set time.end=30 --set {key}={data}")), "probes/tip")
        };
        assert_close(tip("if(t<30,100,9000)"), tip("100"), 1e-9, key);
    }
}

#[test]
fn a_pulse_between_the_stages_is_not_lost() {
    for scheme in SCHEMES {
        for (source, energy) in [
            ("exp(-((t-0.456)/1e-4)^2)", PI.sqrt() * 1e-4),
            ("exp(-((t-0.456)/1e-4)^2-x)", PI.sqrt() * 1e-4 * (1.0 - (-1f64).exp())),
            ("max(0,1-abs(t-0.456)/1e-3)", 1e-3),
        ] {
            let report = body(&format!("{scheme} --set materials.*.source={source}"));
            assert_close(number(&report, "integral"), energy, 1e-3, source);
        }
    }
    let folder = with_box("tri", [1, 1], [1.0, 1.0]);
    let output = case_in(folder.path(), BODY, "--set materials.*.source=sin(1e9*t)>0").output().unwrap();
    assert!(output.status.code() == Some(2) && errors(&output).contains("shorten the time step"), "{output:?}");
}

#[test]
fn a_small_spot_that_moves_gives_all_its_power() {
    let spot = "--set materials.*.source=exp(-((x-0.2-t/2)^2+(y-0.3)^2)/1e-6)/(pi*1e-6) --set time.step=0.25";
    for on in ["", "--ranks 3", "--device opencl"] {
        let report = body(&format!("{spot} {on} --set boundaries.xmin.flux=if(abs(y-0.6-t/9)<1e-4,5e3,0)"));
        assert_close(number(&report, "integral"), 2.0, 2e-3, on);
        assert_close(number(&report, "balance/generated"), 1.0, 2e-3, on);
        assert!(imbalance(&report) < 1e-7, "{report}");
    }
}

#[test]
fn a_sudden_start_is_right_after_a_long_step_and_after_a_short_one() {
    for on in ["", "--ranks 3", "--device opencl"] {
        assert_close(number(&bar(on), "probes/tip"), 99.9995, 1e-4, on);
        let short = format!("{on} --set materials.*.conductivity=0.3 --set time.step=0.1 --set time.end=0.1");
        assert_close(number(&bar(&short), "probes/near"), 20.0, 5e-3, on);
        let and_back = "--set boundaries.xmin.value=if(t<0.1,100,20) --set time.end=0.2";
        assert_close(number(&bar(&format!("{short} {and_back}")), "probes/near"), 20.0, 5e-3, on);
    }
    // The repair must not pull a surface from the ambient value that holds it.
    let quenched =
        bar("--set boundaries.xmin.value= --set boundaries.xmin.convection=1e30 --set boundaries.xmin.ambient=100 \
         --set time.step=1e-3 --set time.end=1e-3 --set output.probes.wall=[0,0] --set time.scheme=backward-euler");
    assert_close(number(&quenched, "probes/wall"), 100.0, 1e-9, "the wall");
    let gained = 2700.0 * 900.0 * (number(&quenched, "integral") - 20.0 * 1e-3);
    assert_close(-1e-3 * number(&quenched, "boundary_flow/xmin"), gained, 1e-6, "the heat through it");
    // A flux leaves the range open. The steady state is 20 + q L / k.
    let heated = "--set boundaries.xmin.value=20 --set boundaries.xmax.flux=160000";
    assert_close(number(&bar(heated), "probes/tip"), 100.0, 1e-4, "under a flux");
}

#[test]
fn tetrahedra_stay_within_the_range_and_keep_their_energy() {
    let probes = (0..27).map(|k| format!("p{k} = [{}, {}, {}]", (k % 9) as f64 / 8.0, (k / 9) as f64 / 2.0, 0.4));
    let case = format!(
        "mesh.file = {:?}\nphysics = {{ kind = 'heat', initial = 20 }}\nparameters.dt = 1\n\
         materials.'*' = {{ conductivity = 1, capacity = 1 }}\ntime = {{ step = 'dt', end = '4*dt' }}\n\
         output.probes = {{ {} }}",
        in_checkout("data/cube-tet-v22-ascii.msh"),
        Vec::from_iter(probes).join(", ")
    );
    for condition in [
        "value=if(t<=2*dt,100,20)",
        "ambient=if(t<2*dt,100,20) --set boundaries.xmin.convection=1e4",
        "flux=if(t<2*dt,80,0) --set boundaries.xmax.value=20",
    ] {
        for (step, scheme) in [1e-4, 3e-3, 10.0].into_iter().flat_map(|step| SCHEMES.map(|scheme| (step, scheme))) {
            let folder = tempfile::tempdir().unwrap();
            let options = format!("{scheme} --set parameters.dt={step} --set boundaries.xmin.{condition}");
            let report = solve_in(folder.path(), &case, &options);
            let values = table(folder.path(), "probes").concat();
            assert!(values.iter().all(|value| (19.9..100.1).contains(value)), "{options}: {values:?}");
            assert!(imbalance(&report) < 1e-6 / f64::min(step, 1.0), "{options}: {report}");
            if scheme.ends_with("euler") {
                let left = step * table(folder.path(), "flows").concat().iter().sum::<f64>();
                assert_close(number(&report, "integral") + left, 20.0, 1e-6, &options);
            }
        }
    }
    let insulated = solve(&case, "--set parameters.dt=1e-4 --set boundaries.xmin.flux=if(t<2*dt,1e4,0) --ranks 3");
    assert_close(number(&insulated, "integral"), 22.0, 1e-9, "the repair keeps the energy");
}

#[test]
fn second_order_stays_after_a_sudden_start() {
    let tips =
        [5.0, 2.5, 1.25].map(|step| number(&bar(&format!("--set time.step={step} --set time.end=40")), "probes/tip"));
    let rate = ((tips[0] - tips[1]) / (tips[1] - tips[2])).log2();
    assert!((rate - 2.0).abs() < 0.25, "{rate}: {tips:?}");
}

#[test]
fn a_higher_order_tells_what_the_mesh_cannot_resolve() {
    let folder = with_box("quad", [20, 1], [0.1, 0.01]);
    for (conductivity, warns) in [(0.001, true), (200.0, false)] {
        let options = format!("--set physics.order=2 --set materials.*.conductivity={conductivity}");
        let output = case_in(folder.path(), BAR, &options).output().unwrap();
        assert!(output.status.success() && errors(&output).contains("cannot resolve") == warns, "{output:?}");
    }
}

#[test]
fn an_offset_costs_no_accuracy() {
    let reports = [0.0, 8e5].map(|offset| {
        let data = format!("--set physics.initial={offset} --set boundaries.xmin.value={offset}+80");
        bar(&format!("{data} --set time.step=2 --set time.end=40 --rtol 1e-6"))
    });
    assert_close(number(&reports[1], "probes/tip") - 8e5, number(&reports[0], "probes/tip"), 1e-7, "the probe");
    assert_close(
        number(&reports[1], "boundary_flow/xmin"),
        number(&reports[0], "boundary_flow/xmin"),
        1e-7,
        "the flow",
    );
}

#[test]
fn a_decay_goes_on_to_zero() {
    assert!(
        number(&bar("--set boundaries.xmin.value=0 --set time.step=6e4 --set time.end=6e6"), "probes/tip").abs()
            < 1e-90
    );
}

#[test]
fn a_run_resumed_at_a_switch_equals_an_unbroken_one() {
    for step in [0.01, 100.0] {
        let folder = with_box("quad", [20, 1], [0.1, 0.01]);
        let options = format!("--set time.step={step} --set boundaries.xmin.value=if(t<=3*{step},100,50)");
        solve_in(folder.path(), BAR, &format!("{options} --set time.end=3*{step}"));
        let options = format!("{options} --set time.end=5*{step}");
        let (resumed, unbroken) =
            (solve_in(folder.path(), BAR, &format!("{options} --resume --ranks 3")), bar(&options));
        for key in ["probes/near", "probes/tip", "boundary_flow/xmin"] {
            assert_close(number(&resumed, key), number(&unbroken, key), 1e-7, key);
        }
    }
}

#[test]
fn a_well_in_a_large_cell_has_its_rate() {
    let case = "mesh.file = 'box.mesh'\nphysics.kind = 'darcy'\nboundaries.'*'.value = 0\n\
                materials.'*' = { permeability = 1e-10, source = 'if((x - 430)^2 + (y - 515)^2 < 1, -1e-4/pi, 0)' }";
    let report = solve_in(with_box("tri", [10, 10], [1000.0, 1000.0]).path(), case, "--no-output");
    assert_close(number(&report, "balance/generated"), -1e-4, 1e-3, "the rate");
    assert!(imbalance(&report) < 1e-11, "{report}");
}
