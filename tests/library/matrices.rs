//! Users' arrays and Matrix Market files.

use std::path::Path;

use halogrid::{Arrays, Comm, MatrixFile, Result, SparseMatrix};

use crate::{on_ranks, refusal};

/// Random `(row, column, value)` in any order and with repeats. Sums of the values are exact.
fn random_entries(size: usize, seed: u64) -> Vec<(usize, usize, f64)> {
    let mut random = fastrand::Rng::with_seed(seed);
    let entry = |k| (k % size, (k + random.usize(..9) * random.usize(..3)) % size, f64::from(random.i8(..)) / 8.0);
    let mut entries = Vec::from_iter((0..6 * size).map(entry));
    random.shuffle(&mut entries);
    entries
}

/// The rows that each rank gives: all from rank 0, or shares of which rank 1's is empty.
fn share(comm: &Comm, size: usize, is_whole: bool) -> std::ops::Range<usize> {
    let start = |rank: usize| match rank {
        0 => 0,
        _ if is_whole || rank == comm.size() => size,
        _ => rank.max(2) * (size / 2 / comm.size()) * 2,
    };
    start(comm.rank())..start(comm.rank() + 1)
}

/// The matrix in a file, row by row.
fn dense(path: &Path) -> Result<Vec<f64>> {
    let file = MatrixFile::read(&Comm::alone(), path)?;
    let (matrix, size) = (SparseMatrix::new(&Comm::alone(), file.arrays())?, file.rows());
    let unit = |j| Vec::from_iter((0..size).map(|i| f64::from(i == j)));
    let columns = (0..size).map(|j| matrix.times(&unit(j))).collect::<Result<Vec<_>>>()?;
    Ok((0..size * size).map(|k| columns[k % size][k / size]).collect())
}

fn read_text(text: &str) -> Result<Vec<f64>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    dense(file.path())
}

#[test]
fn arrays_in_any_order_and_on_any_ranks_give_the_same_products() {
    for (size, ranks, is_whole) in [(90, 1, true), (90, 3, true), (90, 4, false), (4, 7, true)] {
        let (entries, x) = (random_entries(size, 1), Vec::from_iter((0..size).map(|i| i as f64)));
        let mut y = vec![0.0; size];
        entries.iter().for_each(|&(i, j, value)| y[i] += value * x[j]);
        on_ranks(ranks, |comm| {
            let own = share(comm, size, is_whole);
            let mut entries = Vec::from_iter(entries.iter().filter(|entry| own.contains(&entry.0)));
            for is_csr in [false, true] {
                if is_csr {
                    entries.sort_by_key(|entry| entry.0);
                }
                let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) = entries.iter().copied().copied().collect();
                let offsets =
                    Vec::from_iter((own.start..=own.end).map(|i| rows.partition_point(|&row| row < i) as i32));
                let arrays = match is_csr {
                    true => Arrays::csr(&offsets, &columns, &values),
                    false => Arrays::coo(own.len(), &rows, &columns, &values),
                };
                let mut matrix = SparseMatrix::new(comm, arrays)?;
                assert_eq!(matrix.times(&x[own.clone()])?, y[own.clone()]);
                matrix.set_values(&Vec::from_iter(entries.iter().map(|&&(_, j, value)| value * x[j])))?;
                assert_eq!(matrix.times(&vec![1.0; own.len()])?, y[own.clone()]);
            }
            Ok(())
        });
    }
}

#[test]
fn malformed_arrays_are_named_on_every_rank() {
    let cases = [
        (&[1_i64, 2, 3][..], &[2, 3][..], &[1.0; 2][..], "offsets begin with 1"),
        (&[0, 3, 2], &[2, 3], &[1.0; 2], "offsets fall from 3 to 2"),
        (&[0, 1], &[2, 3], &[1.0; 2], "offsets end with 1, but there are 2 values"),
        (&[0, 1, 2], &[2], &[1.0; 2], "1 columns for 2 values"),
        (&[0, 1, 2], &[2, 4], &[1.0; 2], "entry 1, in row 3, has the column 4"),
        (&[0, 1, 2], &[-1, 3], &[1.0; 2], "entry 0, in row 2, has the column -1"),
        (&[0, 1, 2], &[2, 3], &[1.0, f64::NAN], "row 3 and column 3 (from 0), is NaN"),
    ];
    let sound = Arrays::csr(&[0, 1, 2], &[0, 1], &[1.0; 2]);
    let with_second = |arrays| refusal(2, |comm| SparseMatrix::new(comm, [sound, arrays][comm.rank()]));
    for (offsets, columns, values, cause) in cases {
        let message = with_second(Arrays::csr(offsets, columns, values));
        assert!(message.starts_with("on rank 1") && message.contains(cause), "{message}");
    }
    assert!(with_second(Arrays::coo(1, &[0], &[2], &[1.0])).contains("row 0, outside the rows 2..3"));
    assert!(with_second(sound.block_size(2)).contains("same block size"));
    let refilled = |values: &[f64]| {
        let whole = |comm: &Comm| SparseMatrix::new(comm, [sound, Arrays::none()][comm.rank()]);
        refusal(2, |comm| whole(comm)?.set_values([values, &[]][comm.rank()]))
    };
    assert!(refilled(&[1.0]).contains("1 new values for 2 entries"));
    assert!(refilled(&[1.0, f64::INFINITY]).contains("value 1 (from 0) is inf"));
}

#[test]
fn every_form_of_file_gives_its_matrix() {
    let (general, symmetric, skew) = ([1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 2.0, 4.0], [0.0, -2.0, 2.0, 0.0]);
    let cases = [
        ("coordinate real general\n2 2 5\n2 2 4\n1 2 .2D1\n2 1 1\n1 1 +1.\n2 1 2", general),
        (
            "Coordinate INTEGER General\r\n% note\r\n\r\n2\t2 4\r\n1 1 1 % first\r\n1 2 2\r\n\r\n 2 1 3\r2e0 2.0 4\r\n%",
            general,
        ),
        ("array real general\n2 2\n1\n3\n2 4\n", general),
        ("coordinate real general\n%%NVAMG 2 2 diagonal\n2 2 0\n1 2 3 4\n", general),
        (
            "coordinate real general\n%%AMGX 1 1 sorted base0 diagonal rhs\n2 2 2\n0 1 2\n1 0 3\n1\n4\n2\n7\n7\n",
            general,
        ),
        ("coordinate real symmetric\n2 2 3\n1 1 1\n2 1 2\n2 2 4\n", symmetric),
        ("coordinate real symmetric\n2 2 3\n1 1 1\n1 2 2\n2 2 4\n", symmetric),
        ("array real symmetric\n2 2\n1\n2\n4\n", symmetric),
        ("coordinate real skew-symmetric\n2 2 1\n2 1 2\n", skew),
        ("array integer skew-symmetric\n2 2\n2\n", skew),
        ("coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n", [0.0, 1.0, 1.0, 1.0]),
    ];
    for (text, expected) in cases {
        assert_eq!(read_text(&format!("\u{feff}%%MatrixMarket matrix {text}")), Ok(expected.to_vec()), "{text}");
    }
}

#[test]
fn a_damaged_file_is_refused_with_its_place() {
    let cases = [
        ("complex general\n1 1 1\n1 1 1 0", "its values are complex, but real ones are needed"),
        ("real general\n2 3 0", "2 x 3"),
        ("real general\n\n1 1\n", "line 3: `1 1` should be the numbers of rows, columns and entries"),
        ("real general\n1 1 1\n1 1 1,5", "line 3: `1,5` is not a number"),
        ("real general\n1 1 1\n1 1 1 0", "line 3: an entry is a row, a column and a value"),
        ("real general\n1 1 1\n1 2 1", "line 3: row 1, column 2 is outside"),
        ("real general\n1 1 1\n1 1 1e999", "line 3: the value at row 1, column 1 is inf"),
        ("real general\n1 1 1\n1 1 1\n\n1 1 1", "line 5: the file goes on"),
        ("real general\n2000000000 2000000000 2\n1 1 1\n3 3 1", "row 2 is empty"),
        ("real general\n1 1 3999999999\n1 1 1", "3999999999 entries are announced, but 1 were found"),
        ("real symmetric\n2 2 2\n1 2 1\n2 1 1", "both (1, 2) and (2, 1)"),
        ("real skew-symmetric\n1 1 1\n1 1 1", "zero diagonal"),
        ("real general\n%%AMGX rhs\n2 2 2\n1 1 1\n2 2 1\n2\n5", "right-hand side should have 2 values, but 1"),
    ];
    for (text, cause) in cases {
        let message = read_text(&format!("%%MatrixMarket matrix coordinate {text}")).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(read_text("1 1 1\n1 1 1\n").unwrap_err().to_string().contains("not Matrix Market"));
}

#[test]
fn lines_are_counted_across_the_windows_of_a_long_file() {
    let entries = format!("1 1 0.5{}\r\n", " ".repeat(90)).repeat(100_000);
    let text = |last| format!("%%MatrixMarket matrix coordinate real general\n1 1 100001\n{entries}{last}");
    assert_eq!(read_text(&text("1 1 1")), Ok(vec![50_001.0]));
    assert!(read_text(&text("1 1 x")).unwrap_err().to_string().contains("line 100003:"));
}

#[test]
fn what_is_written_reads_back_to_the_same_bits() {
    let (size, folder) = (60, tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name);
    let mut entries = random_entries(size, 2);
    entries.iter_mut().for_each(|entry| entry.2 /= 3.0);
    let mut expected = vec![0.0; size * size];
    entries.iter().for_each(|&(i, j, value)| expected[i * size + j] += value);
    let b = Vec::from_iter((0..size).map(|i| (i as f64 - 30.0).exp()));
    for (name, block_size, is_whole) in [("a.mtx", 1, true), ("a.mtx.gz", 2, true), ("a.mtx", 2, false)] {
        on_ranks(3, |comm| {
            let own = share(comm, size, is_whole);
            let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) =
                entries.iter().copied().filter(|entry| own.contains(&entry.0)).collect();
            let matrix =
                SparseMatrix::new(comm, Arrays::coo(own.len(), &rows, &columns, &values).block_size(block_size))?;
            let vectors = [b[own.clone()].to_vec(), vec![1.0; own.len()]];
            matrix.write(path(name), Some(&vectors[0]))?;
            matrix.write_vectors(path("x.h5"), &vectors)?;
            matrix.write_vectors(path("x.mtx.gz"), &vectors)?;
            matrix.read_vectors(path("x.mtx.gz")).map(|read| assert_eq!(read, vectors))
        });
        assert_eq!(dense(&path(name)).unwrap(), expected);
        assert_eq!(MatrixFile::read(&Comm::alone(), path(name)).unwrap().rhs(), Some(&b[..]));
        let stored = hdf5::File::open(path("x.h5")).unwrap().dataset("x").unwrap().read_raw::<f64>().unwrap();
        assert_eq!(stored, Vec::from_iter(b.iter().flat_map(|&value| [value, 1.0])));
    }
    let compressed = std::fs::read(path("a.mtx.gz")).unwrap();
    std::fs::write(path("a.mtx.gz"), &compressed[..compressed.len() - 4]).unwrap();
    assert!(dense(&path("a.mtx.gz")).unwrap_err().to_string().contains("cut short"));
}
