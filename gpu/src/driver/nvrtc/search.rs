//! Where NVRTC may be, and which of those that are there suits a driver and a card.

use std::collections::HashSet;
use std::path::{self, Path, PathBuf};
use std::{env, fs};

/// The libraries of CUDA 13, 12, and 11.2 to 11.8.
const NAMES: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"];

/// The files to try, in order. A bare name stands for the loader's own search.
pub(super) fn paths() -> impl Iterator<Item = PathBuf> {
    let folders = variable("HALOGRID_NVRTC").map_or_else(usual_folders, |named| vec![named]);
    folders.into_iter().flat_map(|folder| NAMES.map(|name| folder.join(name)))
}

fn usual_folders() -> Vec<PathBuf> {
    let mut folders = vec![PathBuf::new()];
    folders.extend(prefixes().into_iter().flat_map(folders_in));
    let packages = listed_in("PYTHONPATH").into_iter().filter(|folder| folder.is_absolute());
    folders.extend(packages.flat_map(|packages| wheels_in(&packages)));
    folders
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn listed_in(name: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(name).unwrap_or_default()).collect()
}

/// Toolkits and Python environments, each once.
fn prefixes() -> Vec<PathBuf> {
    let above = |program: PathBuf| Some(program.parent()?.parent()?.to_owned());
    let mut all =
        Vec::from_iter(["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable));
    all.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    if let Some(own) = env::current_exe().ok().and_then(above) {
        // `quickstart` makes an environment beside the folder of the programs.
        all.extend([own.join("venv"), own]);
    }
    // An environment that is not activated sets no variable, and its `python` is a link to the system's. It shows
    // in the name by which that was started, and in the modules that it has loaded.
    let started_as = env::args_os().next().filter(|name| name.as_encoded_bytes().contains(&b'/'));
    all.extend(started_as.and_then(|name| path::absolute(name).ok()).and_then(above));
    all.extend(prefixes_of_libraries(&String::from_utf8_lossy(&fs::read("/proc/self/maps").unwrap_or_default())));
    all.extend(listed_in("PATH").iter().filter_map(|folder| Some(folder.parent()?.to_owned())));
    all.extend(env::home_dir().map(|home| home.join(".local")));

    let mut seen = HashSet::new();
    all.retain(|prefix| prefix.is_absolute() && seen.insert(prefix.clone()));
    all
}

/// For each library in a process's memory `maps`, the folder above the nearest `lib` that holds it.
fn prefixes_of_libraries(maps: &str) -> Vec<PathBuf> {
    let prefix = |line: &str| {
        let file = Path::new(&line[line.find('/')?..]);
        let libraries = file.ancestors().find(|folder| folder.ends_with("lib") || folder.ends_with("lib64"))?;
        Some(libraries.parent()?.to_owned())
    };
    maps.lines().filter(|line| line.contains(".so")).filter_map(prefix).collect()
}

/// A prefix's own folders of libraries, then those of NVIDIA's wheels in it.
fn folders_in(prefix: PathBuf) -> Vec<PathBuf> {
    let mut folders = vec![prefix.join("lib64"), prefix.join("lib")];
    for python in folders.clone().iter().flat_map(|folder| pythons_in(folder)) {
        for packages in ["site-packages", "dist-packages"] {
            folders.extend(wheels_in(&python.join(packages)));
        }
    }
    folders.retain(|folder| folder.is_dir());
    folders
}

/// Where the wheels of CUDA 13, and of 11 and 12, put NVRTC in a folder of Python packages.
fn wheels_in(packages: &Path) -> [PathBuf; 2] {
    ["cu13", "cuda_nvrtc"].map(|wheel| packages.join("nvidia").join(wheel).join("lib"))
}

fn pythons_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let pythons = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3"));
    let mut pythons = Vec::from_iter(pythons.map(|entry| entry.path()));
    pythons.sort();
    pythons
}

/// What NVRTC compiles to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Target {
    /// Machine code. Any driver of the same or a later major version loads it.
    Machine(i32),
    /// PTX, which a driver that is no older than NVRTC compiles for a card that NVRTC does not know.
    Virtual(i32),
}

impl Target {
    /// For an NVRTC of `version` that knows these `capabilities`; or why it will not do.
    pub(super) fn new(version: [i32; 2], capabilities: &[i32], driver: [i32; 2], card: i32) -> Result<Self, String> {
        let nearest = capabilities.iter().copied().filter(|&known| known <= card).max();
        match nearest {
            _ if version < [11, 6] => Err("is older than 11.6".into()),
            _ if version[0] > driver[0] => Err("is newer than the driver".into()),
            Some(known) if known == card => Ok(Self::Machine(card)),
            Some(known) if version <= driver => Ok(Self::Virtual(known)),
            _ => Err(format!("does not support sm_{card}")),
        }
    }
}

/// The wheel that suits a driver and a card. CUDA 13 has dropped the cards below sm_75.
pub(super) fn wheel(driver: [i32; 2], card: i32) -> &'static str {
    match driver[0] {
        ..=11 => "nvidia-cuda-nvrtc-cu11",
        13.. if card >= 75 => "'nvidia-cuda-nvrtc==13.*'",
        _ => "nvidia-cuda-nvrtc-cu12",
    }
}

#[cfg(test)]
mod tests {
    use super::Target::{Machine, Virtual};
    use super::*;

    #[test]
    fn the_target_suits_the_driver_and_the_card() {
        let [old, middle, new] = [&[70, 75, 80, 86][..], &[70, 75, 80, 86, 89, 90, 100], &[75, 80, 90, 100, 120]];
        for (version, known, driver, card, expected) in [
            ([11, 6], old, [11, 6], 70, Ok(Machine(70))),
            ([11, 6], old, [13, 0], 80, Ok(Machine(80))),
            ([11, 6], old, [12, 2], 90, Ok(Virtual(86))),
            ([12, 9], middle, [12, 0], 90, Ok(Machine(90))),
            ([12, 9], middle, [11, 8], 80, Err("is newer than the driver")),
            ([13, 0], new, [13, 0], 70, Err("does not support sm_70")),
            ([13, 1], new, [13, 0], 130, Err("does not support sm_130")),
            ([11, 4], old, [12, 0], 80, Err("is older than 11.6")),
        ] {
            assert_eq!(Target::new(version, known, driver, card), expected.map_err(String::from));
        }
    }

    #[test]
    fn a_loaded_module_shows_its_environment() {
        let maps = "7f00-7f10 r-xp 00000000 08:01 11    /my env/lib/python3.12/site-packages/halogrid/halogrid.abi3.so\n\
                    7f10-7f20 rw-p 00000000 00:00 0     [heap]\n\
                    7f20-7f30 r--p 00000000 08:01 12    /var/lib/data.h5\n\
                    7f30-7f40 r-xp 00000000 08:01 13    /usr/lib64/libc.so.6\n";
        assert_eq!(prefixes_of_libraries(maps), ["/my env", "/usr"].map(PathBuf::from));
    }

    #[test]
    fn wheels_are_found_in_an_environment() -> std::io::Result<()> {
        let prefix = tempfile::tempdir()?;
        let wheels = ["python3.11/site-packages/nvidia/cuda_nvrtc/lib", "python3.12/dist-packages/nvidia/cu13/lib"];
        let [old, new] = wheels.map(|wheel| prefix.path().join("lib").join(wheel));
        [&old, &new].into_iter().try_for_each(std::fs::create_dir_all)?;
        assert_eq!(folders_in(prefix.path().into()), [prefix.path().join("lib"), old, new]);
        Ok(())
    }
}
