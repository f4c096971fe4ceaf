//! What started this process, and whether that suits the MPI that it was built with.

use std::fmt;
use std::sync::LazyLock;

use crate::Error;
use crate::node::share_of_cores;

/// Each launcher, with its variables for the rank and for a number of ranks: of the job, or else of this node. An
/// `mpirun` comes before the batch system, whose variables its processes inherit.
const LAUNCHERS: [(&str, &str, Option<&str>); 13] = [
    ("Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("MVAPICH's launcher", "MV2_COMM_WORLD_RANK", Some("MV2_COMM_WORLD_SIZE")),
    ("MVAPICH's launcher", "MPIRUN_RANK", Some("MPIRUN_NPROCS")),
    // With `-pmi-port`, Hydra tells the size of the job only through its port.
    (PMI, "PMI_ID", Some("MPI_LOCALNRANKS")),
    (PMI, "PMI_RANK", Some("PMI_SIZE")),
    ("Platform MPI's mpirun", "MPI_RANKID", Some("MPI_NRANKS")),
    ("IBM's poe", "MP_CHILD", Some("MP_PROCS")),
    ("IBM's jsrun", "JSM_NAMESPACE_RANK", Some("JSM_NAMESPACE_SIZE")),
    ("Cray's mpiexec", "PALS_RANKID", Some("PALS_LOCAL_SIZE")),
    ("Cray's aprun", "ALPS_APP_PE", None),
    (FLUX, "FLUX_TASK_RANK", Some("FLUX_JOB_SIZE")),
    (SRUN, "SLURM_PROCID", Some("SLURM_STEP_NUM_TASKS")),
    ("a PMIx launcher", "PMIX_RANK", None),
];
/// The variables in which launchers tell the number of ranks on this node.
const NODE_SIZES: [&str; 5] = [
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "PALS_LOCAL_SIZE",
    "SLURM_STEP_TASKS_PER_NODE",
];
const PMI: &str = "a launcher of the MPICH family (PMI)";
const FLUX: &str = "Flux";
const SRUN: &str = "Slurm's srun";

/// A program such as `mpirun`. Displayed, it is its name.
#[derive(Clone, Copy, Debug)]
pub struct Launcher {
    name: &'static str,
    pub(crate) rank: usize,
    /// The ranks that its variables tell of. There may be more.
    pub(crate) size: usize,
}

impl Launcher {
    /// The one that started this process.
    pub fn find() -> Option<Self> {
        static FOUND: LazyLock<Option<Launcher>> = LazyLock::new(|| {
            let number = |name| std::env::var(name).ok()?.parse().ok();
            let mut found = LAUNCHERS.into_iter().filter_map(|(name, rank, size)| {
                Some(Launcher { name, rank: number(rank)?, size: size.and_then(number).unwrap_or(1) })
            });
            // A batch script has a rank too, and a single task may be any program.
            found.find(|launcher| ![SRUN, FLUX].contains(&launcher.name) || launcher.size > 1)
        });
        *FOUND
    }

    /// This process's share of its node's cores, as far as the launcher's variables tell before MPI has started.
    pub fn share_of_cores(self) -> usize {
        // Slurm lists the nodes, as in `4(x2),3`.
        let number = |name| std::env::var(name).ok()?.split(['(', ',']).next()?.parse().ok();
        share_of_cores(NODE_SIZES.into_iter().find_map(number).unwrap_or(1))
    }

    /// Whether this process can tell that there are others.
    #[cfg(feature = "mpi")]
    pub(crate) fn has_started_several(self) -> bool {
        self.size > 1 || self.rank > 0
    }

    /// Why a program cannot run whose MPI, if it has one, does not find the other processes.
    pub(crate) fn mismatch(self) -> Error {
        let Some(library) = mpi_library() else {
            return Error::Input(format!(
                "{self} started this program, which was built without MPI; \
                 build it with `--features mpi`, or start it directly with --ranks"
            ));
        };
        let (family, interface) = if library.contains("Open MPI") { ("openmpi", "pmix") } else { ("mpich", "pmi2") };
        Error::Input(format!(
            "{self} started this program, but its MPI ({library}) does not find the other ranks, so each would run \
             the whole job alone; use the launcher of that MPI (on Debian `mpirun.{family}`, with Slurm \
             `srun --mpi={interface}`), or run `cargo clean --release -p mpi-sys` and build again with MPICC set to \
             the mpicc that belongs to this launcher"
        ))
    }
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// The name and version of the MPI that this program was built with. It need not be running.
pub fn mpi_library() -> Option<String> {
    #[cfg(feature = "mpi")]
    return Some(crate::mpi::library());
    #[cfg(not(feature = "mpi"))]
    None
}
