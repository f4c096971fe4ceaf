#!/bin/bash
# sbatch examples/job.slurm data/cases/cooling.toml --set mesh.refine=3
#
# One rank for each GPU. Load the modules that Halogrid was built with before you submit it.
#SBATCH --job-name=halogrid
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=01:00:00
#SBATCH --signal=TERM@60
set -euo pipefail

# pmix for Open MPI, pmi2 for MPICH and MVAPICH, cray_shasta on a Cray; `srun --mpi=list` shows what there is.
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmix}

# A minute before the time is up, the run stops and keeps its saved steps. To go on, submit it again with --resume.
srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" halogrid run "$@"
