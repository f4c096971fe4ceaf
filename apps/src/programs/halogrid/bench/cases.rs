//! The cases, their answers, and the peers' times.
//!
//! The peers are hypre 3.1.0 and AMGX 2.5.0 on one NVIDIA H100 80GB HBM3, each with the best of 4
//! to 9 settings. A row names the faster one.

use clap::ValueEnum;
use serde::Serialize;

use self::Cells::{Hexahedra, Tetrahedra};
use self::Workload::{H1, Hdiv};

/// What the solver is told. The table of each mode has its own fair peers.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Mode {
    /// The matrix alone, as with --algebraic
    MatrixOnly,
    /// Also the mesh's levels or the grid's shape
    MeshAware,
}

pub(super) struct Case {
    pub(super) name: &'static str,
    pub(super) problem: Workload,
    /// The value of the problem's [quantity](Workload::quantity).
    pub(super) expected: f64,
    pub(super) matrix_only: Peer,
    pub(super) mesh_aware: Option<Peer>,
}

#[derive(Clone, Copy)]
pub(super) enum Workload {
    Grid { side: usize, coefficient: &'static str, anisotropy: [f64; 3] },
    H1 { cells: Cells, refine: usize },
    Hdiv { cells: Cells, refine: usize },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cells {
    Hexahedra,
    Tetrahedra,
}

/// A peer, and its seconds of set-up and solve on an H100.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Peer {
    #[serde(rename = "peer")]
    pub(super) name: &'static str,
    #[serde(rename = "peer_seconds")]
    pub(super) seconds: f64,
}

const AMGX: &str = "AMGX";
const BOOMER: &str = "hypre BoomerAMG";
const ADS: &str = "hypre ADS";
const PFMG: &str = "hypre PFMG";
/// BoomerAMG on the hybridized system, without the time of hybridizing or of recovering the field.
const HYBRID: &str = "hypre, hybridized";

const VARYING: &str = "exp(3*sin(7*x+1)*sin(11*y+2)*sin(13*z+3))";

#[rustfmt::skip]
pub(super) const CASES: [Case; 10] = [
    case("grid-128", grid(128, "1", [1.0; 3]), 36.60640, peer(AMGX, 80), Some(peer(PFMG, 29))),
    case("grid-256", grid(256, "1", [1.0; 3]), 102.9449, peer(BOOMER, 359), Some(peer(PFMG, 86))),
    case("layered-256", grid(256, "1", [1.0, 1.0, 1e-3]), 168.1578, peer(BOOMER, 366), Some(peer(PFMG, 83))),
    case("varying-256", grid(256, VARYING, [1.0; 3]), 85.02658, peer(BOOMER, 381), Some(peer(PFMG, 101))),
    case("hex-poisson", H1 { cells: Hexahedra, refine: 6 }, 0.3977042, peer(BOOMER, 85), None),
    case("tet-poisson", H1 { cells: Tetrahedra, refine: 6 }, 0.4038216, peer(BOOMER, 82), None),
    case("hdiv-4", Hdiv { cells: Hexahedra, refine: 4 }, 0.106192, peer(ADS, 157), Some(peer(HYBRID, 23))),
    case("hdiv-5", Hdiv { cells: Hexahedra, refine: 5 }, 0.0530393, peer(ADS, 306), Some(peer(HYBRID, 46))),
    case("hdiv-6", Hdiv { cells: Hexahedra, refine: 6 }, 0.0265126, peer(ADS, 1206), Some(peer(HYBRID, 160))),
    case("tet-hdiv", Hdiv { cells: Tetrahedra, refine: 5 }, 0.0495827, peer(ADS, 432), Some(peer(HYBRID, 96))),
];

const fn case(
    name: &'static str,
    problem: Workload,
    expected: f64,
    matrix_only: Peer,
    mesh_aware: Option<Peer>,
) -> Case {
    Case { name, problem, expected, matrix_only, mesh_aware }
}

const fn grid(side: usize, coefficient: &'static str, anisotropy: [f64; 3]) -> Workload {
    Workload::Grid { side, coefficient, anisotropy }
}

const fn peer(name: &'static str, milliseconds: u32) -> Peer {
    Peer { name, seconds: milliseconds as f64 / 1e3 }
}

impl Mode {
    pub(super) fn title(self) -> &'static str {
        match self {
            Self::MatrixOnly => "The matrix alone",
            Self::MeshAware => "Knowing the mesh",
        }
    }
}

impl Case {
    pub(super) fn peer(&self, table: Mode) -> Option<Peer> {
        match table {
            Mode::MatrixOnly => Some(self.matrix_only),
            Mode::MeshAware => self.mesh_aware,
        }
    }
}

impl Workload {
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
            Self::H1 { cells: Tetrahedra, .. } => Some(0.3974033),
            // Extrapolated in h² from 2, 3 and 4 refinements, where ADS and multigrid agree.
            Self::Hdiv { cells: Tetrahedra, .. } => Some(0.0549432),
            _ => None,
        }
    }
}
