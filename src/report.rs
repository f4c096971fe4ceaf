//! What a solve did, and what it took.

use std::fmt;

use halogrid_comm::{Cause, Comm, Result};
use halogrid_linalg::Convergence;
use serde::Serialize;

use crate::{Device, Preconditioner};

/// What a solve did, the same on every rank.
///
/// Displayed, it is a short summary; serialized, it has the keys of the programs' JSON report.
/// The solver leaves what it cannot know as `None`, for the caller to fill in.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// On all ranks; on a mesh, those on the boundary too.
    pub unknowns: u64,
    /// The size of the linear system: less than that after static condensation or hybridization.
    pub system_size: u64,
    /// On all ranks, if there is a mesh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cells: Option<u64>,
    /// The number of ranks.
    pub ranks: usize,
    /// Rank 0's [`Device`](crate::Device).
    pub device: String,
    /// The iteration, its preconditioner and its precision.
    pub method: String,
    /// The preconditioners that were tried in turn. The last is that of the `method`.
    #[serde(skip)]
    pub preconditioners: Vec<Preconditioner>,
    /// What was seen in the matrix, and so why this method ran.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Whether the solution meets the tolerance.
    pub converged: bool,
    /// If it does not, why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// The same in words, with what to try.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The number of iterations.
    pub iterations: usize,
    /// Those of Newton's method, if the problem is nonlinear. Each has a linear solve, and `iterations` counts theirs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newton_iterations: Option<usize>,
    /// `‖b − Ax‖ / ‖b‖`, recomputed in double precision from the solution.
    pub relative_residual: f64,
    /// An estimate of the solver's largest error in the solution, over the range of its values. It does not
    /// include the error of the discretization. A solve that has failed may have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_estimate: Option<f64>,
    /// In a diffusion problem, the largest conductance over the smallest. The error in a flow may be larger than
    /// that in the solution by this factor.
    #[serde(skip)]
    pub contrast: Option<f64>,
    /// The residual after each step, over what the tolerance is relative to. All but the last
    /// follow the iteration's own recurrence.
    pub residual_history: Vec<f64>,
    /// The same norms undivided, after that of the initial residual.
    #[serde(skip)]
    pub residual_norms: Vec<f64>,
    /// The 2-norm of the solution's vector.
    pub solution_norm2: f64,
    /// The L2 error against an exact solution.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub l2_error: Option<f64>,
    /// The integral of the solution.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub integral: Option<f64>,
    /// The time of each phase.
    pub seconds: Seconds,
    /// The most GPU memory that any rank has had in use at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_device_bytes: Option<u64>,
}

/// Wall-clock times. Each was read with all ranks and devices idle.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Seconds {
    /// Reading and refining the mesh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh: Option<f64>,
    /// Reading the files of a matrix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read: Option<f64>,
    /// Sharing it out among the ranks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<f64>,
    /// Bringing the system to the device. The programs add the time of assembling it.
    pub assemble: f64,
    /// All work that only the solver needs, before it iterates.
    pub setup: f64,
    /// Iterating.
    pub solve: f64,
    /// Writing the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<f64>,
    /// The whole program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<f64>,
}

impl Report {
    /// An [`error_estimate`](Self::error_estimate) above this is warned of.
    pub const LARGE_ERROR: f64 = 1e-3;

    /// Logs a warning if the solve has converged, but with a large error.
    pub fn warn(&self) {
        if let Some(error) = self.error_estimate.filter(|&error| self.converged && error > Self::LARGE_ERROR) {
            tracing::warn!(
                "the residual is {:.1e}, but the relative error may be {error:.1e}; a tolerance (`rtol`) bounds only \
                 the residual, and without one the solver goes on until the error is small or round-off stops it",
                self.relative_residual
            );
        }
    }

    /// [`Error::NotConverged`](crate::Error) with the reason, unless the solve converged.
    pub fn ensure_converged(&self) -> Result<()> {
        self.cause.zip(self.reason.as_ref()).map_or(Ok(()), |(cause, reason)| Err(cause.error(reason)))
    }
}

/// What all reports on one matrix share.
pub(crate) struct Context {
    pub(crate) comm: Comm,
    pub(crate) device: Device,
    device_name: String,
    unknowns: u64,
    cells: Option<u64>,
}

impl Context {
    pub(crate) fn new(comm: &Comm, device: Device, unknowns: u64, cells: Option<u64>) -> Result<Self> {
        let device_name = comm.broadcast(|| Ok(device.to_string()))?;
        Ok(Self { comm: comm.clone(), device, device_name, unknowns, cells })
    }

    pub(crate) fn report(&self, convergence: Convergence, solution_norm2: f64) -> Result<Report> {
        let Convergence {
            failure,
            relative_residual,
            error_estimate,
            contrast,
            norms,
            history,
            method,
            preconditioners,
            notes,
            seconds,
        } = convergence;
        let peak_bytes = self.device.gpu().map(|gpu| gpu.peak_bytes() as u64);
        let ([assemble, setup, solve], peak_device_bytes) =
            self.comm.all_reduce(([seconds.assemble, seconds.setup, seconds.solve], peak_bytes), |a, b| {
                ([0, 1, 2].map(|phase| a.0[phase].max(b.0[phase])), a.1.max(b.1))
            })?;
        Ok(Report {
            unknowns: self.unknowns,
            system_size: self.unknowns,
            cells: self.cells,
            ranks: self.comm.size(),
            device: self.device_name.clone(),
            method,
            preconditioners,
            notes,
            converged: failure.is_none(),
            cause: failure.as_ref().map(|failure| failure.cause),
            reason: failure.map(|failure| failure.message),
            iterations: history.len(),
            newton_iterations: None,
            relative_residual,
            error_estimate,
            contrast,
            residual_history: history,
            residual_norms: norms,
            solution_norm2,
            l2_error: None,
            integral: None,
            seconds: Seconds { assemble, setup, solve, ..Seconds::default() },
            peak_device_bytes,
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "unknowns   {}", self.unknowns)?;
        if let Some(cells) = self.cells {
            write!(f, " in {cells} cells")?;
        }
        writeln!(f, " on {} rank{}", self.ranks, if self.ranks == 1 { "" } else { "s" })?;
        write!(f, "device     {}", self.device)?;
        if let Some(bytes) = self.peak_device_bytes {
            write!(f, " (peak {:.1} MB)", bytes as f64 / 1e6)?;
        }
        writeln!(f, "\nmethod     {}", self.method)?;
        self.notes.iter().try_for_each(|note| writeln!(f, "           {note}"))?;
        let (iterations, residual) = (self.iterations, self.relative_residual);
        let steps = self.newton_iterations.map_or(String::new(), |steps| format!(" in {steps} of Newton's method"));
        write!(f, "iterations {iterations}{steps}, to a relative residual of {residual:.1e}")?;
        if let Some(error) = self.error_estimate {
            write!(f, " and an estimated error of {error:.1e}")?;
        }
        write!(f, "\nsolution   2-norm {}", seven_digits(self.solution_norm2))?;
        for (name, value) in [("integral", self.integral), ("L2 error", self.l2_error)] {
            value.map_or(Ok(()), |value| write!(f, ", {name} {}", seven_digits(value)))?;
        }
        write!(f, "\nseconds    {}", self.seconds)
    }
}

fn seven_digits(value: f64) -> String {
    match value.abs().log10().floor() {
        exponent @ -2.0..6.0 => format!("{value:.*}", (6.0 - exponent) as usize),
        _ => format!("{value:.6e}"),
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let phases = [
            ("mesh", self.mesh),
            ("read", self.read),
            ("partition", self.partition),
            ("assemble", Some(self.assemble)),
            ("setup", Some(self.setup)),
            ("solve", Some(self.solve)),
            ("output", self.output),
            ("total", self.total),
        ];
        let known = phases.into_iter().filter_map(|(name, s)| Some(format!("{name} {:.4}", s?)));
        f.write_str(&known.collect::<Vec<_>>().join(", "))
    }
}
