//! Solvers.

mod norm;
mod print;
mod run;
mod settings;
mod state;
mod targets;

use std::ffi::c_int;

use halogrid::linalg::PackedMatrix;
use halogrid::{Error, Result, ensure_input};

use self::norm::{ResidualNorm, residual};
use self::run::{Record, Status};
use self::settings::Settings;
use self::state::Solver;
use crate::call::{Code, call};
use crate::config::Config;
use crate::handles::{Handle, Handles};
use crate::matrix::Matrix;
use crate::pointers::{Array, Out};
use crate::resources::create;
use crate::vector::Vector;

fn set_up(handles: &Handles, solver: Handle, matrix: Handle, reuses: bool) -> Result<()> {
    Matrix::ranks(handles, &[matrix, solver]).together(|| {
        let (solver, matrix) = (handles.get::<Solver>(solver)?, handles.get::<Matrix>(matrix)?);
        solver.borrow_mut().set_up(&matrix, reuses)
    })
}

fn solve(handles: &Handles, given @ [solver, b, x]: [Handle; 3], from_zero: bool) -> Result<()> {
    let solver = handles.get::<Solver>(solver).inspect(|solver| solver.borrow_mut().record = Record::default());
    let comm = solver.as_ref().ok().and_then(|solver| solver.borrow().comm());
    comm.unwrap_or_else(|| handles.ranks_meant_by(&given)).together(|| {
        ensure_input!(b != x, "the right-hand side and the solution are one vector; give two");
        let (solver, b, x) = (solver?, handles.get::<Vector>(b)?, handles.get::<Vector>(x)?);
        solver.borrow_mut().solve(&b.borrow(), &mut x.borrow_mut(), from_zero)
    })
}

/// Answers from the latest solve.
fn ask(handles: &Handles, solver: Handle, answer: impl FnOnce(&Settings, &Record) -> Result<()>) -> Result<()> {
    let solver = handles.get::<Solver>(solver)?;
    let Solver { settings, record, .. } = &*solver.borrow();
    answer(settings, record)
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_create(out: Out<Handle>, resources: Handle, mode: c_int, config: Handle) -> Code {
    call("AMGX_solver_create", resources, |handles| {
        let config = handles.get::<Config>(config)?;
        create(handles, out, resources, mode, |place| Solver::new(place, config))
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_destroy(solver: Handle) -> Code {
    call("AMGX_solver_destroy", solver, |handles| Ok(handles.remove::<Solver>(solver)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_setup(solver: Handle, matrix: Handle) -> Code {
    call("AMGX_solver_setup", solver, |handles| Ok(set_up(handles, solver, matrix, false)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_resetup(solver: Handle, matrix: Handle) -> Code {
    call("AMGX_solver_resetup", solver, |handles| Ok(set_up(handles, solver, matrix, true)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_solve(solver: Handle, b: Handle, x: Handle) -> Code {
    call("AMGX_solver_solve", solver, |handles| Ok(solve(handles, [solver, b, x], false)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_solve_with_0_initial_guess(solver: Handle, b: Handle, x: Handle) -> Code {
    call("AMGX_solver_solve_with_0_initial_guess", solver, |handles| Ok(solve(handles, [solver, b, x], true)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_get_status(solver: Handle, status: Out<Status>) -> Code {
    call("AMGX_solver_get_status", solver, |handles| Ok(ask(handles, solver, |_, record| status.set(record.status))?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_get_iterations_number(solver: Handle, n: Out<c_int>) -> Code {
    call("AMGX_solver_get_iterations_number", solver, |handles| {
        Ok(ask(handles, solver, |_, record| n.set(record.iterations as c_int))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_get_iteration_residual(
    solver: Handle,
    iteration: c_int,
    component: c_int,
    out: Out<f64>,
) -> Code {
    let answer = |settings: &Settings, Record { iterations, history, .. }: &Record| {
        ensure_input!(settings.stores_history, "residuals are not stored; give the solver store_res_history=1");
        let last = history.last().ok_or_else(|| Error::Input("there is no residual; call AMGX_solver_solve".into()))?;
        ensure_input!(
            iteration as usize <= *iterations && (component as usize) < last.len(),
            "there is no residual ({iteration}, {component}); give it from 0 to {iterations}, and idx below {}",
            last.len()
        );
        out.set(history.get(iteration as usize).unwrap_or(last)[component as usize])
    };
    call("AMGX_solver_get_iteration_residual", solver, |handles| Ok(ask(handles, solver, answer)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_calculate_residual_norm(
    solver: Handle,
    matrix: Handle,
    b: Handle,
    x: Handle,
    out: Array,
) -> Code {
    call("AMGX_solver_calculate_residual_norm", solver, |handles| {
        Ok(Matrix::together(handles, &[matrix, solver, b, x], |matrix| {
            let (a, place, solver) = (matrix.contents()?, &matrix.place, handles.get::<Solver>(solver)?);
            let (b, x) = (handles.get::<Vector>(b)?, handles.get::<Vector>(x)?);
            let (solver, b, x) = (solver.borrow(), b.borrow(), x.borrow());
            place.ensure_same_memory(&solver.place, "the solver")?;
            let (b, x) = (b.values_for("the right-hand side", place, a.rows())?, x.values_for("x", place, a.rows())?);
            let (operator, mut norm) = (PackedMatrix::new(&a.matrix)?, ResidualNorm::new(&solver.settings, &a));
            if solver.settings.is_scaled {
                norm.scale(&operator, b, x)?;
            }
            let norms = norm.measure(&residual(&operator, b, x)?)?;
            out.export_reals("norm_vector", &norms.into(), place.mode.has_single_vectors)
        })?)
    })
}
