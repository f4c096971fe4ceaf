//! Pictures, read as a user reads them: by comparing a place's colour with the bar.

use std::fs::File;
use std::io::BufReader;

use super::{Folder, heat};

type Colour = [u8; 3];

/// The coloured parts of a picture, as rows from the bottom up.
struct Plot {
    body: Vec<Vec<Colour>>,
    bar: Vec<Colour>,
}

fn is_coloured(colour: &Colour) -> bool {
    colour.iter().max().unwrap() - colour.iter().min().unwrap() > 20
}

impl Plot {
    fn new(folder: &Folder, line: &str) -> Self {
        folder.run(&format!("halogrid post {line} -o plot.png"));
        let mut reader =
            png::Decoder::new(BufReader::new(File::open(folder.path("plot.png")).unwrap())).read_info().unwrap();
        let mut rows: Vec<Vec<Colour>> = Vec::new();
        while let Some(row) = reader.next_row().unwrap() {
            rows.insert(0, row.data().as_chunks().0.into());
        }
        let columns = Vec::from_iter((0..rows[0].len()).filter(|&k| rows.iter().any(|row| is_coloured(&row[k]))));
        let gap = columns.windows(2).rposition(|pair| pair[1] > pair[0] + 10).unwrap();
        let bar = rows.iter().map(|row| row[columns[gap + 5]]).filter(is_coloured).collect();
        let body = rows.iter().map(|row| row[columns[0]..=columns[gap]].to_vec());
        Self { body: body.filter(|row| row.iter().any(is_coloured)).collect(), bar }
    }

    /// The colour at these shares of the body's width and height.
    fn colour(&self, [across, up]: [f64; 2]) -> Colour {
        let row = &self.body[(up * self.body.len() as f64) as usize];
        row[(across * row.len() as f64) as usize]
    }

    /// Checks how far up the bar the colour at a place is.
    #[track_caller]
    fn assert_shows(&self, place: [f64; 2], expected: f64) {
        let colour = self.colour(place);
        let distance = |&k: &usize| (0..3).map(|c| u32::from(self.bar[k][c].abs_diff(colour[c]))).sum::<u32>();
        let nearest = (0..self.bar.len()).min_by_key(distance).unwrap();
        let share = nearest as f64 / self.bar.len() as f64;
        assert!(distance(&nearest) < 4 && (share - expected).abs() < 0.01, "{place:?} shows {share}, not {expected}");
    }
}

fn with_result(mesh: &str, order: usize, u: &str) -> Folder {
    let folder = Folder::new();
    folder.solve("u", mesh, &heat(order, u), "");
    folder
}

#[test]
fn a_slice_is_to_scale_and_has_its_hole() {
    let folder = with_result("plate-hole-2d-v22-ascii.msh", 1, "x + 2*y");
    let plot = Plot::new(&folder, "u.h5 slice --range -1,4");
    assert!(plot.body[0].len().abs_diff(900) <= 2 && plot.body.len().abs_diff(450) <= 2);
    for [a, b] in [[0.02, 0.02], [0.1, 0.9], [0.95, 0.3]] {
        plot.assert_shows([a, b], (2.0 * a + 2.0 * b + 1.0) / 5.0);
    }
    assert!(plot.body.iter().flatten().filter(|&&colour| colour == [255; 3]).count() > 10_000);
}

#[test]
fn a_zoom_of_an_expression_on_a_log_scale() {
    let folder = with_result("fichera.mesh", 1, "x + y");
    let line =
        "u.h5 slice --plane z=0.5 --zoom x=0.2:0.6,y=0.9: --log --range 1e-22,1e-16 --field 10^(10*temperature-33)";
    let plot = Plot::new(&folder, line);
    for [a, b] in [[0.1, 0.2], [0.5, 0.5], [0.9, 0.7]] {
        plot.assert_shows([a, b], (4.0 * a + b) / 6.0);
    }
}

#[test]
fn a_surface_hides_what_lies_behind_it_and_is_cut_open() {
    // A cube from −1 to 1, without the corner in which all coordinates are negative.
    let folder = with_result("fichera-tet.mesh", 1, "x");
    let plot = Plot::new(&folder, "u.h5 surface --from -x --range -2,2");
    plot.assert_shows([0.75, 0.25], 0.5);
    plot.assert_shows([0.25, 0.25], 0.25);
    plot.assert_shows([0.75, 0.75], 0.25);
    let plot = Plot::new(&folder, "u.h5 surface --from x --range -2,2 --zoom x=:-0.4");
    plot.assert_shows([0.75, 0.25], 0.4);
    assert_eq!(plot.colour([0.25, 0.25]), [255; 3]);
}

#[test]
fn a_curved_surface_is_round_and_has_no_gaps() {
    let folder = with_result("ball-tet10-v41-ascii.msh", 2, "x");
    let plot = Plot::new(&folder, "u.h5 surface --from 1,2,-3 --field x^2+y^2+z^2 --range 0,2");
    plot.assert_shows([0.5, 0.5], 0.5);
    let radius = plot.body.len() as f64 / 2.0;
    for (row, colours) in plot.body.iter().enumerate() {
        for (column, colour) in colours.iter().enumerate() {
            let distance = (row as f64 - radius).hypot(column as f64 - radius) / radius;
            assert!((0.98..1.02).contains(&distance) || is_coloured(colour) == (distance < 1.0), "{column}, {row}");
        }
    }
}

#[test]
fn a_deformed_shape_carries_the_field_along() {
    // The unit square is sheared to a width of 3, of which the zoom shows a rectangle.
    let folder = with_result("cube-tet-v22-ascii.msh", 1, "x");
    let plot = Plot::new(
        &folder,
        "u.h5 slice --plane z=1 --deform [y,0,x] --scale 2 --zoom x=1.1:1.9,y=0.47:0.53 --range 0,1",
    );
    for [a, b] in [[0.1, 0.2], [0.5, 0.5], [0.9, 0.8]] {
        plot.assert_shows([a, b], 1.1 + 0.8 * a - 2.0 * (0.47 + 0.06 * b));
    }
}

#[test]
fn jumps_are_sharp_and_contours_lie_at_their_levels() {
    let folder = with_result("two-materials-v22-binary.msh", 1, "x");
    let changes = |plot: Plot| {
        let row = &plot.body[plot.body.len() / 2];
        let pairs = row.windows(2).enumerate().filter(|(_, pair)| pair[0] != pair[1]);
        Vec::from_iter(pairs.map(|(k, _)| 1.5 * k as f64 / row.len() as f64).filter(|x| (0.01..1.49).contains(x)))
    };
    let assert_at = |found: Vec<f64>, places: &[f64]| {
        let is_near = |a: &f64, b: &f64| (a - b).abs() < 0.006;
        assert!(found.iter().all(|x| places.iter().any(|place| is_near(x, place))), "{found:?}");
        assert!(places.iter().all(|place| found.iter().any(|x| is_near(x, place))), "{found:?}");
    };
    assert_at(changes(Plot::new(&folder, "u.h5 slice --zoom y=0.4:0.6 --levels 1.2,0.3,7")), &[0.3, 0.5, 1.2]);

    // The flux along y jumps between the materials, and on their border a slice shows the lower side.
    let tables = heat(1, "y") + "[materials.steel]\nconductivity = 9\n";
    folder.solve("u", "two-materials-v22-binary.msh", &tables, "");
    assert_at(changes(Plot::new(&folder, "u.h5 slice --zoom y=0.4:0.6 --field flux --range 0,10")), &[0.5]);
    let plot = Plot::new(&folder, "u.h5 slice --plane x=0.5 --zoom z=0.4:0.6 --field flux --range 0,10");
    (1..50).for_each(|k| plot.assert_shows([f64::from(k) / 50.0, 0.5], 0.1));
    Plot::new(&folder, "u.h5 surface --from -x --zoom z=0.4:0.6 --field flux --range 0,10 --material steel")
        .assert_shows([0.5; 2], 0.9);
}

#[test]
fn arrows_point_along_their_vector() {
    let folder = with_result("cube-tet-v22-ascii.msh", 1, "x - z");
    let plot = Plot::new(&folder, "u.h5 slice --plane y=0.5 --zoom z=0:0.2 --arrows");
    // The white pixels of one arrow. Its head has most of them, and so lies where their mean is, seen from the middle.
    let tile = (0..32).flat_map(|row| (31..63).map(move |column| (column, row)));
    let white = tile.filter(|&(column, row)| plot.body[plot.body.len() - 32 - row][column] == [255; 3]);
    let (along, across): (Vec<_>, Vec<_>) = white.map(|(x, y)| (-((x + y) as f64), x as f64 - y as f64)).unzip();
    let ends = |values: &[f64]| [f64::min, f64::max].map(|end| values.iter().copied().reduce(end).unwrap());
    let ([tail, tip], [left, right]) = (ends(&along), ends(&across));
    assert!(tip - tail > 2.5 * (right - left), "it does not lie along the flux, which is [-1, 0, 1]");
    assert!(along.iter().sum::<f64>() / along.len() as f64 > (tail + tip) / 2.0, "it points backwards");
}
