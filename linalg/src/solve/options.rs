//! What a caller may ask of a solve.

use std::fmt;
use std::str::FromStr;

use halogrid_comm::{Error, Result, ensure_input};

use crate::backend::Choice;
use crate::factor::Direct;

/// An enum whose variants are displayed as, and parsed from, the given names.
macro_rules! choices {
    ($(#[$doc:meta])* $type:ident, $what:literal: $($(#[$about:meta])* $variant:ident = $name:literal,)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$about])* $variant,)*
        }

        impl $type {
            /// The names that it is displayed as and parsed from.
            pub const NAMES: &[&str] = &[$($name),*];
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(Self::NAMES[*self as usize])
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                Ok([$(Self::$variant),*][position(Self::NAMES, $what, text)?])
            }
        }
    };
}

choices! {
    /// The iteration.
    Method, "method":
    /// The one that suits the matrix.
    #[default]
    Auto = "auto",
    /// Conjugate gradients, for symmetric definite matrices.
    Cg = "cg",
    /// MINRES, for symmetric matrices.
    Minres = "minres",
    /// Flexible GMRES with restarts, for any matrix.
    Gmres = "gmres",
    /// BiCGStab, for any matrix. It takes less memory than GMRES, but may break down.
    Bicgstab = "bicgstab",
    /// The preconditioner alone, repeated: `x ← x + M⁻¹(b − Ax)`.
    Richardson = "richardson",
}

choices! {
    /// The approximation `M` of the matrix that an iteration solves with.
    Preconditioner, "preconditioner":
    /// The one that suits the matrix, and sturdier ones if it falls short.
    #[default]
    Auto = "auto",
    /// The identity.
    None = "none",
    /// The diagonal.
    Jacobi = "jacobi",
    /// A Chebyshev polynomial in the matrix scaled by its diagonal.
    Chebyshev = "chebyshev",
    /// The fastest multigrid that suits the matrix: structured on a 7-point stencil, and else as for `Amg`.
    Multigrid = "multigrid",
    /// Algebraic multigrid. It comes below the nested spaces of a higher order, of H(curl) or of H(div).
    Amg = "amg",
    /// Incomplete LU factors on the matrix's own pattern.
    Ilu0 = "ilu0",
    /// Incomplete LU factors that keep the largest entries, up to a fill limit.
    Ilut = "ilut",
    /// Exact sparse factors, on the host.
    Direct = "direct",
}

choices! {
    /// The order in which an incomplete factorization takes the rows.
    Ordering, "ordering":
    /// The one that suits the factorization.
    #[default]
    Auto = "auto",
    /// The matrix's own.
    None = "none",
    /// Approximate minimum degree, which makes for little fill.
    Amd = "amd",
    /// Reverse Cuthill-McKee, which makes for a narrow band.
    Rcm = "rcm",
}

impl Choice {
    /// The names that it is parsed from.
    pub const NAMES: &[&str] = &["auto", "cpu", "cuda", "opencl"];
}

impl FromStr for Choice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok([Self::Best, Self::Cpu, Self::Cuda, Self::OpenCl][position(Self::NAMES, "device", text)?])
    }
}

/// The place of `text`, in any letter case, among the `names` of some `kind` of thing.
fn position(names: &[&str], kind: &str, text: &str) -> Result<usize> {
    let place = names.iter().position(|name| name.eq_ignore_ascii_case(text));
    place.ok_or_else(|| Error::Input(format!("`{text}` is no {kind}; choose from {}", names.join(", "))))
}

/// The norm in which a residual is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Norm {
    /// `√Σ rᵢ²`.
    #[default]
    L2,
    /// `Σ |rᵢ|`.
    L1,
    /// `max |rᵢ|`.
    Max,
}

/// When a system counts as solved.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Tolerance {
    /// The estimated error is small: 10⁻⁶ of the solution's range, and as much less as the flows of a diffusion
    /// problem need. Also `‖b − Ax‖ ≤ 10⁻¹⁰ ‖b‖`, as far as round-off allows.
    #[default]
    Automatic,
    /// `‖b − Ax‖ ≤ t ‖b‖`.
    Relative(f64),
    /// `‖b − Ax‖ ≤ t ‖b − Ax₀‖`, for the guess `x₀`.
    RelativeToInitial(f64),
    /// `‖b − Ax‖ ≤ t`.
    Absolute(f64),
}

impl Tolerance {
    /// What it asks of the residual.
    pub(super) fn value(self) -> f64 {
        match self {
            Self::Automatic => 1e-10,
            Self::Relative(value) | Self::RelativeToInitial(value) | Self::Absolute(value) => value,
        }
    }
}

/// When to stop.
#[derive(Clone, Copy, Debug)]
pub struct Stop {
    /// What the solution must meet.
    pub tolerance: Tolerance,
    /// How the residual is measured.
    pub norm: Norm,
    /// The most iterations of all methods together.
    pub max_iterations: Option<usize>,
}

impl Stop {
    pub(super) fn check(&self) -> Result<()> {
        let value = self.tolerance.value();
        let fits = match self.tolerance {
            _ if self.max_iterations.is_some() => value >= 0.0,
            Tolerance::Absolute(_) => value > 0.0,
            _ => value > 0.0 && value < 1.0,
        };
        ensure_input!(fits, "the tolerance is {value}; choose one between 0 and 1, such as 1e-8");
        Ok(())
    }
}

/// How to solve.
#[derive(Clone, Debug)]
pub struct Solve {
    /// When to stop.
    pub stop: Stop,
    /// The iteration.
    pub method: Method,
    /// Its preconditioner.
    pub preconditioner: Preconditioner,
    /// The order of an incomplete factorization.
    pub ordering: Ordering,
    /// The most entries of ILUT, over those of the matrix.
    pub fill_limit: f64,
    /// The iterations between GMRES's restarts.
    pub restart: usize,
    /// The most seconds that exact factors may be expected to take, unless they are asked for.
    pub direct_patience: f64,
    /// Whether to keep what makes [`Setup::update`](super::Setup::update) cheap.
    pub expects_updates: bool,
    /// Whether the caller refines the solution with residuals of its own. A solve then ends when the method's recurrence
    /// meets the tolerance, although round-off may keep the true residual above that.
    pub is_refined: bool,
}

impl Default for Solve {
    fn default() -> Self {
        Self {
            stop: Stop { tolerance: Tolerance::Automatic, norm: Norm::L2, max_iterations: None },
            method: Method::Auto,
            preconditioner: Preconditioner::Auto,
            ordering: Ordering::Auto,
            fill_limit: 2.0,
            restart: 30,
            direct_patience: Direct::PATIENCE,
            expects_updates: false,
            is_refined: false,
        }
    }
}

impl Solve {
    /// Chooses the method, and stops at this true relative residual.
    pub fn new(rtol: f64) -> Self {
        let default = Self::default();
        Self { stop: Stop { tolerance: Tolerance::Relative(rtol), ..default.stop }, ..default }
    }

    pub(super) fn is_forced(&self) -> bool {
        (self.method, self.preconditioner) != (Method::Auto, Preconditioner::Auto)
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { fill_limit, restart, .. } = self;
        ensure_input!((1.0..=1e3).contains(fill_limit), "the fill limit is {fill_limit}; choose one from 1 to 1000");
        ensure_input!((1..=1000).contains(restart), "GMRES cannot restart after {restart} steps; choose 1 to 1000");
        self.stop.check()
    }
}
