//! `halogrid doctor`, and the choice of a device under a made-up NVIDIA driver.

use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::common::in_checkout;
use crate::{Run, on_ranks, run, succeed};

/// A folder with the made-up driver. It also takes the cache of kernels.
struct Driver(TempDir);

impl Driver {
    fn new() -> Self {
        let (folder, mut cc) = (tempfile::tempdir().unwrap(), Command::new("cc"));
        cc.args(["-shared", "-fPIC", "-o", "libcuda.so"]).arg(in_checkout("tests/programs/libcuda.c"));
        assert!(cc.current_dir(&folder).status().unwrap().success());
        Self(folder)
    }

    /// Runs a line that starts with its variables.
    fn run(&self, line: &str) -> Run {
        let folder = self.0.path().display();
        let path = std::env::var("LD_LIBRARY_PATH").unwrap_or_default();
        run(&format!("env LD_LIBRARY_PATH={folder}:{path} XDG_CACHE_HOME={folder} {line}"))
    }
}

#[test]
fn the_doctor_passes_a_sound_machine_and_leaves_nothing() {
    for line in on_ranks(2, "halogrid doctor --device cpu") {
        let run = succeed(&line);
        for part in ["ok     HDF5 ", " MPI: ", "2 ranks", "solves correctly [ranks 0-1]", "ok     a job takes: cpu"] {
            assert!(run.stdout.contains(part), "{part}: {}", run.stdout);
        }
        let last = run.report()["findings"].as_array().unwrap().last().unwrap().clone();
        assert_eq!((&last["status"], &last["ranks"]), (&json!("ok"), &json!([0, 1])));
        assert_eq!(run.files(), ["report.json"]);
    }
}

#[test]
#[ignore = "compiles all kernels, which takes a minute without a cache"]
fn the_doctor_passes_an_opencl_device() {
    let run = succeed("halogrid doctor --device opencl");
    assert!(run.stdout.contains("files of kernels; solves correctly"), "{}", run.stdout);
}

#[test]
fn a_gpu_that_cannot_be_used_is_passed_over_with_a_cure() {
    let driver = Driver::new();
    for (machine, cure) in [
        ("FAKE_VERSION=13000 FAKE_CARDS=90 HALOGRID_NVRTC=/nowhere", "pip install 'nvidia-cuda-nvrtc==13.*'"),
        ("FAKE_VERSION=13000 FAKE_CARDS=70 HALOGRID_NVRTC=/nowhere", "pip install nvidia-cuda-nvrtc-cu12"),
        ("FAKE_VERSION=11060 FAKE_CARDS=80 HALOGRID_NVRTC=/nowhere", "pip install nvidia-cuda-nvrtc-cu11"),
        ("FAKE_VERSION=11040 FAKE_CARDS=80", "install version 510"),
        ("FAKE_VERSION=12020 FAKE_CARDS=61", "need sm_70"),
        ("FAKE_INIT=34", "`stubs`"),
        ("FAKE_INIT=803", "restart"),
    ] {
        let auto = driver.run(&format!("{machine} poisson3d -n 4 --no-output --ranks 2"));
        assert_eq!((auto.status, auto.stderr.matches("as CUDA cannot be used").count()), (0, 1), "{}", auto.stderr);
        let named = driver.run(&format!("{machine} poisson3d -n 4 --no-output --device cuda"));
        let doctor = driver.run(&format!("{machine} halogrid doctor --device cuda"));
        assert_eq!([named.status, doctor.status], [1, 1], "{machine}");
        for text in [auto.stderr, named.stderr, doctor.stdout] {
            assert!(text.contains(cure), "{machine}: {text}");
        }
    }
    let without_gpu = driver.run("FAKE_INIT=100 poisson3d -n 4 --no-output");
    assert!(without_gpu.status == 0 && !without_gpu.stderr.contains("CUDA"), "{}", without_gpu.stderr);
}

#[test]
fn the_wheel_is_found_in_an_environment_that_is_not_activated() {
    let (driver, environment) = (Driver::new(), tempfile::tempdir().unwrap());
    let wheel = environment.path().join("lib/python3.12/site-packages/nvidia/cu13/lib");
    let program = environment.path().join("bin/python");
    std::fs::create_dir_all(&wheel).and(std::fs::create_dir(environment.path().join("bin"))).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_poisson3d"), &program).unwrap();
    // No true NVRTC suits this card, so the message lists all that were found, and among them this false one.
    std::fs::copy(driver.0.path().join("libcuda.so"), wheel.join("libnvrtc.so.13")).unwrap();
    let machine = "HALOGRID_NVRTC= FAKE_VERSION=11060 FAKE_CARDS=990";
    let run = driver.run(&format!("{machine} {} -n 4 --device cuda", program.display()));
    assert!(run.stderr.contains("NVRTC lacks nvrtcVersion"), "{}", run.stderr);
}

#[test]
fn a_card_gets_as_far_as_its_first_kernel_with_or_without_a_memory_pool() {
    let driver = Driver::new();
    for pools in [0, 1] {
        let run = driver.run(&format!("FAKE_VERSION=99000 FAKE_CARDS=61+80 FAKE_POOLS={pools} poisson3d -n 4"));
        assert_eq!(run.status, 1);
        assert!(run.stderr.contains("CUDA failed to launch a kernel: made-up"), "{}", run.stderr);
    }
}
