//! What the tests of the library and of the programs share.

use std::io::Write;
use std::path::{Path, PathBuf};

/// Open MPI has to be told that root may run more ranks than there are cores.
#[allow(dead_code, reason = "not all tests start processes")]
pub(crate) const MPI_SETTINGS: [(&str, &str); 5] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
];

/// A path in the checkout.
pub(crate) fn in_checkout(path: &str) -> PathBuf {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    folders.find(|folder| folder.join("Cargo.lock").exists()).unwrap().join(path)
}

/// The folder of MFEM's meshes.
pub(crate) fn mfem_meshes() -> Option<PathBuf> {
    shared("meshes/mfem")
}

/// A folder of other projects' data, which lies beside the checkout if it is there at all.
pub(crate) fn shared(name: &str) -> Option<PathBuf> {
    let folder = in_checkout("../shared").join(name);
    if !folder.is_dir() {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", folder.display());
        // Unlike `eprintln!`, this gets past the capture of a passing test's output.
        writeln!(std::io::stderr(), "skipped: {} is missing", folder.display()).ok();
    }
    folder.is_dir().then_some(folder)
}

/// The rows of a table in `tests/reference`, below its header.
pub(crate) fn reference_rows<const COLUMNS: usize>(name: &str) -> Vec<[String; COLUMNS]> {
    let text = std::fs::read_to_string(in_checkout("tests/reference").join(name)).unwrap();
    let cells = |line: &str| Vec::from_iter(line.split(',').map(String::from)).try_into().unwrap();
    text.lines().skip(1).map(cells).collect()
}

/// Whether a case is held to 2% only: the diagonals of its tetrahedra meet ties, or it has pyramids.
pub(crate) fn is_loose(mesh: &str, is_refined: bool) -> bool {
    mesh.contains("fichera-mixed") && is_refined || mesh.contains("octahedron") || mesh.contains("pyramid")
}

#[track_caller]
pub(crate) fn assert_close(found: f64, expected: f64, tolerance: f64, case: &str) {
    let deviation = (found / expected - 1.0).abs();
    println!("deviation {deviation:.1e}, at most {tolerance:.0e}: {case}");
    assert!(deviation <= tolerance, "{case}: {found} is not {expected}");
}
