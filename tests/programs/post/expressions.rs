//! Expressions of the stored fields, against exact solutions.

use std::f64::consts::PI;

use super::{Folder, QUADRATIC, assert_near, heat, quadratic};

const CUBE: &str = "cube-tet-v22-ascii.msh";

#[test]
fn values_and_gradients_are_exact() {
    let folder = Folder::new();
    folder.solve("u", CUBE, &heat(2, QUADRATIC), "--ranks 2");
    let fields = "--field temperature^2-x --field grad(temperature) --field flux+grad(temperature) --field |flux|";
    let (u, length) = (quadratic([0.3, 0.4, 0.9]), (1.9f64.powi(2) + 0.25 + 0.09).sqrt());
    let row = &folder.table(&format!("u.h5 values --at 0.3,0.4,0.9 {fields}"))[0];
    assert_near(&row[3..], &[u * u - 0.3, 1.9, -0.5, 0.3, 0.0, 0.0, 0.0, length]);
    // ∫ x ∂u/∂x = ∫ 2x² + xy + xz, which lies between 0 and 4.
    let row = &folder.table("u.h5 integrals --field x*grad(temperature).x")[0];
    assert_near(&[row[1], row[4], row[5]], &[7.0 / 6.0, 0.0, 4.0]);
    folder.table("u.h5 export --field 2*temperature").iter().for_each(|row| {
        assert_near(&row[3..], &[2.0 * quadratic([row[0], row[1], row[2]])]);
    });
    folder.table("u.h5 export --field grad(temperature).z").iter().for_each(|row| assert_near(&row[3..], &row[..1]));
}

#[test]
fn each_space_has_its_derivative() {
    let folder = Folder::new();
    for (kind, field, expected) in [("grad-div", "div(u)", &[-2.0][..]), ("curl-curl", "curl(u)", &[-2.0, -1.0, -1.0])]
    {
        let u = "['y + x', '2*z', 'x - 3*z']";
        let material = format!("[materials.body]\nstiffness = 1\nmass = 1\nsource = {u}\n");
        let tables = format!("[physics]\nkind = '{kind}'\norder = 2\n{material}[boundaries.'*']\nvalue = {u}");
        folder.solve("u", CUBE, &tables, "--rtol 1e-12");
        assert_near(&folder.table(&format!("u.h5 values --at 0.3,0.4,0.9 --field {field}"))[0][3..], expected);
    }
}

#[test]
fn plane_vectors_and_tensors_have_two_dimensions() {
    let folder = Folder::new();
    let tables = "[physics]\nkind = 'form'\nresidual = 'dot(u - [x + 2*y, 3*x - 5*y], test(u))'\n\
                  [fields]\nu = { space = 'h1', components = 2 }\n[output.fields]\ns = 'grad(u)'";
    folder.solve("u", "star.mesh", tables, "");
    let row = &folder.table("u.h5 values --at 0.1,0.2 --field s*u --field det(grad(u)-identity) --field curl(u)")[0];
    assert_near(&row[3..], &[-0.9, 5.0, 0.0, -6.0, 1.0]);
}

#[test]
fn series_have_their_time_and_grids_their_differences() {
    let folder = Folder::new();
    let tables = heat(1, "x + 2*t") + "[time]\nstep = 0.1\nend = 0.2\n";
    folder.solve("u", "star.mesh", &tables, "--set physics.initial=x --set materials.*.source=2");
    assert_near(&folder.table("u.h5 values --at 0.1,0.2 --field temperature-2*t")[0][3..], &[0.1]);

    folder.run("poisson3d -n 4 --device cpu");
    let rows = folder.table("poisson3d.h5 values --at 0.4,0.2,0.6 --at 0.4,0.6,0.6");
    let row = &folder.table("poisson3d.h5 values --at 0.4,0.4,0.6 --field grad(u).y+z")[0];
    assert_near(&row[3..], &[(rows[1][3] - rows[0][3]) / 0.4 + 0.6]);
}

#[test]
fn a_body_of_revolution_has_its_rings_and_hoop_terms() {
    let folder = Folder::new();
    let case = "[mesh]\nbox = { size = [2, 1], cells = [3, 2], shape = 'triangle' }\naxisymmetric = true\n\
                [physics]\nkind = 'form'\nresidual = 'dot(u - [x, 5*y], test(u))'\n\
                [fields]\nu = { space = 'h1', components = 2 }";
    std::fs::write(folder.path("u.toml"), case).unwrap();
    folder.run("halogrid run u.toml --device cpu --rtol 1e-13");
    for row in folder.table("u.h5 values --at 0.7,0.2 --at 0,0.4 --field div(u) --field grad(u).zz") {
        assert_near(&row[3..], &[7.0, 1.0]);
    }
    // The volume, and the integrals of x and x², times 2πx.
    assert_near(
        &folder.table("u.h5 integrals --field u.x")[1][..4],
        &[4.0 * PI, 16.0 * PI / 3.0, 4.0 / 3.0, (8.0 * PI).sqrt()],
    );
}

#[test]
fn the_parts_of_an_amplitude_make_a_complex_field() {
    let folder = Folder::new();
    let tables = heat(2, "x") + "[output.fields]\nw_real = '3*temperature'\nw_imag = '4*temperature'";
    folder.solve("u", CUBE, &tables, "");
    let row = &folder.table("u.h5 values --at 0.5,0.1,0.2 --field abs(w) --field real(w*w) --field imag(conj(w))")[0];
    assert_near(&row[3..], &[2.5, -1.75, -2.0]);
    let (status, text) = folder.attempt("halogrid post u.h5 integrals --field 2*w");
    assert!(status == Some(2) && text.contains("is complex"), "{text}");
}
