//! Solvers.

mod gauge;
mod goals;
mod print;
mod run;
mod settings;
mod state;

use std::ffi::c_int;

use halogrid_comm::{Error, Result, ensure_input};
use halogrid_linalg::arrays::Multiplier;
use halogrid_linalg::backend::Terms;

use self::gauge::Gauge;
use self::run::{Record, Status};
use self::settings::Settings;
use self::state::Solver;
use crate::call::{Code, call};
use crate::config::Config;
use crate::handles::{Handle, Handles, on_device};
use crate::matrix::Matrix;
use crate::pointers::{Array, Out};
use crate::resources::{Engine, create};
use crate::vector::Vector;

fn set_up<B: Engine>(handles: &Handles, solver: Handle, matrix: Handle, reuses: bool) -> Result<()> {
    Matrix::<B>::ranks(handles, &[matrix, solver]).together(|| {
        let (solver, matrix) = (handles.get::<Solver<B>>(solver)?, handles.get::<Matrix<B>>(matrix)?);
        solver.borrow_mut().set_up(&matrix, reuses)
    })
}

fn solve<B: Engine>(handles: &Handles, given @ [solver, b, x]: [Handle; 3], from_zero: bool) -> Result<()> {
    let solver = handles.get::<Solver<B>>(solver).inspect(|solver| solver.borrow_mut().record = Record::default());
    let comm = solver.as_ref().ok().and_then(|solver| solver.borrow().comm());
    comm.unwrap_or_else(|| handles.ranks_meant_by(&given)).together(|| {
        ensure_input!(b != x, "the right-hand side and the solution are one vector; give two");
        let (solver, b, x) = (solver?, handles.get::<Vector<B>>(b)?, handles.get::<Vector<B>>(x)?);
        solver.borrow_mut().solve(&b.borrow(), &mut x.borrow_mut(), from_zero)
    })
}

/// Answers from the latest solve.
fn ask(handles: &Handles, solver: Handle, answer: &dyn Fn(&Settings, &Record) -> Result<()>) -> Result<()> {
    fn of<B: Engine>(
        handles: &Handles,
        solver: Handle,
        answer: &dyn Fn(&Settings, &Record) -> Result<()>,
    ) -> Result<()> {
        handles.get::<Solver<B>>(solver).and_then(|solver| answer(&solver.borrow().settings, &solver.borrow().record))
    }
    on_device!(solver.is_on_gpu(), of(handles, solver, answer))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_create(out: Out<Handle>, resources: Handle, mode: c_int, config: Handle) -> Code {
    call("AMGX_solver_create", resources, |handles| {
        let config = &handles.get::<Config>(config)?;
        let (on_cpu, on_gpu) = (|place| Solver::new(place, config.clone()), |place| Solver::new(place, config.clone()));
        create(handles, (out, resources, mode), on_cpu, on_gpu)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_destroy(solver: Handle) -> Code {
    fn destroy<B: Engine>(handles: &mut Handles, solver: Handle) -> Result<()> {
        handles.remove::<Solver<B>>(solver)
    }
    call("AMGX_solver_destroy", solver, |handles| Ok(on_device!(solver.is_on_gpu(), destroy(handles, solver))?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_setup(solver: Handle, matrix: Handle) -> Code {
    call("AMGX_solver_setup", solver, |handles| {
        Ok(on_device!(solver.is_on_gpu(), set_up(handles, solver, matrix, false))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_resetup(solver: Handle, matrix: Handle) -> Code {
    call("AMGX_solver_resetup", solver, |handles| {
        Ok(on_device!(solver.is_on_gpu(), set_up(handles, solver, matrix, true))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_solve(solver: Handle, b: Handle, x: Handle) -> Code {
    call("AMGX_solver_solve", solver, |handles| {
        Ok(on_device!(solver.is_on_gpu(), solve(handles, [solver, b, x], false))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_solve_with_0_initial_guess(solver: Handle, b: Handle, x: Handle) -> Code {
    call("AMGX_solver_solve_with_0_initial_guess", solver, |handles| {
        Ok(on_device!(solver.is_on_gpu(), solve(handles, [solver, b, x], true))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_get_status(solver: Handle, status: Out<Status>) -> Code {
    call("AMGX_solver_get_status", solver, |handles| Ok(ask(handles, solver, &|_, record| status.set(record.status))?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_get_iterations_number(solver: Handle, n: Out<c_int>) -> Code {
    call("AMGX_solver_get_iterations_number", solver, |handles| {
        Ok(ask(handles, solver, &|_, record| n.set(record.iterations as c_int))?)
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
    call("AMGX_solver_get_iteration_residual", solver, |handles| Ok(ask(handles, solver, &answer)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_solver_calculate_residual_norm(
    solver: Handle,
    matrix: Handle,
    b: Handle,
    x: Handle,
    out: Array,
) -> Code {
    fn measure<B: Engine>(handles: &Handles, given @ [_, solver, b, x]: [Handle; 4], out: Array) -> Result<()> {
        Matrix::<B>::together(handles, &given, |matrix| {
            let (a, place, solver) = (matrix.contents()?, &matrix.place, handles.get::<Solver<B>>(solver)?);
            let (b, x) = (handles.get::<Vector<B>>(b)?, handles.get::<Vector<B>>(x)?);
            let (b, x) = (b.borrow(), x.borrow());
            let (b, x) = (b.fitting("the right-hand side", place, a.rows())?, x.fitting("x", place, a.rows())?);
            let (product, settings) = (Multiplier::new(&a.matrix)?, &solver.borrow().settings);
            let (mut gauge, mut r) = (Gauge::new(&place.backend, settings, &a), place.backend.zeros(a.rows())?);
            if settings.is_scaled {
                gauge.scale(&|x, terms, y| product.apply(x, terms, y), b, x)?;
            }
            product.apply(x, &Terms::residual(b), &mut r)?;
            let norms = gauge.measure(&r)?;
            out.export_reals(&halogrid_linalg::Cpu, "norm_vector", &norms, place.mode.has_single_vectors)
        })
    }
    call("AMGX_solver_calculate_residual_norm", solver, |handles| {
        Ok(on_device!(matrix.is_on_gpu(), measure(handles, [matrix, solver, b, x], out))?)
    })
}
