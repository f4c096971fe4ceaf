//! The cases, their answers, and the peers' times.
//!
//! The peers are hypre 3.1.0 and AMGX 2.5.0 on one NVIDIA H100 80GB HBM3, each with the best of 4
//! to 9 settings. A row names the faster one.

use clap::ValueEnum;
use serde::Serialize;

/// What the solver is told. Each table has its own fair peers.
#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Table {
    /// The matrix alone, as with --algebraic
    MatrixOnly,
    /// Also the mesh's levels or the grid's shape
    MeshAware,
}

pub(super) struct Case {
    pub(super) name: &'static str,
    pub(super) problem: Problem,
    /// The value of the problem's [quantity](Problem::quantity).
    pub(super) expected: f64,
    pub(super) matrix_only: Goal,
    pub(super) mesh_aware: Option<Goal>,
}

#[derive(Clone, Copy)]
pub(super) enum Problem {
    Grid { side: usize, coefficient: &'static str, anisotropy: [f64; 3] },
    H1 { cells: Cells, refine: usize },
    Hdiv { cells: Cells, refine: usize },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cells {
    Hexahedra,
    Tetrahedra,
}

/// Seconds of set-up and solve on an H100: a peer's, and those that we aim for.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Goal {
    pub(super) peer: &'static str,
    pub(super) peer_seconds: f64,
    pub(super) target_seconds: f64,
}

const AMGX: &str = "AMGX";
const BOOMER: &str = "hypre BoomerAMG";
const ADS: &str = "hypre ADS";
const PFMG: &str = "hypre PFMG";
/// BoomerAMG on the hybridized system, without the time of hybridizing or of recovering the field.
const HYBRID: &str = "hypre, hybridized";

const VARYING: &str = "exp(3*sin(7*x+1)*sin(11*y+2)*sin(13*z+3))";

pub(super) const CASES: [Case; 10] = [
    Case {
        name: "grid-128",
        problem: Problem::Grid { side: 128, coefficient: "1", anisotropy: [1.0; 3] },
        expected: 36.60640,
        matrix_only: goal(AMGX, 80, 16),
        mesh_aware: Some(goal(PFMG, 29, 5)),
    },
    Case {
        name: "grid-256",
        problem: Problem::Grid { side: 256, coefficient: "1", anisotropy: [1.0; 3] },
        expected: 102.9449,
        matrix_only: goal(BOOMER, 359, 60),
        mesh_aware: Some(goal(PFMG, 86, 14)),
    },
    Case {
        name: "layered-256",
        problem: Problem::Grid { side: 256, coefficient: "1", anisotropy: [1.0, 1.0, 1e-3] },
        expected: 168.1578,
        matrix_only: goal(BOOMER, 366, 120),
        mesh_aware: Some(goal(PFMG, 83, 41)),
    },
    Case {
        name: "varying-256",
        problem: Problem::Grid { side: 256, coefficient: VARYING, anisotropy: [1.0; 3] },
        expected: 85.02658,
        matrix_only: goal(BOOMER, 381, 120),
        mesh_aware: Some(goal(PFMG, 101, 33)),
    },
    Case {
        name: "hex-poisson",
        problem: Problem::H1 { cells: Cells::Hexahedra, refine: 6 },
        expected: 0.3977042,
        matrix_only: goal(BOOMER, 85, 28),
        mesh_aware: None,
    },
    Case {
        name: "tet-poisson",
        problem: Problem::H1 { cells: Cells::Tetrahedra, refine: 6 },
        expected: 0.4038216,
        matrix_only: goal(BOOMER, 82, 27),
        mesh_aware: None,
    },
    Case {
        name: "hdiv-4",
        problem: Problem::Hdiv { cells: Cells::Hexahedra, refine: 4 },
        expected: 0.106192,
        matrix_only: goal(ADS, 157, 20),
        mesh_aware: Some(goal(HYBRID, 23, 6)),
    },
    Case {
        name: "hdiv-5",
        problem: Problem::Hdiv { cells: Cells::Hexahedra, refine: 5 },
        expected: 0.0530393,
        matrix_only: goal(ADS, 306, 38),
        mesh_aware: Some(goal(HYBRID, 46, 9)),
    },
    Case {
        name: "hdiv-6",
        problem: Problem::Hdiv { cells: Cells::Hexahedra, refine: 6 },
        expected: 0.0265126,
        matrix_only: goal(ADS, 1206, 150),
        mesh_aware: Some(goal(HYBRID, 160, 30)),
    },
    Case {
        name: "tet-hdiv",
        problem: Problem::Hdiv { cells: Cells::Tetrahedra, refine: 5 },
        expected: 0.0495827,
        matrix_only: goal(ADS, 432, 86),
        mesh_aware: Some(goal(HYBRID, 96, 48)),
    },
];

/// From milliseconds.
const fn goal(peer: &'static str, time: u32, target: u32) -> Goal {
    Goal { peer, peer_seconds: time as f64 / 1e3, target_seconds: target as f64 / 1e3 }
}

impl Table {
    pub(super) fn title(self) -> &'static str {
        match self {
            Self::MatrixOnly => "The matrix alone",
            Self::MeshAware => "Knowing the mesh",
        }
    }
}

impl Case {
    pub(super) fn goal(&self, table: Table) -> Option<Goal> {
        match table {
            Table::MatrixOnly => Some(self.matrix_only),
            Table::MeshAware => self.mesh_aware,
        }
    }
}

impl Problem {
    /// The report's key for the answer.
    pub(super) fn quantity(self) -> &'static str {
        match self {
            Self::Grid { .. } => "solution_norm2",
            Self::H1 { .. } => "integral",
            Self::Hdiv { .. } => "l2_error",
        }
    }

    /// The answer with `fichera-tet.mesh` in place of `escher.mesh`, if that changes it.
    pub(super) fn expected_on_own_mesh(self) -> Option<f64> {
        match self {
            // These elements give the 7-point stencil, which plain CG solved apart from this code.
            Self::H1 { cells: Cells::Tetrahedra, .. } => Some(0.3974033),
            // Extrapolated in h² from 2, 3 and 4 refinements, where ADS and multigrid agree.
            Self::Hdiv { cells: Cells::Tetrahedra, .. } => Some(0.0549432),
            _ => None,
        }
    }
}
