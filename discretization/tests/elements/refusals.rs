//! Bad input gets the same clear error on every rank.

use halogrid_comm::{Error, Result};
use halogrid_discretization::{Coefficient, Field, Form, Point, Space};
use halogrid_mesh::{Boundary, Mesh, Shape};

use crate::cases::{on_ranks, unit_box};
use crate::problems::WALL;

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    match result.err() {
        Some(Error::Input(message)) => assert!(message.contains(words), "{message}"),
        other => panic!("expected a refusal with `{words}`, but got {other:?}"),
    }
}

#[test]
fn bad_forms_are_refused() -> Result<()> {
    on_ranks(3, |comm| {
        let mesh = unit_box(comm, Shape::Tetrahedron, [3, 3, 3])?;
        let (h1, hdiv) = (Space::h1(&mesh, 1)?, Space::hdiv(&mesh, 1)?);
        let mass = |space| Form::new(space).mass(1.0);
        let in_a_corner = |[x, y, z]: Point| x + y + z - 0.3;
        let forms = [
            (Form::new(&h1).source(1.0), "no term for its matrix"),
            (Form::new(&hdiv).curl_curl(1.0), "does not fit a space in H(div); use `div_div`"),
            (Form::new(&h1).grad_grad(-1.0), "`grad_grad` is -1; it must be finite and not negative"),
            (Form::new(&h1).mass(in_a_corner), "`mass` is -0."),
            (Form::new(&h1).mass([1.0; 3]), "is a vector"),
            (mass(&h1).source(move |x| in_a_corner(x).sqrt()), "the source is NaN at ["),
            (mass(&hdiv).source(1.0), "the source is a scalar"),
            (mass(&h1).essential("xmin", |x: Point| 1.0 / x[0]), "the essential value is inf"),
            (mass(&h1).natural("left", 1.0), "no boundary `left`"),
            (mass(&h1).mass(Coefficient::by_material([("steel", 1.0)])), "no region `steel`"),
            (mass(&h1).mass(Coefficient::by_material::<i32, f64>([])), "material with tag 1"),
            (mass(&h1).kernel(|_, matrix| matrix[(0, 1)] += 1.0), "finite and symmetric"),
            (Form::new(&Space::l2(&mesh, 1)?).mass(1.0).essential(Boundary::All, 0.0), "no boundary values"),
        ];
        forms.into_iter().for_each(|(form, words)| assert_refused(form.assemble(), words));

        let wall = Space::hdiv(&Mesh::parse(comm, "the wall", WALL.as_bytes())?, 1)?;
        assert_refused(Form::new(&wall).mass(1.0).natural(3, 1.0).assemble(), "no outward normal");
        Ok(())
    })
}

#[test]
fn bad_spaces_and_fields_are_refused() -> Result<()> {
    on_ranks(3, |comm| {
        let mesh = unit_box(comm, Shape::Hexahedron, [2, 2, 2])?;
        assert_refused(Space::l2(&mesh, 0), "from 1 to 6");
        assert_refused(Space::hcurl(&mesh, usize::MAX), "from 1 to 6");
        let space = Space::hdiv(&mesh, 1)?;
        assert_refused(space.clone().with_quadrature_degree(41), "at most 40");
        assert_refused(space.gradient(), "has no gradient");
        let too_long = vec![0.0; space.layout().owned_len() + comm.rank()];
        assert_refused(Field::new(&space, too_long), "rank 1 gave");

        let field = space.interpolate(0.0)?;
        assert_refused(field.integral(), "needs a scalar field");
        assert_refused(field.at(&[[0.5, 0.5, 1.01]]), "lies outside the mesh");
        assert_refused(field.at(&[[f64::NAN; 3]]), "lies outside the mesh");
        assert_refused(field.at(&[[0.1 * comm.rank() as f64; 3]]), "different points");
        assert_refused(Space::hdiv(&mesh, 2)?.divergence()?.apply(&field), "starts from");
        Ok(())
    })
}
