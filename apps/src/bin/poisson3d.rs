//! Poisson's equation, by finite differences on the unit cube or by finite elements on a mesh.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use halogrid::{Boundary, Comm, Form, Formula, Result, Space, Stencil};
use halogrid_apps::{Job, Solving, order_parser, positive, read_mesh, warn_of_free_faces};

const OUTPUT: &str = "poisson3d.h5";

/// Solves -div(k grad u) = f, by finite differences on the unit cube or by finite elements on a mesh
#[derive(Parser)]
#[command(name = "poisson3d", version, args_override_self = true, allow_negative_numbers = true)]
struct Options {
    /// Interior points a side of the grid
    #[arg(short = 'n', value_name = "N|NX,NY,NZ", default_value = "64", value_parser = shape)]
    #[arg(conflicts_with = "mesh")]
    points: [usize; 3],

    /// Factors on k along the axes of the grid
    #[arg(long, value_name = "KX,KY,KZ", default_value = "1,1,1", value_parser = factors)]
    #[arg(conflicts_with = "mesh", allow_hyphen_values = true)]
    anisotropy: [f64; 3],

    /// A Gmsh or MFEM mesh, in 2D or 3D, in place of the grid
    #[arg(short, long, value_name = "FILE")]
    mesh: Option<PathBuf>,

    /// Uniform refinements of the mesh
    #[arg(long, value_name = "R", default_value_t = 0, requires = "mesh")]
    #[arg(conflicts_with_all = ["points", "anisotropy"])]
    refine: usize,

    /// The degree of the elements
    #[arg(long, value_name = "P", default_value_t = 1, requires = "mesh")]
    #[arg(conflicts_with_all = ["points", "anisotropy"], value_parser = order_parser())]
    order: usize,

    /// k, in x, y and z, such as "1 + x^2" or "if(z < 0.5, 1, 100)"
    #[arg(long, value_name = "FORMULA", default_value = "1", allow_hyphen_values = true)]
    coefficient: String,

    /// The source and the boundary values
    #[arg(long, value_enum, default_value_t = Problem::Sine, ignore_case = true)]
    problem: Problem,

    #[command(flatten)]
    solving: Solving,
}

#[derive(Clone, Copy, ValueEnum)]
enum Problem {
    /// Those of u = sin(pi x) sin(pi y) sin(pi z) + x
    Sine,
    /// f = 1, and u = 0 on the boundary
    Unit,
}

/// What a problem gives.
struct Data {
    source: Formula,
    /// The solution, if it is known. Else the boundary values are zero.
    exact: Option<Formula>,
}

fn main() -> ExitCode {
    halogrid_apps::start(std::env::args_os(), |options: &Options| &options.solving.ranks, run)
}

fn run(comm: &Comm, options: &Options) -> Result<()> {
    let k = options.coefficient.parse()?;
    match &options.mesh {
        Some(path) => on_mesh(comm, options, &k, path),
        None => on_grid(comm, options, &k),
    }
}

fn on_grid(comm: &Comm, options: &Options, k: &Formula) -> Result<()> {
    let job = Job::on_grid(comm, &options.solving, OUTPUT, options.points)?;
    let data = options.problem.data(k, options.anisotropy, 3)?;
    let stencil = Stencil::new(job.domain()).coefficient(k).anisotropy(options.anisotropy);
    let (u, mut report) =
        job.solve(|| stencil.source(&data.source).essential(data.boundary_values()).assemble())?;
    report.integral = Some(u.integral()?);
    report.l2_error = data.exact.map(|exact| u.l2_error(exact)).transpose()?;
    job.finish("u", &u, report)
}

fn on_mesh(comm: &Comm, options: &Options, k: &Formula, path: &Path) -> Result<()> {
    let mesh = || read_mesh(comm, path)?.refined(options.refine);
    let job = Job::on_mesh(comm, &options.solving, OUTPUT, mesh)?;
    let mesh = job.domain();
    warn_of_free_faces(mesh)?;
    let data = options.problem.data(k, [1.0; 3], mesh.dimension())?;
    let (u, mut report) = job.solve(|| {
        Form::new(&Space::h1(mesh, options.order)?)
            .grad_grad(k)
            .source(&data.source)
            .essential(Boundary::All, data.boundary_values())
            .assemble()
    })?;
    report.integral = Some(u.integral()?);
    report.l2_error = data.exact.map(|exact| u.l2_error(exact)).transpose()?;
    job.finish("u", &u, report)
}

impl Problem {
    fn data(self, k: &Formula, anisotropy: [f64; 3], dimension: usize) -> Result<Data> {
        let exact: Formula = match (self, dimension) {
            (Self::Unit, _) => return Ok(Data { source: 1.0.into(), exact: None }),
            (Self::Sine, 2) => "sin(pi*x) * sin(pi*y) + x".parse()?,
            (Self::Sine, _) => "sin(pi*x) * sin(pi*y) * sin(pi*z) + x".parse()?,
        };
        // f = −Σ ∂ᵢ(aᵢ k ∂ᵢu)
        let mut source = Formula::from(0.0);
        for (axis, slope) in exact.gradient().into_iter().enumerate() {
            let flux = slope * k * anisotropy[axis];
            source = source - &flux.gradient()[axis];
        }
        Ok(Data { source, exact: Some(exact) })
    }
}

impl Data {
    fn boundary_values(&self) -> Formula {
        self.exact.clone().unwrap_or_else(|| 0.0.into())
    }
}

fn shape(text: &str) -> Result<[usize; 3], &'static str> {
    match text.split(',').map(positive).collect::<Result<Vec<_>, _>>().as_deref() {
        Ok(&[n]) => Ok([n; 3]),
        Ok(&[nx, ny, nz]) => Ok([nx, ny, nz]),
        _ => Err("give one whole number of at least 1, or three such as 64,32,16"),
    }
}

fn factors(text: &str) -> Result<[f64; 3], &'static str> {
    let factors: Result<Vec<f64>, _> = text.split(',').map(|word| word.trim().parse()).collect();
    let factors = factors.ok().and_then(|factors| factors.try_into().ok());
    factors.ok_or("give three positive numbers, such as 1,1,1e-3")
}
