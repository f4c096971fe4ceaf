//! A solver, and the set-up that follows its matrix.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Instant;

use halogrid::linalg::{Buffer, Hierarchy, NearNull, SystemMatrix};
use halogrid::{Cause, Comm, Error, Method, Preconditioner, Report, Result, Setup};

use super::print;
use super::run::{Record, Run, Status};
use super::settings::{Settings, tolerance};
use super::targets::Targets;
use crate::config::Config;
use crate::handles::{Object, Shared};
use crate::log;
use crate::matrix::{Contents, Matrix};
use crate::resources::Place;
use crate::vector::Vector;

/// The cure for a method that fails, in the terms of a configuration.
const FREE_CHOICE: &str = "\n  solver=AMG with monitor_residual=1 leaves that choice to the solver";

pub(super) struct Solver {
    pub(super) place: Place,
    config: Shared<Config>,
    pub(super) settings: Settings,
    prepared: Option<Prepared>,
    /// Of the latest solve.
    pub(super) record: Record,
}

struct Prepared {
    matrix: Weak<RefCell<Matrix>>,
    contents: Rc<Contents>,
    /// Or why the matrix's values allow none, which each solve reports by its status.
    setup: Result<Setup>,
    seconds: f64,
}

impl Object for Solver {
    const KIND: &str = "solver";
}

impl Solver {
    pub(super) fn new(place: Place, config: Shared<Config>) -> Self {
        let (settings, comm) = (Settings::new(&config.borrow()), &place.resources.comm);
        if settings.prints.config {
            log::say(comm, config.borrow().to_string().trim_end());
        }
        let inner = Vec::from_iter(config.borrow().inner_keys().into_iter().map(String::from)).join(", ");
        if !inner.is_empty() {
            log::note_once(
                comm,
                format!("its own multigrid takes the place of AMGX's, so these have no effect: {inner}"),
            );
        }
        Self { place, config, settings, prepared: None, record: Record::default() }
    }

    /// The ranks of its matrix.
    pub(super) fn comm(&self) -> Option<Comm> {
        self.prepared.as_ref().map(|prepared| prepared.contents.comm().clone())
    }

    /// With `reuses`, a matrix of the last one's pattern keeps the symbolic part of the set-up.
    pub(super) fn set_up(&mut self, shared: &Shared<Matrix>, reuses: bool) -> Result<()> {
        let start = Instant::now();
        let earlier = self.prepared.take().filter(|_| reuses);
        self.place.ensure_same(&shared.borrow().place, "the matrix")?;
        shared.borrow_mut().set_block_format(self.config.borrow().has_blocks_by_columns())?;
        let matrix = shared.borrow();
        let contents = matrix.contents()?;
        let a = SystemMatrix::from(contents.matrix.clone());
        let earlier = earlier.filter(|earlier| Rc::ptr_eq(&earlier.contents.pattern, &contents.pattern));
        let setup = match earlier.and_then(|earlier| earlier.setup.ok()) {
            Some(mut setup) => setup.update(&a).map(|()| setup),
            None => {
                let device = &self.place.device;
                let spaces = matrix.spaces.auxiliary(&contents)?.map(|spaces| spaces.map(|map| map.upload(device)));
                let mut a = a.hierarchy(Hierarchy::algebraic(spaces.transpose()?));
                if contents.block_size > 1 {
                    a = a.near_null(NearNull::constants(contents.block_size));
                }
                self.settings.solver().on(device.clone()).set_up(&a)
            }
        };
        let setup = match setup {
            Err(error) if !is_about_values(&error) => return Err(error),
            setup => setup,
        };
        if self.settings.prints.grid {
            let (comm, rows) = (contents.comm(), contents.matrix.row_layout().global_len());
            let (entries, ranks) = (comm.sum(contents.matrix.local_entries() as f64)?, comm.size());
            log::say(
                comm,
                format!("AMG Grid: {rows} rows and {entries} entries at the finest level, in {ranks} parts"),
            );
        }
        let seconds = start.elapsed().as_secs_f64();
        self.prepared = Some(Prepared { matrix: Rc::downgrade(shared), contents, setup, seconds });
        Ok(())
    }

    /// A solve is always with the matrix as it is now, if that still exists.
    fn follow_matrix(&mut self) -> Result<()> {
        let Some(Prepared { matrix, contents, .. }) = &self.prepared else { return Ok(()) };
        let has_changed =
            |matrix: &Shared<Matrix>| !matrix.borrow().contents().is_ok_and(|now| Rc::ptr_eq(&now, contents));
        matrix.upgrade().filter(has_changed).map_or(Ok(()), |matrix| self.set_up(&matrix, true))
    }

    /// A solution that has no values yet starts from zero.
    pub(super) fn solve(&mut self, b: &Vector, x: &mut Vector, from_zero: bool) -> Result<()> {
        self.follow_matrix()?;
        let start = Instant::now();
        self.record = self.run(b, x, from_zero)?;
        // AMGX's PCG does not check that a matrix is definite, and solves some that are not.
        let needs_other_method =
            self.settings.method == Method::Cg && self.settings.is_monitored && self.record.has_broken_down();
        let matrix = self.prepared.as_ref().and_then(|prepared| prepared.matrix.upgrade());
        if let Some(matrix) = matrix.filter(|_| needs_other_method) {
            log::note_once(
                matrix.borrow().contents()?.comm(),
                "warning: PCG breaks down on this matrix, so another method goes on; solver=FGMRES spares the attempt",
            );
            self.settings.method = Method::Auto;
            self.set_up(&matrix, false)?;
            let rest = self.run(b, x, false)?;
            self.record = std::mem::take(&mut self.record).followed_by(rest);
        }
        self.tell(start.elapsed().as_secs_f64());
        Ok(())
    }

    fn run(&mut self, b: &Vector, x: &mut Vector, from_zero: bool) -> Result<Record> {
        let no_setup = || Error::Input("the solver is not set up; call AMGX_solver_setup first".into());
        let Prepared { contents: a, setup, .. } = self.prepared.as_mut().ok_or_else(no_setup)?;
        let (place, settings, has_single_vectors) = (&self.place, &self.settings, self.place.mode.has_single_vectors);
        let targets = Targets::new(settings.criterion, tolerance(&self.config.borrow()), has_single_vectors);
        let b = b.values_for("the right-hand side", place, a.rows())?;
        place.ensure_same(&x.place, "the solution")?;
        if x.values.is_some() {
            x.values_for("the solution", place, a.rows())?;
        }
        // The ranks must agree on whether there is a guess.
        if from_zero || a.comm().all_reduce(x.values.is_none(), |a, b| a && b)? {
            x.values = None;
        } else if x.values.is_none() {
            x.values = Some(Buffer::zeros(&place.device, a.rows())?);
        }
        x.block_size = a.block_size;
        let run = |setup| Run { settings, targets, has_single_vectors, a, setup }.solve(b, &mut x.values);
        match setup.as_mut().map_err(|error| error.clone()).and_then(run) {
            Err(error) if is_about_values(&error) => {
                a.comm().on_root(|| log::complain(format!("warning: nothing was solved, as {error}")));
                x.values = Some(Buffer::upload(&place.device, &vec![f64::NAN; a.rows()])?);
                Ok(Record { history: vec![vec![f64::NAN; settings.components(a)]], ..Record::default() })
            }
            record => record,
        }
    }

    /// Prints what was asked for of the latest solve, and its warnings.
    fn tell(&self, solve_seconds: f64) {
        let Some(Prepared { contents, seconds, .. }) = &self.prepared else { return };
        let (settings, record, comm) = (&self.settings, &self.record, contents.comm());
        if settings.prints.solve {
            log::say(comm, print::solve_stats(record));
        }
        if settings.prints.timings {
            log::say(comm, print::timings(*seconds, solve_seconds, record.iterations));
        }
        // At the limit of iterations, the status says all that there is to say.
        let has_given_up = record.status != Status::Success && record.iterations < settings.max_iterations;
        let reason = record.report.as_ref().and_then(|report| report.reason.as_ref());
        if let Some(reason) = reason
            && has_given_up
            && comm.is_root()
        {
            let advice = if record.has_broken_down() && settings.method != Method::Auto { FREE_CHOICE } else { "" };
            log::complain(format!("warning: {reason}{advice}"));
        }
        if let Some(report) = record.report.as_ref().filter(|report| has_given_up_amg(report)) {
            log::note_once(comm, format!("warning: gave up AMG on this matrix, and went on by {}", report.method));
        }
        if record.needs_doubles {
            log::note_once(
                comm,
                "warning: the solution meets the tolerance, but rounded to floats it has a far larger residual; \
                 to get it in full, use a mode with double vectors, such as dDFI",
            );
        }
    }
}

/// Whether the solver refuses the numbers of a system, such as a NaN or an empty row. AMGX tells that by the status, so
/// that a program with `exception_handling=1` can go on.
fn is_about_values(error: &Error) -> bool {
    matches!(error.cause(), Cause::Input | Cause::Singular)
}

fn has_given_up_amg(report: &Report) -> bool {
    matches!(&report.preconditioners[..], [earlier @ .., _] if earlier.contains(&Preconditioner::Amg))
}
