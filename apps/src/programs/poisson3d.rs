//! Poisson's equation, by finite differences on the unit cube or by finite elements on a mesh.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Parser;
use halogrid::{Boundary, Comm, Footprint, Formula, Result, Space, ensure_input};

use crate::{
    Files, Job, Joining, Poisson, PoissonData, Solving, order_parser, positive, read_mesh, timed, warn_of_free_faces,
};

const OUTPUT: &str = "poisson3d.h5";

/// Solves -div(k grad u) = f, by finite differences on the unit cube or by finite elements on a mesh
#[derive(Parser)]
#[command(name = "poisson3d", version, args_override_self = true, allow_negative_numbers = true)]
#[command(mut_group("Joining", |group| group.requires("mesh").conflicts_with_all(["points", "anisotropy"])))]
struct Options {
    /// Interior points a side of the grid
    #[arg(short = 'n', value_name = "N|NX,NY,NZ", default_value = "64", value_parser = shape)]
    #[arg(conflicts_with = "mesh")]
    points: [usize; 3],

    /// Factors on k along the axes of the grid
    #[arg(long, value_name = "KX,KY,KZ", default_value = "1,1,1", value_parser = factors)]
    #[arg(conflicts_with = "mesh", allow_hyphen_values = true)]
    anisotropy: [f64; 3],

    /// A mesh file, in place of the grid
    #[arg(short, long, value_name = "FILE")]
    mesh: Option<PathBuf>,

    #[command(flatten)]
    joining: Joining,

    /// Uniform refinements of the mesh
    #[arg(long, value_name = "R", default_value_t = 0, requires = "mesh")]
    #[arg(conflicts_with_all = ["points", "anisotropy"])]
    refine: usize,

    /// The degree of the elements
    #[arg(long, value_name = "P", default_value_t = 1, requires = "mesh")]
    #[arg(conflicts_with_all = ["points", "anisotropy"], value_parser = order_parser())]
    order: usize,

    /// Eliminate the unknowns inside the cells
    #[arg(long, requires = "mesh", conflicts_with_all = ["points", "anisotropy"])]
    static_condensation: bool,

    /// k, in x, y and z, such as "1 + x^2" or "if(z < 0.5, 1, 100)"
    #[arg(long, value_name = "FORMULA", default_value = "1", allow_hyphen_values = true)]
    coefficient: String,

    /// The source and the boundary values
    #[arg(long, value_enum, default_value_t = PoissonData::Sine, ignore_case = true)]
    problem: PoissonData,

    #[command(flatten)]
    solving: Solving,
}

/// Runs `poisson3d`, and returns its exit status.
pub fn main(arguments: Vec<OsString>) -> u8 {
    crate::start(arguments, |options: &Options| options.solving.ranks.launch(), run)
}

fn run(comm: &Comm, options: &Options) -> Result<()> {
    let k = options.coefficient.parse()?;
    match &options.mesh {
        Some(path) => on_mesh(comm, options, k, path),
        None => on_grid(comm, options, k),
    }
}

fn on_grid(comm: &Comm, options: &Options, k: Formula) -> Result<()> {
    let job = Job::on_grid(comm, &options.solving, OUTPUT, options.points)?;
    let poisson = Poisson::new(options.problem, k, options.anisotropy, 3)?;
    job.ensure_room(Footprint::stencil(job.domain(), poisson.is_uniform()))?;
    let (u, mut report) = job.solve(|| poisson.on_grid(job.domain()))?;
    report.integral = Some(u.integral()?);
    report.l2_error = poisson.exact().map(|exact| u.l2_error(exact)).transpose()?;
    job.finish("u", &u, report)
}

fn on_mesh(comm: &Comm, options: &Options, k: Formula, path: &Path) -> Result<()> {
    let files = Files::new(&options.solving, OUTPUT, [path.into()]);
    let job = Job::on_mesh(comm, &options.solving, files, || read_mesh(comm, path, options.joining))?;
    job.ensure_room(Footprint::h1(job.domain(), options.refine, options.order)?)?;
    let job = job.refined(options.refine)?;
    let mesh = job.domain();
    warn_of_free_faces(mesh)?;
    let has_boundary = comm.all_reduce(!mesh.boundary_facets(&Boundary::All)?.is_empty(), |a, b| a || b)?;
    ensure_input!(
        has_boundary || !matches!(options.problem, PoissonData::Unit),
        "{} has no boundary to hold u at 0, so a unit source has no solution; give a mesh with one",
        path.display()
    );
    let poisson = Poisson::new(options.problem, k, [1.0; 3], mesh.space_dimension())?;
    let (space, numbering_seconds) = timed(comm, "assembling", || Space::h1(mesh, options.order))?;
    let form = poisson.form(&space);
    let (u, mut report) = match options.static_condensation {
        true => job.solve(|| form.condense())?,
        false => job.solve(|| form.assemble())?,
    };
    report.seconds.assemble += numbering_seconds;
    report.integral = Some(u.integral()?);
    report.l2_error = poisson.exact().map(|exact| u.l2_error(exact)).transpose()?;
    job.finish("u", &u, report)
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
