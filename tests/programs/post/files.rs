//! The files that it writes, as others read them, and what it refuses.

use std::fs;
use std::process::Command;

use super::{Folder, QUADRATIC, heat};
use crate::common::in_checkout;

#[test]
fn vtk_and_csv_readers_find_the_right_values() {
    let folder = Folder::new();
    let mesh = fs::read_to_string(in_checkout("data/plate-hole-2d-v22-ascii.msh")).unwrap();
    let renamed = folder.0.path().join("plate.msh");
    fs::write(&renamed, mesh.replace("\"plate\"", "\"=tôle <a> & b, c\"")).unwrap();
    folder.solve("plate", renamed.to_str().unwrap(), &heat(3, QUADRATIC), "--ranks 2");
    folder.solve("slab", "hex-prism-v41-binary.msh", &heat(2, QUADRATIC), "--ranks 3");
    folder.run("poisson3d -n 4,3,2 --device cpu --output grid.h5");
    for line in [
        "plate.h5 export",
        "slab.h5 export",
        "grid.h5 export",
        "plate.h5 export -o points.csv",
        "plate.h5 export --field flux -o pieces.csv",
        "plate.h5 integrals -o integrals.csv",
    ] {
        folder.run(&format!("halogrid post {line}"));
    }
    let mut reader = Command::new(std::env::var_os("HALOGRID_PYTHON").unwrap_or("python3".into()));
    let output = reader.arg("-B").arg(in_checkout("tests/exports.py")).current_dir(&folder.0).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn bad_requests_are_refused_and_write_nothing() {
    let folder = Folder::new();
    folder.solve("u", "fichera.mesh", &heat(2, QUADRATIC), "");
    folder.run("poisson3d -n 3 --device cpu");
    let whole = fs::read(folder.0.path().join("u.h5")).unwrap();
    fs::write(folder.0.path().join("cut.h5"), &whole[..whole.len() / 2]).unwrap();
    let files = || fs::read_dir(&folder.0).unwrap().count();
    let before = files();
    for (line, cause) in [
        ("missing.h5", "cannot be read"),
        ("u.xdmf", "no result of Halogrid"),
        ("cut.h5 export", "no result of Halogrid"),
        ("u.h5 export --field heat", "choose among `temperature`, `flux`"),
        ("u.h5 slice --field temperature.x", "has no components"),
        ("u.h5 slice --field temperature --field flux", "one field"),
        ("u.h5 slice --time 1", "is steady"),
        ("u.h5 slice --plane z=2", "the plane z = 2 lies outside the mesh"),
        ("u.h5 slice --plane w=0", "x, y or z"),
        ("u.h5 slice --range 2,1", "rising"),
        ("u.h5 slice --field 2*temprature", "did you mean `temperature`?"),
        ("u.h5 slice --field div(flux)", "no derivatives of `flux`"),
        ("u.h5 slice --field sqrt(-1-x^2) --zoom x=0:0.01", "finite nowhere"),
        ("u.h5 slice --field -1-x^2 --zoom x=0:0.01 --log", "positive nowhere"),
        ("u.h5 slice --log --range 0,1", "a positive --range"),
        ("u.h5 slice --zoom x=1:0", "a rising range"),
        ("u.h5 slice --zoom x=5:6", "--zoom lies outside the mesh"),
        ("u.h5 slice --contours 0", "give 1 to 200"),
        ("u.h5 slice --arrows temperature", "is no vector"),
        ("u.h5 slice --material wood", "no material `wood`"),
        ("u.h5 surface --from 0,0,0", "no direction"),
        ("u.h5 surface --from y --up y", "points at the viewer"),
        ("poisson3d.h5 surface --arrows", "has no vector"),
        ("poisson3d.h5 surface --deform grad(u)", "cannot be deformed"),
        ("u.h5 line --from 0,0,0 --to 1,0,0 --log", "ends in .png"),
        ("u.h5 values --at 1,1,1 --at -0.5,-0.5,-0.5 -o a.csv", "[-0.5, -0.5, -0.5] lies outside the mesh"),
        ("u.h5 values --at 0,0", "give x,y,z"),
        ("u.h5 values --at 0,nan,0", "three numbers"),
        ("poisson3d.h5 values --at 0,0,0", "walls are not stored"),
        ("u.h5 line --from 2,0,0 --to 3,0,0 -o a.png", "outside the mesh"),
        ("u.h5 line --from 0,0,0 --to 0,0,0", "different points"),
        ("u.h5 line --from 0,0,0 --to 1,0,0 --points 99999999999", "1000000"),
        ("u.h5 diff poisson3d.h5", "share no field"),
        ("u.h5 plot probes", "is steady"),
        ("u.h5 plot convergence --column x", "choose among `residual`"),
        ("u.h5 export -o u.h5", ".vtu or .csv"),
        ("u.h5 export -o missing/u.vtu", "cannot be written"),
    ] {
        let (status, text) = folder.attempt(&format!("halogrid post {line}"));
        assert!(status == Some(2) && text.contains(cause) && files() == before, "{line}: {text}");
    }
}
