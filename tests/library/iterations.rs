//! The iterations of the H(div) and H(curl) solvers. With `--include-ignored --nocapture` these
//! tests print the tables of `docs/reference/performance.md`.

use halogrid::{Boundary, Comm, Device, Error, Form, Mesh, Point, Result, Shape, Solver, Space};

use crate::common::assert_close;
use crate::on_ranks;

type Domain = fn(&Comm) -> Result<Mesh>;

fn read(comm: &Comm, name: &str) -> Result<Mesh> {
    Mesh::read(comm, format!("{}/data/{name}", env!("CARGO_MANIFEST_DIR")))
}

const CORNER: Domain = |comm| read(comm, "fichera.mesh");
const STAR: Domain = |comm| read(comm, "star.mesh");
const TUNNEL: Domain = |comm| read(comm, "block-tunnel-v41-ascii.msh");
const CAVITY: Domain = |comm| read(comm, "cavity-untagged-v41-ascii.msh");
/// It has both a tunnel and a cavity.
const HOLES: Domain = |comm| read(comm, "awkward/holes_binary.msh");
const TETRAHEDRA: Domain = |comm| Mesh::cuboid(comm, Shape::Tetrahedron, [2; 3], [1.0; 3]);
const BEAM: Domain = |comm| Mesh::cuboid(comm, Shape::Hexahedron, [8, 1, 1], [8.0, 1.0, 1.0]);

/// `α` on the divergence or the curl and `β` on the mass, each outside and inside a column.
#[derive(Clone, Copy)]
struct Case {
    domain: Domain,
    order: usize,
    ranks: usize,
    alpha: [f64; 2],
    beta: [f64; 2],
    rtol: f64,
    /// Whether a small mass gets its projections. Otherwise the preconditioner has to cope with it.
    is_gauged: bool,
}

const PLAIN: Case =
    Case { domain: CORNER, order: 1, ranks: 1, alpha: [1.0; 2], beta: [1.0; 2], rtol: 1e-8, is_gauged: false };

impl Case {
    fn iterations(&self, refinements: usize, is_hdiv: bool, is_algebraic: bool) -> Result<usize> {
        let side = |[x, y, _]: Point| usize::from(0.0 < x.min(y) && x.max(y) < 0.5);
        on_ranks(self.ranks, |comm| {
            let mesh = (self.domain)(comm)?.refined(refinements)?;
            let (alpha, beta) = (|point: Point| self.alpha[side(point)], |point: Point| self.beta[side(point)]);
            let form = match is_hdiv {
                true => Form::new(&Space::hdiv(&mesh, self.order)?).div_div(alpha),
                false => Form::new(&Space::hcurl(&mesh, self.order)?).curl_curl(alpha),
            };
            // Where there is no mass, there is a solution only for special sources, such as none.
            let source = |point @ [x, y, z]: Point| {
                let field = [(y + 2.0 * x).sin(), (3.0 * x * z + x).cos(), x * y * z];
                if beta(point) > 0.0 { field } else { [0.0; 3] }
            };
            let system = form.mass(beta).source(source).essential(Boundary::All, 0.0).assemble()?;
            let solver = Solver::new().rtol(self.rtol).algebraic(is_algebraic).on(Device::best(comm)?);
            let report = if self.is_gauged {
                solver.solve(&system).map(|(_, report)| report)
            } else {
                solver.set_up(&system)?.solve(system.rhs()).map(|(_, report)| report)
            };
            Ok(report.map(|report| report.iterations))
        })
    }

    /// Prints a row of the counts over `refinements`: H(div) and H(curl) by multigrid, then ADS and AMS.
    fn row(&self, name: &str, refinements: impl Iterator<Item = usize> + Clone) -> Result<Vec<Vec<usize>>> {
        let solvers = [(true, false), (false, false), (true, true), (false, true)];
        let counts = |(is_hdiv, is_algebraic)| {
            refinements.clone().map(|times| self.iterations(times, is_hdiv, is_algebraic)).collect()
        };
        let row: Vec<Vec<usize>> = solvers.into_iter().map(counts).collect::<Result<_>>()?;
        let cells = row.iter().map(|counts| Vec::from_iter(counts.iter().map(usize::to_string)).join(", "));
        println!("| {name} | {} |", Vec::from_iter(cells).join(" | "));
        Ok(row)
    }

    fn assert_bounded(&self, name: &str, refinements: impl Iterator<Item = usize> + Clone) -> Result<()> {
        for counts in self.row(name, refinements)? {
            let is_bounded = counts.windows(2).all(|pair| pair[1] as f64 <= 1.3 * pair[0] as f64 + 3.0);
            assert!(is_bounded, "{name}: {counts:?}");
        }
        Ok(())
    }
}

#[test]
fn iterations_stay_bounded_under_refinement() -> Result<()> {
    for ranks in [1, 16] {
        Case { ranks, ..PLAIN }.assert_bounded("Corner", 1..=4)?;
        Case { domain: HOLES, ranks, ..PLAIN }.assert_bounded("Holes", 0..=2)?;
    }
    Case { domain: STAR, ranks: 5, ..PLAIN }.assert_bounded("Star", 1..=5)
}

/// They take 45 and 37 iterations if the nodal correction overshoots at the essential boundary.
#[test]
fn ads_and_ams_are_not_slowed_by_an_essential_boundary() -> Result<()> {
    for ranks in [1, 3] {
        let [ads, ams] = [true, false].map(|is_hdiv| Case { ranks, ..PLAIN }.iterations(4, is_hdiv, true));
        let (ads, ams) = (ads?, ams?);
        assert!(ads <= 38 && ams <= 29, "{ads} and {ams} iterations on {ranks} ranks");
    }
    Ok(())
}

/// Its few vertices would be solved for exactly, and the hourglass modes of hexahedra with them.
#[test]
fn ads_and_ams_are_no_slower_on_a_small_mesh() -> Result<()> {
    for (beta, is_hdiv) in [(1.0, true), (1e-4, true), (1.0, false), (1e-4, false)] {
        let count = Case { beta: [beta; 2], ..PLAIN }.iterations(1, is_hdiv, true)?;
        assert!(count <= 24, "{count} iterations with β = {beta}");
    }
    Ok(())
}

#[test]
#[ignore = "takes minutes"]
fn iterations_stay_bounded_on_larger_meshes() -> Result<()> {
    let domains = [
        ("Corner", CORNER, 1..=5),
        ("Star", STAR, 1..=5),
        ("Holes", HOLES, 0..=4),
        ("Tunnel", TUNNEL, 0..=3),
        ("Cavity", CAVITY, 0..=3),
    ];
    for (name, domain, refinements) in domains {
        for ranks in [1, 16] {
            Case { domain, ranks, ..PLAIN }.assert_bounded(&format!("{name} on {ranks}"), refinements.clone())?;
        }
    }
    Case { domain: BEAM, ..PLAIN }.assert_bounded("Beam", 3..=5)?;
    Case { domain: BEAM, ..PLAIN }.row("Beam, coarse", 1..=2)?;
    for order in 2..=4 {
        Case { order, ..PLAIN }.row(&format!("Corner, order {order}"), 1..=2)?;
        Case { order, domain: TETRAHEDRA, ..PLAIN }.row(&format!("Tetrahedra, order {order}"), 1..=2)?;
    }
    Ok(())
}

#[test]
fn hard_coefficients_converge() -> Result<()> {
    let masses =
        [1e-6, 1e-3, 1e3, 1e6].map(|beta| (format!("β = {beta:e}"), Case { beta: [beta; 2], rtol: 1e-7, ..PLAIN }));
    let alphas = [1e-4, 1e4].map(|inside| (format!("α = {inside:e} in part"), Case { alpha: [1.0, inside], ..PLAIN }));
    let betas =
        [0.0, 1e-4, 1e4].map(|inside| (format!("β = {inside:e} in part"), Case { beta: [1.0, inside], ..PLAIN }));
    for (name, case) in masses.into_iter().chain(alphas).chain(betas) {
        let row = case.row(&name, 2..=3)?;
        assert!(row[..2].concat().iter().all(|&count| count <= 16), "{name}: {row:?}");
        assert!(row[2..].concat().iter().all(|&count| count <= 90), "{name}: {row:?}");
    }
    Ok(())
}

#[test]
fn projections_let_a_small_mass_reach_a_small_residual() -> Result<()> {
    for beta in [[1e-8; 2], [1.0, 0.0]] {
        let row = Case { beta, rtol: 1e-10, is_gauged: true, ..PLAIN }.row(&format!("β = {beta:?}"), 2..=2)?;
        assert!(row[..2].concat().iter().all(|&count| count <= 16), "{beta:?}: {row:?}");
        assert!(row[2..].concat().iter().all(|&count| count <= 90), "{beta:?}: {row:?}");
    }
    Ok(())
}

#[test]
fn a_tolerance_below_round_off_is_explained() {
    for is_algebraic in [false, true] {
        let result = Case { beta: [1e-8; 2], ranks: 2, rtol: 1e-10, ..PLAIN }.iterations(2, true, is_algebraic);
        assert!(matches!(&result, Err(Error::NotConverged(why)) if why.contains("round-off")), "{result:?}");
    }
}

#[test]
fn the_cpu_takes_a_meshs_levels_in_h1_unless_its_cells_are_stretched() {
    for (ranks, height, method) in [(1, 1.0, "nested spaces"), (3, 1.0, "nested spaces"), (1, 0.01, "AMG")] {
        let [default, algebraic] = on_ranks(ranks, |comm| {
            let mesh = Mesh::cuboid(comm, Shape::Hexahedron, [3; 3], [1.0, height, height.sqrt()])?.refined(3)?;
            let form =
                Form::new(&Space::h1(&mesh, 1)?).grad_grad(1.0).source(|[x, y, z]: Point| (40.0 * x).sin() + y * z);
            let system = form.essential(Boundary::All, 0.0).assemble()?;
            let solve =
                |is_algebraic| Solver::new().rtol(1e-7).algebraic(is_algebraic).on(Device::cpu()).solve(&system);
            Ok([solve(false)?.1, solve(true)?.1])
        });
        assert!(default.method.contains(method) && (height < 1.0 || default.iterations <= 8), "{default}");
        assert_close(default.solution_norm2, algebraic.solution_norm2, 1e-5, method);
    }
}

/// Nearly all faces of its coarsest mesh are fixed, so that level has fewer entries than rows.
#[test]
fn a_gpu_coarsens_a_beam_that_is_one_cell_thick() {
    for ranks in [1, 2] {
        on_ranks(ranks, |comm| {
            let space = Space::hdiv(&BEAM(comm)?.refined(1)?, 1)?;
            let form = Form::new(&space).div_div(1.0).mass(1.0).source(|[x, y, z]: Point| [y, x * z, x]);
            let system = form.essential(Boundary::All, 0.0).assemble()?;
            let (_, cpu) = Solver::new().on(Device::cpu()).solve(&system)?;
            let (_, gpu) = Solver::new().on(Device::opencl(comm)?).solve(&system)?;
            assert!((gpu.solution_norm2 / cpu.solution_norm2 - 1.0).abs() < 1e-7, "{gpu}\n{cpu}");
            Ok(())
        });
    }
}
