use std::f64::consts::{E, PI};

use super::{Formula, Interval, Sweep};

const POINT: [f64; 3] = [0.3, 2.0, -1.5];

fn parsed(text: &str) -> Formula {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn formulas_mean_what_they_mean_on_paper() {
    let [x, y, z] = POINT;
    for (text, expected) in [
        ("-y^2", -4.0),
        ("2^3^2", 512.0),
        ("y**-1 * 4", 2.0),
        ("1 - y - 3", -4.0),
        ("12 / y / 3", 2.0),
        ("z^3 + z^5", z * z * z + z.powi(5)),
        ("1.5E+1 + .5 - 2e-1*e", 15.5 - 0.2 * E),
        ("\u{a0} SIN ( Pi*X )\t*\nCos(y)", (PI * x).sin() * y.cos()),
        ("min(x, z) + 10*max(x, y)", z + 10.0 * y),
        ("if(x < 0.5 and z, 1, 2)", 1.0),
        ("(x > 1 or y >= 2) + (0 < y < 1) + 2*(z != 0) + (x == y)", 3.0),
        ("if(z > 0, sqrt(z), 7)", 7.0),
        ("atan2(y, z) + log10(100) + ln(e)", y.atan2(z) + 3.0),
        ("sign(z) + sign(y - 2) + floor(z) + ceil(x) + abs(z)", -0.5),
    ] {
        let found = parsed(text).at(POINT);
        assert!((found - expected).abs() < 1e-14, "{text} gives {found}, not {expected}");
    }
}

#[test]
fn constants_are_recognized() {
    assert_eq!(parsed("2 * cos(0) + 0 * x + if(1 < 2, 1, y)").constant(), Some(3.0));
    assert_eq!(parsed("1 + z").constant(), None);
    assert_eq!(parsed("3*x + sin(y)").gradient().map(|d| d.constant()), [Some(3.0), None, Some(0.0)]);
}

#[test]
fn gradients_match_central_differences() {
    let functions = "sin cos tan asin acos atan sinh cosh tanh exp log log10 sqrt abs floor";
    let calls = functions.split(' ').map(|name| format!("{name}(x*y - z/10)"));
    let others = ["x^y / z", "z^7 * 2^x", "atan2(x*z, y)", "max(x, z) * if(y > 1, y^2, z)"];
    for text in calls.chain(others.map(String::from)) {
        let formula = parsed(&text);
        for (axis, derivative) in formula.gradient().iter().enumerate() {
            let shifted = |step: f64| {
                let mut point = POINT;
                point[axis] += step;
                formula.at(point)
            };
            let (found, expected) = (derivative.at(POINT), (shifted(1e-6) - shifted(-1e-6)) / 2e-6);
            assert!((found - expected).abs() < 1e-7, "{text}, axis {axis}: {found}, {expected}");
        }
    }
}

#[test]
fn a_sweep_gives_the_bits_of_single_points() {
    let formula = parsed("exp(3*sin(7*x+1)*sin(11*y+2)) - if(x < z, y/z, 2)") * parsed("z + 1");
    let mut sweep = Sweep::new(&formula);
    let (short, shifted, long) = (&[0.1, 0.7][..], &[0.2, 0.8][..], &[0.1, 0.7, 0.9][..]);
    for (xs, y, z) in [(short, 0.5, 0.5), (short, 0.6, 0.5), (short, 0.6, 0.8), (shifted, 0.6, 0.8), (long, 0.6, 0.8)] {
        let expected: Vec<_> = xs.iter().map(|&x| formula.at([x, y, z])).collect();
        assert_eq!(sweep.along(xs, y, z), expected);
    }
}

#[test]
fn a_batch_gives_the_bits_of_single_points() {
    let formula = parsed("exp(3*sin(7*x+1)*sin(11*y+2)) - if(x < z, y/z, 2)");
    for (count, [x, y, z]) in
        [(11, [0, 0, 1]), (8, [0, 0, 1]), (8, [0, 1, 1]), (8, [0, 1, 2]), (8, [1, 1, 2]), (3, [0, 1, 2])]
    {
        let points = Vec::from_iter((0..count).map(|i| [x + i % 3, y + i / 2, z].map(f64::from)));
        let mut results = vec![[0.0; 3]; points.len()];
        formula.at_each(&points, 1, &mut results);
        assert_eq!(results, Vec::from_iter(points.iter().map(|&x| [0.0, formula.at(x), 0.0])));
    }
}

#[test]
fn remembered_results_belong_to_their_function_and_argument() {
    let formula = parsed("sin(x) + 2*cos(x) + atan(1/sinh(y)) + abs(z)");
    let points = Vec::from_iter((0..9000).map(|i| [f64::from(i % 3001) / 7.0, [0.0, -0.0][i as usize % 2], -0.5]));
    let mut results = vec![[0.0; 3]; points.len()];
    formula.at_each(&points, 0, &mut results);
    assert_eq!(results, Vec::from_iter(points.iter().map(|&x| [formula.at(x), 0.0, 0.0])));
}

#[test]
fn the_longest_formulas_are_evaluated_and_differentiated() {
    let formula = parsed(&vec!["x"; 5000].join("+"));
    assert_eq!(formula.at([2.0; 3]), 10_000.0);
    assert_eq!(formula.gradient()[0].constant(), Some(5000.0));
    assert_eq!(parsed(&format!("{}y{}", "(".repeat(100), ")".repeat(100))).at(POINT), 2.0);
}

#[test]
fn mistakes_are_named_with_their_column() {
    for (text, expected) in [
        ("1 + sqr(x)", "column 5 of the formula: `sqr` is unknown; did you mean `sqrt`?"),
        ("1 + sqr(x)", "\n    1 + sqr(x)\n        ^"),
        ("x * t", "`t` is unknown; the variables are x, y, z"),
        ("2x", "column 2 of the formula: `x` stands where an operator or the end should come; a product"),
        ("1,5", "decimals take a point"),
        ("sin(x", "column 6 of the formula: it ends where `)` should come"),
        ("sin x", "`x` stands where `(` should come"),
        ("max(x)", "`max` takes 2 values, not 1"),
        ("1.2.3", "`1.2.3` is not a finite number"),
        ("1e999", "not a finite number"),
        ("\u{a0}x²", "column 2"),
        ("", "it ends where a number"),
        (&"-(".repeat(2000), "nested more than 100 deep"),
        (&"x+".repeat(6000), "more than the limit of 10000"),
    ] {
        let message = text.parse::<Formula>().expect_err(text).to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn parameters_and_the_time_take_their_values() {
    let parameters = [("T".into(), Formula::from(300.0)), ("speed".into(), Formula::parse_with("2*t", &[]).unwrap())];
    let formula = Formula::parse_with("T + X*speed - t", &parameters).unwrap();
    assert!(formula.is_time_dependent() && !formula.at_time(2.0).is_time_dependent());
    assert_eq!(formula.at_time(2.0).at([5.0, 0.0, 0.0]), 318.0);
    assert!(Formula::parse_with("sped", &parameters).unwrap_err().to_string().contains("did you mean `speed`"));
    assert!("t".parse::<Formula>().is_err());
}

#[test]
fn bounds_hold_all_values() {
    // Multiples of the golden ratio, which spread evenly.
    let mut share = 0.0;
    let mut next = || {
        share = (share + 0.618_033_988_749_895f64).fract();
        share
    };
    for text in [
        "sin(3*x) * cos(y - z) + tan(x) - x^4 + y^3",
        "asin(x / 3) + acos(y / 3) * atan(z) + sinh(x) / cosh(y) - tanh(4*z)",
        "exp(-x^2) / (y - z) + log(x) + log10(y^2) + sqrt(z)",
        "abs(x) * sign(y) + floor(2*z) - ceil(x * y) + atan2(y, x)",
        "x^-3 + y^10 + z^1.5 + 2^x + abs(y)^z + (-2)^floor(x)",
        "min(x, y) - max(y, z^2) + if(x < y and z <= 0 or y >= 1, x, 5) + (floor(x) == 1) - (floor(y) != 0)",
    ] {
        let formula = parsed(text);
        for size in [3.0, 0.3, 0.01].repeat(40) {
            let [x, y, z] = [(); 3].map(|()| 4.0 * next() - 2.0).map(|low| Interval::new(low, low + size));
            let range = formula.bounds(&[x, y, z, Interval::point(0.0)], [size, size, size, 0.0]).range;
            for _ in 0..10 {
                let value = formula.at([x, y, z].map(|side| side.low + size * next()));
                let slack = 1e-12 * value.abs();
                assert!(!(value + slack < range.low || value - slack > range.high), "{text}: {value} in {range:?}");
            }
        }
    }
}

#[test]
fn only_what_is_narrower_than_a_cell_is_rough() {
    let roughness = |text: &str, low: f64, cell: f64| {
        let side = Interval::new(low, low + 1.0);
        parsed(text).bounds(&[side; 4], [cell, cell, cell, 0.0]).roughness
    };
    assert_eq!(roughness("x * (1 - x) * y^3 + if(z < 2, 1, 5)", 0.0, 1.0), 0.0);
    for text in ["sin(20*x)", "1e-30 / (x^2 + 0.01)", "exp(-(x / 0.1)^2)", "1e30 * tanh((x - 0.5) / 0.05)"] {
        assert!(roughness(text, 0.0, 1.0) > 10.0 && roughness(text, 0.0, 1e-3) < 1.0, "{text}");
    }
    assert!(roughness("exp(-(x / 0.1)^2)", 20.0, 1.0) < 1.0);
    for text in ["x < 0.3", "max(0, 0.1 - x)", "floor(3*x)"] {
        assert_eq!(roughness(text, 0.0, 1e-3), f64::INFINITY, "{text}");
    }
}
