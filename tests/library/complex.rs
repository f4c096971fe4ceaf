//! Complex matrices: their files, and their solves.

use halogrid::{Arrays, Comm, Complex64, Device, MarketFile, Preconditioner, Report, Result, Solver, SparseMatrix};

use crate::{on_ranks, refusal};

const I: Complex64 = Complex64::I;
const ONE: Complex64 = Complex64::ONE;

type Entries = Vec<(usize, usize, Complex64)>;

/// A square grid with this `link` from each point to its next ones, `back` the other way, and a `shift` of the diagonal.
fn grid(side: usize, [link, back]: [Complex64; 2], shift: impl Fn(usize) -> Complex64) -> Entries {
    let mut entries = Vec::from_iter((0..side * side).map(|i| (i, i, shift(i))));
    for (i, j) in (0..side * side).flat_map(|i| [(i, i + 1), (i, i + side)]) {
        if j < side * side && (j == i + side || j % side > 0) {
            entries.extend([(i, j, -link), (j, i, -back), (i, i, ONE * link.norm()), (j, j, ONE * back.norm())]);
        }
    }
    entries
}

/// Each rank gives a slab of the rows, or rank 0 all of them.
fn matrix(comm: &Comm, entries: &Entries, is_whole: bool) -> Result<(SparseMatrix<Complex64>, std::ops::Range<usize>)> {
    let size = entries.iter().map(|entry| entry.0 + 1).max().unwrap();
    let start = |rank: usize| if is_whole { size * rank.min(1) } else { size * rank / comm.size() };
    let own = start(comm.rank())..start(comm.rank() + 1);
    let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) =
        entries.iter().copied().filter(|entry| own.contains(&entry.0)).collect();
    Ok((SparseMatrix::new(comm, Arrays::coo(own.len(), &rows, &columns, &values))?, own))
}

/// A vector with a mean of zero, and its product with the matrix.
fn known(entries: &Entries) -> [Vec<Complex64>; 2] {
    let size = entries.iter().map(|entry| entry.0 + 1).max().unwrap();
    let mut x = Vec::from_iter((0..size).map(|i| Complex64::cis(i as f64) + (5.0 * i as f64 / size as f64).cos() * I));
    let mean = x.iter().sum::<Complex64>() / size as f64;
    x.iter_mut().for_each(|x| *x -= mean);
    let mut b = vec![Complex64::ZERO; size];
    entries.iter().for_each(|&(i, j, value)| b[i] += value * x[j]);
    [x, b]
}

#[track_caller]
fn assert_close(x: &[Complex64], expected: &[Complex64]) {
    let error = x.iter().zip(expected).map(|(x, y)| (x - y).norm()).fold(0.0, f64::max);
    assert!(x.len() == expected.len() && error < 1e-5, "{error:e}");
}

fn recover(comm: &Comm, solver: &Solver, entries: &Entries, is_whole: bool) -> Result<Report> {
    let ((a, own), [exact, b]) = (matrix(comm, entries, is_whole)?, known(entries));
    assert_close(&a.times(&exact[own.clone()])?, &b[own.clone()]);
    let (x, report) = solver.solve(&(&a, &b[own.clone()]))?;
    assert_close(&x, &exact[own]);
    assert_eq!(report.unknowns, exact.len() as u64);
    Ok(report)
}

#[test]
fn each_kind_of_complex_matrix_is_solved_on_any_ranks() {
    let turn = Complex64::cis(0.3);
    let kinds = [
        ("Hermitian", grid(12, [turn, turn.conj()], |_| 0.1 * ONE)),
        ("Helmholtz", grid(12, [ONE; 2], |_| -0.4 - 0.01 * I)),
        ("general", grid(12, [2.0 * turn, I], |i| Complex64::cis(i as f64))),
        ("imaginary", grid(12, [ONE; 2], |_| 0.1 * ONE).into_iter().map(|(i, j, value)| (i, j, I * value)).collect()),
        ("floating", grid(12, [ONE; 2], |_| 0.0 * ONE).into_iter().map(|(i, j, value)| (i, j, turn * value)).collect()),
    ];
    for (kind, entries) in kinds {
        for (ranks, is_whole) in [(1, true), (3, true), (3, false)] {
            let report = on_ranks(ranks, |comm| recover(comm, &Solver::new().on(Device::cpu()), &entries, is_whole));
            assert_eq!(report.notes[0].contains("complex and Hermitian"), kind == "Hermitian", "{kind}: {report}");
            assert_eq!(report.notes.concat().contains("one piece floats"), kind == "floating", "{kind}: {report}");
        }
    }
}

#[test]
fn multigrid_takes_eddy_currents_at_any_frequency_on_any_device() {
    on_ranks(2, |comm| {
        for (device, frequencies) in [(Device::cpu(), &[1e-4, -1e-2, 1.0, 1e4][..]), (Device::opencl(comm)?, &[1e-2])] {
            let solver = Solver::new().preconditioner(Preconditioner::Amg).on(device);
            for frequency in frequencies {
                let entries = grid(40, [ONE; 2], |i| f64::from(i < 40) + frequency * f64::from(i % 40 < 20) * I);
                let report = recover(comm, &solver, &entries, false)?;
                assert!(report.iterations <= 50, "{frequency}: {report}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_set_up_takes_new_complex_values() {
    let [old, new] = [0.5 * ONE, 0.1 + 0.3 * I].map(|shift| grid(12, [ONE; 2], |_| shift));
    on_ranks(2, |comm| {
        let ((mut a, own), [exact, b]) = (matrix(comm, &old, true)?, known(&new));
        let mut setup = Solver::new().on(Device::cpu()).set_up(&a)?;
        a.set_values(&Vec::from_iter(new.iter().filter(|entry| own.contains(&entry.0)).map(|entry| entry.2)))?;
        setup.update(&a)?;
        assert_close(&setup.solve(&b[own.clone()])?.0, &exact[own]);
        Ok(())
    });
}

#[test]
fn messages_count_complex_rows() {
    let mut entries = grid(4, [ONE; 2], |_| I);
    entries[5].2.im = f64::NAN;
    assert!(refusal(1, |comm| matrix(comm, &entries, true)).contains("entry 5, in row 5 and column 5"));
    entries.retain(|entry| entry.0 != 5);
    let message = refusal(2, |comm| Solver::new().on(Device::cpu()).set_up(&matrix(comm, &entries, true)?.0));
    assert!(message.contains("row 6 of the matrix is empty, so"), "{message}");
}

/// The 2 × 2 matrix in a file, column by column.
fn read_text(text: &str) -> Result<Vec<Complex64>> {
    let (comm, file) = (Comm::alone(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, format!("%%MatrixMarket matrix {text}")).unwrap();
    let a = SparseMatrix::new(&comm, MarketFile::open(&comm, &file)?.matrix::<Complex64>()?.arrays())?;
    Ok([a.times(&[ONE, 0.0 * ONE])?, a.times(&[0.0 * ONE, ONE])?].concat())
}

#[test]
fn every_symmetry_of_a_complex_file_gives_its_matrix() {
    let z = 2.0 + 3.0 * I;
    let cases = [
        ("coordinate complex general\n2 2 4\n1 1 0 1\n2 1 2 3\n1 2 1 0\n2 2 1D0 0", [I, z, ONE, ONE]),
        ("array complex general\n2 2\n0 1\n2 3\n1 0\n1 0", [I, z, ONE, ONE]),
        ("coordinate complex symmetric\n2 2 3\n1 1 0 1\n2 1 2 3\n2 2 1 0", [I, z, z, ONE]),
        ("array complex symmetric\n2 2\n0 1\n2 3\n1 0", [I, z, z, ONE]),
        ("coordinate complex hermitian\n2 2 3\n1 1 1 0\n2 1 2 3\n2 2 1 0", [ONE, z, z.conj(), ONE]),
        ("coordinate complex hermitian\n2 2 3\n1 1 1 0\n1 2 2 -3\n2 2 1 0", [ONE, z, z.conj(), ONE]),
        ("array complex hermitian\n2 2\n1 0\n2 3\n1 0", [ONE, z, z.conj(), ONE]),
        ("coordinate complex skew-symmetric\n2 2 1\n2 1 2 3", [0.0 * z, z, -z, 0.0 * z]),
        ("array complex skew-symmetric\n2 2\n2 3", [0.0 * z, z, -z, 0.0 * z]),
        (
            "coordinate complex general\n%%AMGX diagonal rhs\n2 2 1\n2 1 2 3\n0 1\n1 0\n2\n1 1\n1 1",
            [I, z, 0.0 * z, ONE],
        ),
        ("coordinate real hermitian\n2 2 2\n1 1 1\n2 1 2", [ONE, 2.0 * ONE, 2.0 * ONE, 0.0 * z]),
    ];
    for (text, expected) in cases {
        assert_eq!(read_text(text), Ok(expected.to_vec()), "{text}");
    }
    let faults = [
        ("coordinate complex general\n1 1 1\n1 1 1", "line 3: an entry is a row, a column, a real part and"),
        ("coordinate complex general\n1 1 1\n1 1 1 nan", "line 3: the value at row 1, column 1"),
        ("coordinate complex hermitian\n1 1 1\n1 1 1 1", "line 3: a Hermitian matrix has a real diagonal"),
        ("array complex hermitian\n1 1\n1 1", "a Hermitian matrix has a real diagonal"),
        ("array complex general\n1 1\n1", "no imaginary part"),
    ];
    for (text, cause) in faults {
        let message = read_text(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn complex_vectors_read_back_to_the_same_bits() {
    let (folder, entries) = (tempfile::tempdir().unwrap(), grid(5, [ONE; 2], |_| I));
    let (vectors, path) = (known(&entries), |name| folder.path().join(name));
    // The second round replaces the files of the first.
    for is_whole in [true, false] {
        on_ranks(3, |comm| {
            let (a, own) = matrix(comm, &entries, is_whole)?;
            let parts = vectors.each_ref().map(|vector| &vector[own.clone()]);
            ["x.mtx", "x.h5"].into_iter().try_for_each(|name| a.write_vectors(path(name), &parts))?;
            a.read_vectors(path("x.mtx")).map(|read| assert_eq!(read, parts))
        });
    }
    let file = hdf5::File::open(path("x.h5")).unwrap();
    let [real, imaginary] = ["x_real", "x_imag"].map(|name| file.dataset(name).unwrap().read_raw::<f64>().unwrap());
    assert!((0..50).all(|k| real[k] + imaginary[k] * I == vectors[k % 2][k / 2]));
}
