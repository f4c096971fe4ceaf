//! The C library, installed and then used by programs in C and C++. They check their own results.
#![cfg(feature = "mpi")]

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "the other tests share it")]
mod common;

use std::process::{Command, Output};

use common::in_checkout;
use tempfile::TempDir;

/// A folder into which the library is installed.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        let library = std::env::current_exe().unwrap().with_file_name("libamgxsh.so");
        site.succeed(&format!(r#""$ROOT/apps/amgx/install" "$PWD/prefix" "{}""#, library.display()));
        site
    }

    /// With `program` built from a C file of the checkout.
    fn with(source: &str) -> Self {
        let (site, flags) = (Self::new(), "$(pkg-config --cflags --libs amgx) -lm");
        site.succeed(&format!(r#"mpicc -std=c99 -Wall -Wextra -pedantic -Werror "$ROOT/{source}" {flags} -o program"#));
        site
    }

    fn run(&self, line: &str) -> Output {
        let mut shell = Command::new("bash");
        shell.args(["-c", line]).current_dir(&self.0).envs(common::MPI_SETTINGS).env_remove("LD_LIBRARY_PATH");
        shell.env("ROOT", in_checkout("")).env("PKG_CONFIG_PATH", self.0.path().join("prefix/lib/pkgconfig"));
        shell.output().unwrap()
    }

    /// What it prints, on both streams.
    fn succeed(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.run(line);
        let printed = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
        assert!(status.success(), "{line}: {printed}");
        printed
    }
}

#[test]
fn the_example_is_the_one_in_the_docs_and_solves() {
    let [example, page] =
        ["apps/amgx/examples/slabs.c", "docs/reference/amgx.md"].map(|f| std::fs::read_to_string(in_checkout(f)));
    assert!(page.unwrap().contains(&example.unwrap()));
    let printed = Site::with("apps/amgx/examples/slabs.c").succeed("HALOGRID_DEVICE=cpu mpirun -n 3 ./program");
    // By the sine series of the discrete solution.
    assert!(printed.contains("mean 23.955587"), "{printed}");
    assert_eq!(printed.matches("device modes run on the CPU").count(), 1, "{printed}");
}

#[test]
fn any_ownership_gives_the_solution_of_one_rank() {
    let site = Site::with("tests/amgx/ranks.c");
    (2..=4).for_each(|ranks| drop(site.succeed(&format!("mpirun -n {ranks} ./program"))));
}

#[test]
fn mistakes_give_all_ranks_the_same_error() {
    let site = Site::with("tests/amgx/mistakes.c");
    site.succeed("mpirun -n 3 ./program");
    let ended = site.run("mpirun -n 3 ./program exception_handling=1");
    assert_eq!(ended.status.code(), Some(1), "{ended:?}");
}

#[test]
fn every_configuration_solves_and_is_followed() {
    Site::with("tests/amgx/configurations.c").succeed("./program");
}

#[test]
fn blocks_solve_in_every_mode_also_through_the_kernels() {
    let site = Site::with("tests/amgx/blocks.c");
    site.succeed("mpirun -n 3 ./program && HALOGRID_DEVICE=opencl mpirun -n 2 ./program");
}

#[test]
fn files_are_read_in_every_way() {
    let is_used = |file: &str| file.starts_with("amgx_") || file == "one_way_flow.mtx";
    let rows = common::reference_rows::<4>("matrices.csv").into_iter().filter(|[file, ..]| is_used(file));
    let files = String::from_iter(rows.map(|[file, _, norm, _]| format!(r#" "$ROOT/data/awkward/{file}" {norm}"#)));
    Site::with("tests/amgx/systems.c").succeed(&format!("mpirun -n 3 ./program {files}"));
}

#[test]
fn ams_and_ads_converge_from_incidence_and_coordinates() {
    Site::with("tests/amgx/spaces.c").succeed("mpirun -n 1 ./program && mpirun -n 3 ./program");
}

#[test]
fn memory_stays_flat_and_valgrind_finds_nothing() {
    let site = Site::with("tests/amgx/rounds.c");
    // glibc counts what its threads' caches hold as in use, and they fill slowly.
    site.succeed("GLIBC_TUNABLES=glibc.malloc.tcache_count=0 ./program 1000 9");
    site.succeed("HALOGRID_DEVICE=cpu valgrind --quiet --error-exitcode=1 --leak-check=full ./program 2 9");
}

#[test]
fn the_known_clients_build_with_cmake_and_run() {
    let site = Site::new();
    site.succeed(r#"CXX=mpicxx cmake -S "$ROOT/tests/amgx" -B . -DCMAKE_PREFIX_PATH="$PWD/prefix" && cmake --build ."#);
    site.succeed("mpirun -n 1 ./clients && mpirun -n 3 ./clients");
}

#[test]
fn the_library_exports_just_what_the_headers_declare() {
    let site = Site::new();
    let declared = site.succeed(r"grep -ohP '^(AMGX_RC|void) \KAMGX_\w+' prefix/include/*.h | sort");
    assert!(declared.lines().count() > 60);
    assert_eq!(declared, site.succeed("nm -D --defined-only --format=just-symbols prefix/lib/libamgxsh.so | sort"));
}

#[test]
fn arrays_wait_for_the_callers_gpu_even_where_a_stub_hides_its_driver() {
    let site = Site::new();
    site.succeed(
        r#"cc -shared -fPIC -DDRIVER "$ROOT/tests/amgx/queued.c" -Wl,-soname,libcuda.so.1 -o libcuda.so.1 &&
           mpicc "$ROOT/tests/amgx/queued.c" libcuda.so.1 $(pkg-config --cflags --libs amgx) -lm -o program &&
           echo 'int cuInit() { return 34; }' | cc -shared -fPIC -x c - -o libcuda.so &&
           HALOGRID_DEVICE=cpu LD_LIBRARY_PATH=. ./program"#,
    );
}
