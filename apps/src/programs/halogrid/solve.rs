//! `halogrid solve`: a linear system from Matrix Market files.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use halogrid::io::Guard;
use halogrid::{
    Comm, Complex64, MarketFile, Method, Opening, Ordering, Preconditioner, Report, Result, Scalar, Solver,
    SparseMatrix,
};
use serde::Serialize;

use crate::console::{say, stage};
use crate::{Files, REPORT_FILE, ReportFile, Solving, one_of, positive, timed};

const OUTPUT: &str = "solution.h5";
const OUTPUT_HELP: &str = "The solution: Matrix Market if it ends in .mtx or .gz, else HDF5 [default: solution.h5]";

#[derive(Args)]
#[command(args_override_self = true, allow_negative_numbers = true)]
#[command(mut_arg("output", |output| output.value_name("FILE").help(OUTPUT_HELP)))]
pub(crate) struct Options {
    /// The matrix in Matrix Market, real or complex, plain or in gzip; AMGX's form too
    #[arg(value_name = "A.mtx")]
    matrix: PathBuf,

    /// Right-hand sides, one a column [default: that in the matrix's file, else ones]
    #[arg(long, value_name = "b.mtx")]
    rhs: Option<PathBuf>,

    /// How many consecutive rows belong to one node [default: what the file says, else found]
    #[arg(long, value_name = "N", value_parser = positive)]
    block_size: Option<usize>,

    /// Vectors for AMG to keep, one a column, such as rigid-body modes
    #[arg(long, value_name = "V.mtx")]
    near_null: Option<PathBuf>,

    /// The iteration
    #[arg(long, value_name = "M", default_value_t, value_parser = one_of::<Method>(Method::NAMES))]
    #[arg(ignore_case = true, help_heading = "Solver")]
    method: Method,

    /// Its preconditioner
    #[arg(long, value_name = "P", default_value_t, value_parser = one_of::<Preconditioner>(Preconditioner::NAMES))]
    #[arg(ignore_case = true, help_heading = "Solver")]
    preconditioner: Preconditioner,

    /// The order in which a factorization takes the rows
    #[arg(long, value_name = "O", default_value_t, value_parser = one_of::<Ordering>(Ordering::NAMES))]
    #[arg(ignore_case = true, help_heading = "Solver")]
    reorder: Ordering,

    /// Let ILUT keep X times the matrix's entries [default: 2]
    #[arg(long, value_name = "X", help_heading = "Solver")]
    fill_limit: Option<f64>,

    /// Restart GMRES after N iterations [default: 30]
    #[arg(long, value_name = "N", value_parser = positive, help_heading = "Solver")]
    restart: Option<usize>,

    /// Give up after N iterations [default: when there is no more progress]
    #[arg(long, value_name = "N", value_parser = positive, help_heading = "Solver")]
    max_iterations: Option<usize>,

    #[command(flatten)]
    pub(crate) solving: Solving,
}

/// The files, of which only the headers have been read.
struct Inputs {
    matrix: MarketFile,
    rhs: Option<MarketFile>,
    near_null: Option<MarketFile>,
}

/// What the files hold, spread over the ranks.
struct Problem<T> {
    matrix: SparseMatrix<T>,
    rhs: Vec<Vec<T>>,
    guess: Option<Vec<T>>,
    read_seconds: f64,
    partition_seconds: f64,
}

/// The report on all right-hand sides together, and on each if there are several.
#[derive(Serialize)]
struct Reports {
    #[serde(flatten)]
    all: Report,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    right_hand_sides: Vec<Report>,
}

pub(crate) fn run(comm: &Comm, options: &Options) -> Result<()> {
    let (start, solving) = (Instant::now(), &options.solving);
    let inputs = [Some(options.matrix.clone()), options.rhs.clone(), options.near_null.clone()];
    let Files { inputs, output, .. } = Files::new(solving, OUTPUT, inputs.into_iter().flatten());
    comm.broadcast(|| {
        let mut guard = Guard::new(&inputs);
        output.iter().try_for_each(|path| SparseMatrix::admit_vectors(&mut guard, path))?;
        solving.report.iter().try_for_each(|path| guard.admit(path, &REPORT_FILE))
    })?;
    let report_file = ReportFile::new(comm, solving.report.as_deref())?;

    let open = |path: &Option<PathBuf>| path.as_ref().map(|path| MarketFile::open(comm, path)).transpose();
    let inputs = Inputs {
        matrix: MarketFile::open(comm, &options.matrix)?,
        rhs: open(&options.rhs)?,
        near_null: open(&options.near_null)?,
    };
    let is_complex = inputs.matrix.is_complex() || inputs.rhs.as_ref().is_some_and(MarketFile::is_complex);
    let solve = if is_complex { solve::<Complex64> } else { solve::<f64> };
    let mut reports = solve(comm, options, inputs, output.as_deref())?;
    reports.all.seconds.total = Some(start.elapsed().as_secs_f64());
    report_file.write(&reports)?;
    reports.all.ensure_converged()?;
    say(comm, &reports.all);
    for (number, Report { iterations, solution_norm2, .. }) in (1..).zip(&reports.right_hand_sides) {
        say(comm, format!("column {number:<3} {iterations} iterations, 2-norm {solution_norm2:.6e}"));
    }
    output.iter().for_each(|path| say(comm, format!("result     {}", path.display())));
    Ok(())
}

/// Reads, solves, and writes the solutions if all have converged.
fn solve<T: Scalar>(comm: &Comm, options: &Options, inputs: Inputs, output: Option<&Path>) -> Result<Reports> {
    let solving = &options.solving;
    let (device, problem) = (Opening::start(solving.device, comm), Problem::<T>::read(comm, options, inputs)?);
    stage("solving");
    let (solutions, mut reports) = problem.solve(&options.solver().on(device), solving.repeat)?;

    let Reports { all: report, .. } = &mut reports;
    (report.seconds.read, report.seconds.partition) = (Some(problem.read_seconds), Some(problem.partition_seconds));
    if report.converged {
        let write = || output.iter().try_for_each(|path| problem.matrix.write_vectors(path, &solutions));
        report.seconds.output = Some(timed(comm, "writing", write)?.1);
    }
    Ok(reports)
}

impl Options {
    fn solver(&self) -> Solver {
        let solver = self.solving.solver();
        let solver = solver.method(self.method).preconditioner(self.preconditioner).ordering(self.reorder);
        let solver = self.fill_limit.into_iter().fold(solver, Solver::fill_limit);
        let solver = self.restart.into_iter().fold(solver, Solver::restart);
        self.max_iterations.into_iter().fold(solver, Solver::max_iterations)
    }
}

impl<T: Scalar> Problem<T> {
    fn read(comm: &Comm, options: &Options, inputs: Inputs) -> Result<Self> {
        let (file, matrix_seconds) = timed(comm, "reading", || inputs.matrix.matrix::<T>())?;
        let arrays = options.block_size.map_or(file.arrays(), |size| file.arrays().block_size(size));
        let (matrix, partition_seconds) = timed(comm, "partitioning", || SparseMatrix::new(comm, arrays))?;
        let read = |file: Option<MarketFile>| file.map(|file| file.vectors(&matrix)).transpose();
        let ((rhs, near_null), seconds) = timed(comm, "reading", || Ok((read(inputs.rhs)?, read(inputs.near_null)?)))?;
        Ok(Self {
            matrix: matrix.near_null(&near_null.unwrap_or_default())?,
            // The guess belongs to the file's own right-hand side.
            guess: file.guess().filter(|_| rhs.is_none()).map(<[T]>::to_vec),
            rhs: rhs.unwrap_or_else(|| {
                vec![file.rhs().map_or_else(|| vec![T::from_parts(1.0, 0.0); file.rows()], <[T]>::to_vec)]
            }),
            read_seconds: matrix_seconds + seconds,
            partition_seconds,
        })
    }

    /// The fastest of `runs`, each from nothing.
    fn solve(&self, solver: &Solver, runs: usize) -> Result<(Vec<Vec<T>>, Reports)> {
        if let ([b], None) = (&self.rhs[..], &self.guess) {
            let (x, all) = solver.clone().repeat(runs).attempt(&(&self.matrix, &b[..]))?;
            return Ok((vec![x], Reports { all, right_hand_sides: Vec::new() }));
        }
        let seconds = |reports: &Reports| reports.all.seconds.setup + reports.all.seconds.solve;
        (1..runs).try_fold(self.solve_each(solver)?, |best, _| {
            self.solve_each(solver).map(|next| if seconds(&next.1) < seconds(&best.1) { next } else { best })
        })
    }

    /// All right-hand sides with one set-up, up to the first that fails.
    fn solve_each(&self, solver: &Solver) -> Result<(Vec<Vec<T>>, Reports)> {
        let (mut setup, mut solutions, mut reports) = (solver.set_up(&self.matrix)?, Vec::new(), Vec::new());
        for b in &self.rhs {
            let mut x = self.guess.clone().unwrap_or_else(|| vec![T::zeroed(); b.len()]);
            let report = setup.improve(b, &mut x)?;
            let has_failed = !report.converged;
            solutions.push(x);
            reports.push(report);
            if has_failed {
                break;
            }
        }
        let mut all = reports.iter().cloned().reduce(joined).expect("a file holds at least one vector");
        if self.rhs.len() == 1 {
            reports.clear();
        } else if let Some(reason) = &mut all.reason {
            *reason = format!("for right-hand side {}, {reason}", reports.len());
        }
        Ok((solutions, Reports { all, right_hand_sides: reports }))
    }
}

/// The sums of the iterations and times, the largest residual, and the norm of both solutions.
fn joined(earlier: Report, mut report: Report) -> Report {
    report.iterations += earlier.iterations;
    report.residual_history.splice(..0, earlier.residual_history);
    report.relative_residual = report.relative_residual.max(earlier.relative_residual);
    report.error_estimate = report.error_estimate.zip(earlier.error_estimate).map(|(one, other)| one.max(other));
    report.solution_norm2 = report.solution_norm2.hypot(earlier.solution_norm2);
    report.seconds.assemble += earlier.seconds.assemble;
    report.seconds.setup += earlier.seconds.setup;
    report.seconds.solve += earlier.seconds.solve;
    report
}
