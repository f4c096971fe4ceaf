//! What a configuration asks of a solver, with AMGX's defaults.

use halogrid::{Method, Norm, Preconditioner, Solver};

use crate::config::Config;

/// AMG or a smoother as the solver is accelerated only above this `max_iters`: below, it is a preconditioner.
const FEW_CYCLES: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Criterion {
    Absolute,
    RelativeToInitial,
    RelativeToLargest,
    /// Absolute, or this relative to the initial residual.
    Either(f64),
}

pub(super) struct Settings {
    pub(super) method: Method,
    preconditioner: Preconditioner,
    restart: usize,
    pub(super) max_iterations: usize,
    /// If not, all iterations are taken, and count as a success.
    pub(super) is_monitored: bool,
    pub(super) criterion: Criterion,
    pub(super) norm: Norm,
    /// Whether the norm is divided by OpenFOAM's factor.
    pub(super) is_scaled: bool,
    /// Whether each component of a block has its own norm.
    pub(super) is_by_component: bool,
    /// The growth of the residual that counts as divergence.
    pub(super) divergence: f64,
    pub(super) stores_history: bool,
    pub(super) prints: Prints,
}

pub(super) struct Prints {
    pub(super) config: bool,
    pub(super) grid: bool,
    pub(super) solve: bool,
    pub(super) timings: bool,
}

/// Read at every solve, as AMGX lets it change between them.
pub(super) fn tolerance(config: &Config) -> f64 {
    config.number(config.solvers()[0].1, "tolerance").unwrap_or(1e-12)
}

/// What stands in for one of AMGX's solvers as a preconditioner.
fn counterpart(name: &str) -> Preconditioner {
    match name {
        "NOSOLVER" => Preconditioner::None,
        "BLOCK_JACOBI" | "JACOBI" | "JACOBI_NO_CUSP" | "JACOBI_L1" | "CF_JACOBI" => Preconditioner::Jacobi,
        "CHEBYSHEV" | "CHEBYSHEV_POLY" | "POLYNOMIAL" | "KPZ_POLYNOMIAL" => Preconditioner::Chebyshev,
        "GS" | "MULTICOLOR_GS" | "FIXCOLOR_GS" | "MULTICOLOR_DILU" | "MULTICOLOR_ILU" | "KACZMARZ" => {
            Preconditioner::Ilu0
        }
        "DENSE_LU_SOLVER" => Preconditioner::Direct,
        _ => Preconditioner::Auto,
    }
}

impl Settings {
    pub(super) fn new(config: &Config) -> Self {
        let [(solver, scope), (inner, inner_scope)] = config.solvers();
        let (number, is_on) =
            (|key, default| config.number(scope, key).unwrap_or(default), |key| config.is_on(scope, key));
        let (max_iterations, is_monitored) = (number("max_iters", 100.0) as usize, is_on("monitor_residual"));
        let (method, preconditioner) = match solver {
            "PCG" | "PCGF" => (Method::Cg, counterpart(inner)),
            "CG" => (Method::Cg, Preconditioner::None),
            "GMRES" | "FGMRES" => (Method::Gmres, counterpart(inner)),
            "PBICGSTAB" | "IDR" | "IDRMSYNC" => (Method::Bicgstab, counterpart(inner)),
            "BICGSTAB" => (Method::Bicgstab, Preconditioner::None),
            _ if is_monitored && max_iterations > FEW_CYCLES => (Method::Auto, counterpart(solver)),
            _ => (Method::Richardson, counterpart(solver)),
        };
        let prints = |key| number("verbosity_level", 3.0) > 0.0 && is_on(key);
        Self {
            method,
            preconditioner,
            restart: (number("gmres_n_restart", 20.0) as usize).clamp(1, 1000),
            max_iterations,
            is_monitored,
            criterion: match config.word(scope, "convergence") {
                Some("RELATIVE_INI" | "RELATIVE_INI_CORE") => Criterion::RelativeToInitial,
                Some("RELATIVE_MAX" | "RELATIVE_MAX_CORE") => Criterion::RelativeToLargest,
                Some("COMBINED_REL_INI_ABS") => Criterion::Either(number("alt_rel_tolerance", 1e-12)),
                _ => Criterion::Absolute,
            },
            norm: match config.word(scope, "norm") {
                Some("L1" | "L1_SCALED") => Norm::L1,
                Some("LMAX") => Norm::Max,
                _ => Norm::L2,
            },
            is_scaled: config.word(scope, "norm") == Some("L1_SCALED"),
            is_by_component: !is_on("use_scalar_norm"),
            divergence: Some(number("rel_div_tolerance", -1.0)).filter(|&factor| factor > 0.0).unwrap_or(f64::MAX),
            stores_history: is_on("store_res_history"),
            prints: Prints {
                config: prints("print_config"),
                grid: prints("print_grid_stats") || config.is_on(inner_scope, "print_grid_stats"),
                solve: prints("print_solve_stats"),
                timings: prints("obtain_timings"),
            },
        }
    }

    /// All but the tolerance.
    pub(super) fn solver(&self) -> Solver {
        let solver = Solver::new().method(self.method).preconditioner(self.preconditioner).restart(self.restart);
        solver.norm(self.norm).max_iterations(self.max_iterations)
    }
}
