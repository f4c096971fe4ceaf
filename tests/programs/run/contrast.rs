//! High contrasts, large offsets and any units, with no options: the answer is right, or the status is 3.

use std::fmt::Write;
use std::fs;

use fastrand::Rng;
use serde_json::Value;

use super::benchmarks::benchmark;
use super::{case_in, errors, number, solve_in};

/// A case on a box, and what is known of its solution.
#[derive(Default)]
struct Problem {
    mesh: String,
    case: String,
    /// (path in the report, exact value, what the error is compared with)
    exact: Vec<(String, f64, f64)>,
}

/// A box whose last axis runs from `inlet` to `outlet`.
struct Slab {
    shape: &'static str,
    cells: Vec<usize>,
    sizes: Vec<f64>,
    is_darcy: bool,
    order: usize,
}

fn power(rng: &mut Rng, least: f64, most: f64) -> f64 {
    10_f64.powf(least + (most - least) * rng.f64())
}

impl Slab {
    fn axis(&self) -> &'static str {
        ["x", "y", "z"][self.cells.len() - 1]
    }

    fn length(&self) -> f64 {
        self.sizes[self.sizes.len() - 1]
    }

    fn area(&self) -> f64 {
        self.sizes.iter().product::<f64>() / self.length()
    }

    fn problem(&self, coefficient: &str, source: &str, ends: [String; 2]) -> Problem {
        let mut mesh = format!("MFEM INLINE mesh v1.0\ntype = {}\n", self.shape);
        for ((axis, cells), size) in ["x", "y", "z"].iter().zip(&self.cells).zip(&self.sizes) {
            writeln!(mesh, "n{axis} = {cells}\ns{axis} = {size:e}").unwrap();
        }
        let (kind, key) = if self.is_darcy { ("darcy", "permeability") } else { ("heat", "conductivity") };
        let (Self { order, .. }, axis, [inlet, outlet]) = (self, self.axis(), ends);
        let case = format!(
            "[mesh]\nfile = 'box.mesh'\n[physics]\nkind = '{kind}'\norder = {order}\n[materials.'*']\n\
             {key} = '{coefficient}'\nsource = '{source}'\n[boundaries.{axis}min]\n{inlet}\n\
             [boundaries.{axis}max]\n{outlet}\n[output.probes]\n"
        );
        Problem { mesh, case, ..Problem::default() }
    }

    /// A point on the middle line.
    fn point(&self, along: f64) -> String {
        let across = self.sizes[..self.sizes.len() - 1].iter().map(|size| 0.5 * size);
        format!("{:?}", Vec::from_iter(across.chain([along])))
    }
}

/// Layers and films are resistances in series, and the solution is linear in each layer.
fn layers(rng: &mut Rng, contrast: f64, [k, level, difference]: [f64; 3]) -> Problem {
    let shapes = [("quad", 2), ("tri", 2), ("hex", 3), ("tet", 3), ("wedge", 3)];
    let ((shape, dimension), order) = (rng.choice(shapes).unwrap(), rng.usize(1..=2));
    let thicknesses = Vec::from_iter((0..rng.usize(2..=5)).map(|_| rng.usize(1..=8 / order)));
    let (width, cell) = (if dimension == 2 { 24 } else { 6 / order }, power(rng, -6.0, 3.0));
    let mut cells = Vec::from_iter((1..dimension).map(|_| rng.usize(1..=width)));
    let mut sizes = Vec::from_iter(cells.iter().map(|&count| count as f64 * cell * power(rng, -0.5, 0.5)));
    cells.push(thicknesses.iter().sum());
    sizes.push(cells[dimension - 1] as f64 * cell);
    let slab = Slab { shape, cells, sizes, is_darcy: rng.bool(), order };

    let mut pick = || k * contrast.powf(rng.choice([0.0, 1.0, rng.clone().f64()]).unwrap());
    let conductivities = Vec::from_iter(thicknesses.iter().map(|_| pick()));
    let films = [pick(), pick()].map(|k| k / slab.length());
    let films = films.map(|h| (rng.u8(..3) == 0).then_some(h));
    let ends = [(films[0], level + difference), (films[1], level)].map(|(film, value)| match film {
        Some(h) => format!("convection = {h:e}\nambient = {value:e}"),
        None => format!("value = {value:e}"),
    });
    let (mut coefficient, mut end) = (String::new(), 0.0);
    for (&count, k) in thicknesses.iter().zip(&conductivities) {
        end += count as f64 * cell;
        write!(coefficient, "if({} < {end:e}, {k:e}, ", slab.axis()).unwrap();
    }
    let mut problem = slab.problem(&format!("{coefficient}1{}", ")".repeat(thicknesses.len())), "0", ends);

    let resistances = Vec::from_iter(thicknesses.iter().zip(&conductivities).map(|(&n, k)| n as f64 * cell / k));
    let [before, after] = films.map(|film| film.map_or(0.0, f64::recip));
    let flux = difference / (before + resistances.iter().sum::<f64>() + after);
    for (end, sign) in [("min", -1.0), ("max", 1.0)] {
        let flow = sign * flux * slab.area();
        problem.exact.push((format!("boundary_flow/{}{end}", slab.axis()), flow, flow));
    }
    let (mut start, mut value, mut integral) = (0.0, level + difference - flux * before, 0.0);
    for (layer, (&count, resistance)) in thicknesses.iter().zip(resistances).enumerate() {
        let (thickness, mean) = (count as f64 * cell, value - 0.5 * flux * resistance);
        // The lowest pressures are constant in a cell.
        if !slab.is_darcy || order > 1 {
            writeln!(problem.case, "p{layer} = {}", slab.point(start + 0.5 * thickness)).unwrap();
            problem.exact.push((format!("probes/p{layer}"), mean, difference));
        }
        (start, value, integral) = (start + thickness, value - flux * resistance, integral + mean * thickness);
    }
    problem.exact.push(("integral".into(), integral * slab.area(), difference * slab.area() * slab.length()));
    problem
}

/// A box in the middle of another. By symmetry, its centre is halfway between the ends, and half of what it
/// generates leaves through each.
fn inclusion(rng: &mut Rng, contrast: f64, [k, level, difference]: [f64; 3]) -> Problem {
    let (shape, dimension, most) = rng.choice([("quad", 2, 12), ("hex", 3, 3)]).unwrap();
    let (order, cell) = (if dimension == 2 { rng.usize(1..=2) } else { 1 }, power(rng, -6.0, 3.0));
    let (inner, margin) = (2 * rng.usize(0..most) + 1, rng.usize(1..=most));
    let (side, cells) = ((inner + 2 * margin) as f64 * cell, vec![inner + 2 * margin; dimension]);
    let slab = Slab { shape, cells, sizes: vec![side; dimension], is_darcy: rng.bool(), order };
    let (low, high) = (margin as f64 * cell, (margin + inner) as f64 * cell);
    let inside = Vec::from_iter(["x", "y", "z"][..dimension].iter().map(|x| format!("({low:e} < {x} < {high:e})")));
    let (inside, within) = (inside.join(" * "), k * contrast.powi(if rng.u8(..4) == 0 { -1 } else { 1 }));
    let coefficient = format!("if({inside}, {within:e}, {k:e})");

    if rng.bool() {
        let ends = [level + difference, level].map(|value| format!("value = {value:e}"));
        let mut problem = slab.problem(&coefficient, "0", ends);
        writeln!(problem.case, "centre = {}", slab.point(0.5 * side)).unwrap();
        problem.exact.push(("probes/centre".into(), level + 0.5 * difference, difference));
        return problem;
    }
    let power = k.min(within) * difference * slab.area() / side;
    let source = format!("{inside} * {:e}", power / (high - low).powi(dimension as i32));
    let mut problem = slab.problem(&coefficient, &source, [level; 2].map(|value| format!("value = {value:e}")));
    let flows = ["min", "max"].map(|end| (format!("boundary_flow/{}{end}", slab.axis()), 0.5 * power, power));
    problem.exact.extend(flows);
    problem
}

/// Tells whether the problem was solved.
fn check(seed: u64) -> bool {
    let rng = &mut Rng::with_seed(seed);
    let contrast = rng.choice([1e10, power(&mut rng.clone(), 0.0, 14.0), power(&mut rng.clone(), 8.0, 14.0)]).unwrap();
    let (k, difference) = (power(rng, -20.0, 3.0), power(rng, -6.0, 6.0));
    let level = difference * rng.choice([0.0, 1.0, -1e4, 1e4]).unwrap();
    let make = if seed.is_multiple_of(3) { inclusion } else { layers };
    let Problem { mesh, case, exact } = make(rng, contrast, [k, level, difference]);

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("box.mesh"), &mesh).unwrap();
    let options = ["--ranks 1", "--ranks 1", "--ranks 1", "--ranks 3", "--ranks 3", "--device opencl"];
    let options = rng.choice(options).unwrap();
    let output = case_in(folder.path(), &case, &format!("--no-output {options}")).output().unwrap();
    let about = format!("seed {seed}, contrast {contrast:.0e}, {options}:\n{mesh}{case}{}", errors(&output));
    if output.status.code() == Some(3) && contrast > 1e10 {
        assert!(errors(&output).contains("double precision cannot resolve"), "{about}");
        return false;
    }
    assert!(output.status.success() && output.stderr.is_empty(), "{about}");
    let report: Value = serde_json::from_slice(&fs::read(folder.path().join("report.json")).unwrap()).unwrap();
    assert!(number(&report, "error_estimate") < 1e-3, "{about}");
    for (path, exact, scale) in exact {
        let error = ((number(&report, &path) - exact) / scale).abs();
        println!("error {error:.1e} in {path} after {} iterations: seed {seed}", report["iterations"]);
        assert!(error < 1e-3, "{path} is {}, and not {exact}; {about}", number(&report, &path));
    }
    true
}

/// A copper cube of 1 cm that makes 0.1 W in still air. Round-off holds its residual above 1e-10.
#[test]
fn a_cube_in_still_air_is_nearly_a_lumped_body() {
    let folder = tempfile::tempdir().unwrap();
    let mesh = "MFEM INLINE mesh v1.0\ntype = hex\nnx = 4\nny = 4\nnz = 4\nsx = 0.01\nsy = 0.01\nsz = 0.01\n";
    fs::write(folder.path().join("box.mesh"), mesh).unwrap();
    let case = "mesh.file = 'box.mesh'\nphysics = { kind = 'heat', order = 2 }\n\
                materials.'*' = { conductivity = 400, source = 1e5 }\n\
                boundaries.'*' = { convection = 5, ambient = 25 }\noutput.probes.centre = [0.005, 0.005, 0.005]";
    for options in ["--ranks 1", "--ranks 3", "--device opencl"] {
        let report = solve_in(folder.path(), case, &format!("--no-output {options}"));
        assert!((number(&report, "probes/centre") - (25.0 + 0.1 / (5.0 * 6e-4))).abs() < 0.003, "{options}");
        assert!((number(&report, "boundary_flow/zmax") * 60.0 - 1.0).abs() < 1e-6, "{options}");
    }
}

/// A leak of 1e-9 through shale between two sands, at 300 bar.
#[test]
fn a_given_tolerance_is_kept_and_a_wrong_flow_is_warned_of() {
    let slab = Slab { shape: "hex", cells: vec![6, 6, 18], sizes: vec![200.0, 100.0, 60.0], is_darcy: true, order: 1 };
    let ends = ["value = 3.01e7", "value = 3e7"].map(String::from);
    let Problem { mesh, case, .. } = slab.problem("if(20 < z < 40, 1e-17, 1e-9)", "0", ends);
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("box.mesh"), mesh).unwrap();
    for options in ["--rtol 1e-8", "--set solver.rtol=1e-8", "--set solver.rtol=1e-14 --rtol 1e-8"] {
        let output = case_in(folder.path(), &case, &format!("--no-output {options}")).output().unwrap();
        let report: Value = serde_json::from_slice(&fs::read(folder.path().join("report.json")).unwrap()).unwrap();
        assert!(output.status.success() && errors(&output).contains("the relative error may be"), "{options}");
        assert!((1e-10..1e-8).contains(&number(&report, "relative_residual")), "{options}");
    }
    for options in ["", "--device opencl", "--set adapt.refinements=1 --ranks 3"] {
        let report = solve_in(folder.path(), &case, &format!("--no-output {options}"));
        assert!((number(&report, "boundary_flow/zmax") / 1e-9 - 1.0).abs() < 1e-4, "{options}");
    }
}

#[test]
fn a_seal_that_conducts_well_along_itself_is_a_seal_all_the_same() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("box.mesh"), "MFEM INLINE mesh v1.0\ntype = quad\nnx = 20\nny = 20\nsx = 1\nsy = 1\n")
        .unwrap();
    for k in [1e-6, 1e-8, 1e-10] {
        let case = format!(
            "mesh.file = 'box.mesh'\nphysics.kind = 'heat'\nboundaries = {{ xmin.value = 10001, xmax.value = 10000 }}\n\
             materials.'*'.conductivity = ['if(0.2 < x < 0.4 or 0.6 < x < 0.8, {k:e}, 1)', 1]"
        );
        let flow = number(&solve_in(folder.path(), &case, "--no-output"), "boundary_flow/xmax");
        assert!((flow * (0.6 + 0.4 / k) - 1.0).abs() < 1e-4, "{k:e}: {flow:e}");
    }
}

#[test]
fn layers_and_inclusions_are_right_at_any_contrast_offset_and_unit() {
    let seeds = std::env::var("HALOGRID_SEEDS").map_or(120, |count| count.parse().unwrap());
    let solved = (0..seeds).filter(|&seed| check(seed)).count();
    println!("{solved} of {seeds} were solved");
    assert!(solved as u64 >= seeds * 9 / 10, "only {solved} of {seeds} were solved");
}

/// Copper between two insulators, which have a quarter and three quarters of the resistance.
fn insulated_copper(kinds: &str, copper: &str, insulator: f64) -> String {
    format!(
        "mesh.box = {{ size = [0.1, 0.01, 0.01], cells = [20, 3, 3], shape = 'tetrahedron' }}
         physics.kind = {kinds}
         [materials.'*']
         electrical_conductivity = 'if(0.02 < x < 0.04, {insulator:e}, if(0.06 < x < 0.08, 3*{insulator:e}, {copper}))'
         [boundaries]
         xmin.current.value = 1
         xmax.current.value = 0
         [output.monitors]
         middle = {{ value = 'potential', at = [0.05, 0.004, 0.003] }}\n"
    )
}

#[test]
fn a_conductor_in_an_insulator_finds_its_potential() {
    for (insulator, options) in [(1e-5, ""), (1e-9, "--set physics.order=2"), (1e-12, "--ranks 3"), (1e-15, "")] {
        let report = solve_in(
            tempfile::tempdir().unwrap().path(),
            &insulated_copper("'current'", "5.8e7", insulator),
            &format!("--no-output {options}"),
        );
        assert!((number(&report, "monitors/middle") - 0.25).abs() < 1e-4, "{insulator}: {report}");
        for (end, current) in [("xmin", -3.75e-3 * insulator), ("xmax", 3.75e-3 * insulator)] {
            let found = number(&report, &format!("boundary_flow/{end}"));
            assert!((found / current - 1.0).abs() < 1e-3, "{insulator}: {report}");
        }
    }
}

#[test]
fn a_level_that_round_off_hides_is_never_guessed() {
    let heat = "[materials.'*'.heat]\nconductivity = 400\nsource = 'joule'\n[boundaries.xmin.heat]\nvalue = 20";
    for insulator in [1e-3, 1e-8, 1e-16, 1e-24, 1e-40] {
        let coupled = insulated_copper("['current', 'heat']", "5.8e7 / (1 + 0.004*temperature)", insulator) + heat;
        for case in [insulated_copper("'current'", "5.8e7", insulator), coupled] {
            let folder = tempfile::tempdir().unwrap();
            let output = case_in(folder.path(), &case, "--no-output").output().unwrap();
            if output.status.code() == Some(3) && insulator < 1e-3 {
                assert!(errors(&output).contains("cannot resolve"), "{case}{}", errors(&output));
                continue;
            }
            assert!(output.status.success(), "{case}{}", errors(&output));
            let report: Value = serde_json::from_slice(&fs::read(folder.path().join("report.json")).unwrap()).unwrap();
            assert!((number(&report, "monitors/middle") - 0.25).abs() < 1e-3, "{case}{report}");
        }
    }
}

/// A form must find the level of a body or end with status 3, and must find it if its link `is_strong`.
fn assert_level(case: &str, options: &str, level: f64, is_strong: bool) {
    let folder = tempfile::tempdir().unwrap();
    let output = case_in(folder.path(), case, &format!("--no-output {options}")).output().unwrap();
    if output.status.code() == Some(3) && !is_strong {
        let message = errors(&output);
        return assert!(message.contains("cannot resolve") || message.contains("round-off"), "{case}{message}");
    }
    assert!(output.status.success(), "{case}{}", errors(&output));
    let report: Value = serde_json::from_slice(&fs::read(folder.path().join("report.json")).unwrap()).unwrap();
    assert!((number(&report, "monitors/level") / level - 1.0).abs() < 1e-3, "{case}{report}");
}

#[test]
fn a_body_that_only_a_film_or_a_contact_holds_is_never_left_at_its_guess() {
    for (link, options) in [(1e-2, ""), (1e-7, "--ranks 2"), (1e-12, ""), (1e-20, "--ranks 2"), (1e-24, "")] {
        // The film has an area of 0.06, and the source gives off 0.6 times its coefficient.
        let film = format!(
            "mesh.box = {{ size = [0.1, 0.1, 0.1], cells = [8, 4, 4] }}
             physics = {{ kind = 'form', residual = '50*dot(grad(u), grad(test(u))) - 600*{link:e}*test(u)' }}
             fields.u = {{ space = 'h1', initial = 300 }}
             boundaries.'*'.residual = '{link:e}*(u - 300)*test(u)'
             output.monitors.level = {{ mean = 'u' }}"
        );
        assert_level(&film, options, 310.0, link >= 1e-7);

        // Without sources, the die takes the temperature of the spreader's base.
        let joint = benchmark("contact")
            .replace("power = 60", "")
            .replace("top.power = 40", "")
            .replace("1.25e-5", &format!("{:e}", 1.0 / link))
            .replace("order = 2", "initial = 5")
            .replace("die = { mean", "level = { mean");
        assert_level(&joint, options, 25.0, link >= 1e-2);
    }
}
