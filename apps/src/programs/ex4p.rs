//! The H(div) problem of MFEM's example of the same name, with its options and printed lines.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Parser;
use halogrid::{Comm, Error, Field, Footprint, Glvis, Mesh, Result, Space};

use crate::console::say;
use crate::{Files, GradDiv, Job, Joining, Solving, order_parser, read_mesh, star, timed, warn_of_free_faces};

/// Solves -grad div F + F = f with Raviart-Thomas elements, for F = (cos kx sin ky, cos ky sin kx, 0)
#[derive(Parser)]
#[command(name = "ex4p", version, args_override_self = true, allow_negative_numbers = true)]
struct Options {
    /// A mesh file, in 2D or 3D [default: a built-in star]
    #[arg(short, long, value_name = "FILE")]
    mesh: Option<PathBuf>,

    #[command(flatten)]
    joining: Joining,

    /// Uniform refinements [default: as many as stay within 1000 cells, and two more]
    #[arg(long, value_name = "R")]
    refine: Option<usize>,

    /// The order of the elements; 1 is the lowest
    #[arg(short, long, value_name = "P", default_value_t = 1, value_parser = order_parser())]
    order: usize,

    /// Sets k to X pi
    #[arg(short, long, value_name = "X", default_value_t = 1.0, value_parser = finite)]
    frequency: f64,

    /// (-bc) Fix the normal flux on the boundary, which is the default
    #[arg(long, alias = "bc", overrides_with = "dont_impose_bc")]
    impose_bc: bool,

    /// (-no-bc) Fix nothing on the boundary
    #[arg(long, alias = "no-bc")]
    dont_impose_bc: bool,

    /// (-vis) Send the field to a GLVis on this host, if one is listening
    #[arg(long, alias = "vis", overrides_with = "no_visualization")]
    visualization: bool,

    /// (-no-vis) The default
    #[arg(long, alias = "no-vis")]
    no_visualization: bool,

    /// The port on which GLVis listens
    #[arg(short = 'p', long, value_name = "PORT", default_value_t = Glvis::PORT)]
    send_port: u16,

    /// (-sc, -no-sc) Eliminate the unknowns inside the cells
    #[arg(long, alias = "sc", overrides_with = "no_static_condensation")]
    static_condensation: bool,
    #[arg(long, alias = "no-sc", hide = true)]
    no_static_condensation: bool,

    /// (-hb, -no-hb) Solve for multipliers on the faces, with AMG
    #[arg(long, alias = "hb", overrides_with = "no_hybridization")]
    hybridization: bool,
    #[arg(long, alias = "no-hb", hide = true)]
    no_hybridization: bool,

    /// (-pa, -no-pa) Form no matrix, and apply it by sum factorization
    #[arg(long, alias = "pa", overrides_with = "no_partial_assembly")]
    partial_assembly: bool,
    #[arg(long, alias = "no-pa", hide = true)]
    no_partial_assembly: bool,

    /// (-ea, -no-ea) Keep a matrix for each cell, and do not join them
    #[arg(long, alias = "ea", overrides_with = "no_element_assembly")]
    element_assembly: bool,
    #[arg(long, alias = "no-ea", hide = true)]
    no_element_assembly: bool,

    #[command(flatten)]
    solving: Solving,
}

/// Runs `ex4p`, and returns its exit status.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let arguments = arguments.into_iter().map(with_two_dashes);
    crate::start(arguments, |options: &Options| options.solving.ranks.launch(), run)
}

fn run(comm: &Comm, options: &Options) -> Result<()> {
    let assembly = options.assembly()?;
    let files = Files { has_mfem_files: true, ..Files::new(&options.solving, "ex4p.h5", options.mesh.clone()) };
    let job = Job::on_mesh(comm, &options.solving, files, || {
        options.mesh.as_ref().map_or_else(|| star(comm), |path| read_mesh(comm, path, options.joining))
    })?;
    let folder = job.output().and_then(Path::parent).map(Path::to_owned);
    let times = options.refine.unwrap_or_else(|| default_refinements(job.domain()));
    let footprint = Footprint::hdiv(job.domain(), times, options.order)?;
    job.ensure_room(if assembly.is_matrix_free() { footprint.matrix_free() } else { footprint })?;
    let job = job.refined(times)?;

    let problem = GradDiv { frequency: options.frequency, fixes_flux: !options.dont_impose_bc };
    let (space, numbering_seconds) = timed(comm, "assembling", || Space::hdiv(job.domain(), options.order))?;
    say(comm, format!("Number of finite element unknowns: {}", space.unknowns()));
    if problem.fixes_flux {
        warn_of_free_faces(space.mesh())?;
    }

    let form = problem.form(&space);
    let say_size = |size: u64| say(comm, format!("Size of linear system: {size}"));
    let (flux, mut report) = match assembly {
        Assembly::Full => job.solve(|| form.assemble().inspect(|_| say_size(space.unknowns())))?,
        Assembly::Condensed => job.solve(|| form.condense().inspect(|system| say_size(system.size())))?,
        Assembly::Hybrid => {
            let ((flux, _), report) = job.solve(|| form.hybridize().inspect(|system| say_size(system.size())))?;
            (flux, report)
        }
        Assembly::Cells => job.solve(|| form.assemble_cells().inspect(|_| say_size(space.unknowns())))?,
        Assembly::Partial => job.solve(|| form.assemble_partially())?,
    };
    report.seconds.assemble += numbering_seconds;
    let error = problem.l2_error(&flux)?;
    say(comm, format!("\n|| F_h - F ||_{{L^2}} = {}\n", six_digits(error)));
    report.l2_error = Some(error);

    let port = options.visualization.then_some(options.send_port);
    let ((), seconds) = timed(comm, "writing", || show(comm, &flux, folder.as_deref(), port))?;
    report.seconds.output = Some(seconds);
    job.finish("F", &flux, report)
}

/// Hands the field to GLVis, through files in a folder and through a port.
fn show(comm: &Comm, field: &Field, folder: Option<&Path>, port: Option<u16>) -> Result<()> {
    if folder.is_none() && port.is_none() {
        return Ok(());
    }
    let glvis = Glvis::new(field)?;
    folder.iter().try_for_each(|folder| glvis.write(folder))?;
    match port {
        Some(port) if !glvis.send(port)? => say(comm, format!("No GLVis took the field on port {port}.\n")),
        _ => {}
    }
    Ok(())
}

impl Options {
    /// Where the options conflict, they yield to each other as in MFEM.
    fn assembly(&self) -> Result<Assembly> {
        let assembly = match (self.hybridization, self.element_assembly, self.partial_assembly) {
            (_, false, false) if self.static_condensation => Assembly::Condensed,
            (true, false, true) => {
                return Err(Error::Input("-hb needs the cells' matrices, which -pa does not form; use -hb -ea".into()));
            }
            (true, ..) => Assembly::Hybrid,
            (_, true, _) => Assembly::Cells,
            (_, _, true) => Assembly::Partial,
            _ => Assembly::Full,
        };
        if self.solving.algebraic && assembly.is_matrix_free() {
            return Err(Error::Input(
                "--algebraic needs the matrix, which -pa and -ea do not form; leave one out".into(),
            ));
        }
        let conflicts = [
            (self.hybridization && assembly == Assembly::Condensed, "-sc takes the place of -hb"),
            (self.static_condensation && assembly != Assembly::Condensed, "-sc has no effect with -pa or -ea"),
            (self.partial_assembly && self.element_assembly, "-ea takes the place of -pa"),
        ];
        conflicts.iter().filter(|conflict| conflict.0).for_each(|(_, outcome)| tracing::warn!("{outcome}, as in MFEM"));
        Ok(assembly)
    }
}

/// How the form becomes a linear system.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Assembly {
    Full,
    Condensed,
    Hybrid,
    Cells,
    Partial,
}

impl Assembly {
    fn is_matrix_free(self) -> bool {
        matches!(self, Self::Cells | Self::Partial)
    }
}

/// MFEM's rule: `⌊log₂(1000 / cells) / d⌋` times if that is positive, and then twice, but for NURBS.
fn default_refinements(mesh: &Mesh) -> usize {
    (1000 / mesh.cell_count()).checked_ilog2().unwrap_or(0) as usize / mesh.dimension()
        + if mesh.is_nurbs() { 0 } else { 2 }
}

/// MFEM spells options of several letters with one dash, as in `-no-vis`.
fn with_two_dashes(argument: OsString) -> OsString {
    let is_word = |name: &&str| {
        name.len() > 1 && !name.starts_with('-') && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
    };
    let word = argument.to_str().and_then(|text| text.strip_prefix('-')).filter(is_word);
    word.map(|word| format!("--{word}").into()).unwrap_or(argument)
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|value: &f64| value.is_finite()).ok_or("give a finite number")
}

/// As C's `%g`, which is how MFEM prints.
fn six_digits(value: f64) -> String {
    let scientific = format!("{value:.5e}");
    let Some((mantissa, Ok(exponent))) = scientific.split_once('e').map(|(m, e)| (m, e.parse())) else {
        return scientific;
    };
    let trimmed = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_string();
    match exponent {
        5 => format!("{value:.0}"),
        -4..5 => trimmed(&format!("{value:.*}", (5_i32 - exponent) as usize)),
        _ => format!("{}e{exponent:+03}", trimmed(mantissa)),
    }
}

#[test]
fn numbers_are_printed_as_by_printf() {
    let values = [0.10619151, 18.52574, 0.000245484, 5.903924e-5, 0.0, 0.15145, 1e5, 999_999.7];
    let expected = ["0.106192", "18.5257", "0.000245484", "5.90392e-05", "0", "0.15145", "100000", "1e+06"];
    assert_eq!(values.map(six_digits), expected);
}
