//! Static condensation and hybridization solve the equations of the assembled system.

use halogrid_comm::{Comm, Result};
use halogrid_discretization::{Field, Form, Solvable, Space, System};
use halogrid_mesh::{Boundary, Shape};

use crate::cases::{Wave, distance, for_each_case, solve_rows, unit_box};
use crate::flows::{K, hybrid_solution};

/// max |b − Ax| / max |b|, where x is what `u` adds to the essential values.
fn residual(system: &System, u: &Field) -> Result<f64> {
    let (comm, zeros) = (u.space().mesh().comm(), vec![0.0; system.rhs().len()]);
    let lift = system.field(zeros.clone())?;
    let is_free = |row| system.matrix().row(row).map(|entry| entry.1).ne([1.0]);
    let x = (0..zeros.len()).map(|row| if is_free(row) { u.values()[row] - lift.values()[row] } else { 0.0 });
    let x = Vec::from_iter(x);
    assert!(distance(comm, system.field(x.clone())?.values(), u.values())? < 1e-9);
    Ok(distance(comm, &system.matrix().times(&x)?, system.rhs())? / distance(comm, &zeros, system.rhs())?)
}

#[test]
fn the_recovered_field_solves_the_assembled_system() -> Result<()> {
    for_each_case(|case| {
        let (mesh, order, u) = (&case.mesh, case.order, Wave::new(&case.mesh, None));
        if case.is_solid() && order + usize::from(mesh.has_hanging_nodes()) > 3 {
            return Ok(());
        }
        let h1 = Form::new(&Space::h1(mesh, order + 1)?).grad_grad(K).source(|x| u.h1_source(x));
        let hcurl = Form::new(&Space::hcurl(mesh, order)?).curl_curl(1.0).mass(K).source(|x| u.hcurl_source(x));
        let hdiv = Form::new(&Space::hdiv(mesh, order)?).div_div(1.0).mass(K).source(|x| u.hdiv_source(x));
        let (all, vector) = (|| Boundary::All, |x| u.vector(x));
        let forms = match (order + mesh.comm().size() / 3) % 2 {
            0 => [h1.essential(all(), |x| u.scalar(x)), hcurl.essential(all(), vector), hdiv.essential(all(), vector)],
            _ => [h1.robin(all(), 2.0, 1.0), hcurl.robin(all(), 2.0, 0.0), hdiv.robin(all(), 2.0, |x| u.divergence(x))],
        };
        for (family, form) in forms.iter().enumerate() {
            let (system, condensed) = (form.assemble()?, form.condense()?);
            let (field, _) =
                condensed.solution(solve_rows(condensed.skeleton().matrix(), condensed.skeleton().rhs())?, None)?;
            assert!(residual(&system, &field)? < 1e-9, "{case}, condensed in family {family}");
            if family >= mesh.dimension() - 1 {
                assert!(residual(&system, &hybrid_solution(form)?.0)? < 1e-7, "{case}, hybridized in family {family}");
            }
        }
        Ok(())
    })
}

#[test]
fn only_the_unknowns_on_faces_are_left_and_singular_cells_are_refused() -> Result<()> {
    let cube = unit_box(&Comm::alone(), Shape::Hexahedron, [2, 2, 2])?;
    let mass = |space: Result<Space>| space.map(|space| Form::new(&space).mass(1.0));
    assert_eq!(mass(Space::h1(&cube, 3))?.condense()?.size(), 7 * 7 * 7 - 8 * 8);
    assert_eq!(mass(Space::hcurl(&cube, 2))?.condense()?.size(), 54 * 2 + 36 * 4);
    assert_eq!(mass(Space::hdiv(&cube, 3))?.hybridize()?.size(), 36 * 9);

    let massless = Form::new(&Space::hdiv(&cube, 2)?).div_div(1.0);
    for (error, cause) in [
        (massless.condense().err(), "larger `mass`"),
        (massless.hybridize().err(), "larger `mass`"),
        (mass(Space::l2(&cube, 2))?.condense().err(), "inside the cells"),
        (mass(Space::hcurl(&cube, 2))?.hybridize().err(), "cannot be hybridized"),
    ] {
        assert!(error.unwrap().to_string().contains(cause), "{cause}");
    }
    Ok(())
}
