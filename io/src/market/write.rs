//! Writing systems and vectors, with the fewest digits that read back to the same bits.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use halogrid_comm::{Comm, Layout, Result, Scalar};
use rayon::prelude::*;

use crate::{FileKind, are_own_numbers, first_lines, replace_file};

const SYSTEM_BANNER: &str = "%%MatrixMarket matrix coordinate real general\n";
const VECTORS_BANNER: &str = "%%MatrixMarket matrix array real general\n";
const COMPLEX_VECTORS_BANNER: &str = "%%MatrixMarket matrix array complex general\n";

const SYSTEM_FILE: FileKind = FileKind { name: "matrix", is_own: &is_own_system };
/// What [`write_vectors`] writes.
pub(crate) const VECTORS_FILE: FileKind = FileKind { name: "solution", is_own: &is_own_vectors };

/// A rank's rows of a square matrix. Rows and columns have the user's numbers, from 1.
pub struct Rows<'a, F> {
    /// Who owns which rows.
    pub layout: &'a Layout,
    /// The number of each owned row.
    pub numbers: &'a [u64],
    /// Gives the (column, value) of an owned row.
    pub entries: F,
}

/// Writes a matrix in the user's order, and in AMGX's form if it has blocks or vectors.
/// Each rank gives the values of its rows. Collective.
pub fn write_system<I: Iterator<Item = (u64, f64)>>(
    path: &Path,
    Rows { layout, numbers, entries }: Rows<impl Fn(usize) -> I + Sync>,
    block_size: usize,
    [rhs, guess]: [Option<&[f64]>; 2],
) -> Result<()> {
    let comm = layout.comm();
    comm.together(|| {
        let (size, nodes) = (layout.global_len(), layout.owned_len() / block_size);
        let blocks = |node| Blocks::of(&entries, node * block_size, block_size);
        let count: usize = (0..nodes).into_par_iter().map(|node| blocks(node).values.len()).sum();
        let count = comm.all_reduce(count, |a, b| a + b)?;

        let mut header = String::from(SYSTEM_BANNER);
        let flags = [rhs.map(|_| " rhs"), guess.map(|_| " solution")].map(Option::unwrap_or_default).concat();
        if block_size > 1 || !flags.is_empty() {
            header += &format!("%%AMGX {block_size} {block_size}{flags}\n");
        }
        let in_order = |vector| in_users_order(comm, numbers, vector);
        let vectors = [rhs, guess].into_iter().flatten().map(in_order).collect::<Result<Vec<_>>>()?;

        let own_text = texts(nodes, |node, text| blocks(node).write(numbers[node * block_size], block_size, text));
        if !comm.is_root() {
            // The ranks take turns, so that rank 0 never holds more than one's text.
            comm.receive::<()>(0)?;
            return own_text.chain([String::new()]).try_for_each(|text| comm.send_slice(0, text.as_bytes()));
        }
        write_text(path, &SYSTEM_FILE, |file| {
            writeln!(file, "{header}{size} {size} {count}")?;
            own_text.into_iter().try_for_each(|text| file.write_all(text.as_bytes()))?;
            for rank in 1..comm.size() {
                comm.send(rank, &()).map_err(io::Error::other)?;
                while let text @ [_, ..] = &comm.receive_vec(rank).map_err(io::Error::other)?[..] {
                    file.write_all(text)?;
                }
            }
            vectors.iter().try_for_each(|vector| writeln!(file, "{size}").and_then(|()| write_values(file, vector)))
        })
    })
}

/// Writes vectors of one length as the columns of an array.
pub(crate) fn write_vectors<T: Scalar>(path: &Path, vectors: &[Vec<T>]) -> Result<()> {
    write_text(path, &VECTORS_FILE, |file| {
        let (rows, columns) = (vectors.first().map_or(0, Vec::len), vectors.len());
        let banner = if T::IS_COMPLEX { COMPLEX_VECTORS_BANNER } else { VECTORS_BANNER };
        writeln!(file, "{banner}{rows} {columns}")?;
        vectors.iter().try_for_each(|vector| write_values(file, vector))
    })
}

/// The whole blocks in a node's rows: their first columns, and their values row by row.
struct Blocks {
    columns: Vec<u64>,
    values: Vec<f64>,
}

impl Blocks {
    fn of<I: Iterator<Item = (u64, f64)>>(row: impl Fn(usize) -> I, first_row: usize, size: usize) -> Self {
        let entries = || (0..size).flat_map(|i| row(first_row + i).map(move |(column, value)| (i, column, value)));
        let place = |column: u64| (column - 1) as usize % size;
        let first_column = |column: u64| column - place(column) as u64;
        let mut columns = Vec::from_iter(entries().map(|entry| first_column(entry.1)));
        columns.sort_unstable();
        columns.dedup();
        let mut values = vec![0.0; columns.len() * size * size];
        for (i, column, value) in entries() {
            let block = columns.partition_point(|&first| first < first_column(column));
            values[(block * size + i) * size + place(column)] = value;
        }
        Self { columns, values }
    }

    fn write(&self, first_row: u64, size: usize, text: &mut String) {
        let size = size as u64;
        let places =
            self.columns.iter().flat_map(|j| (0..size * size).map(move |k| (first_row + k / size, j + k % size)));
        places.zip(&self.values).for_each(|((i, j), value)| _ = writeln!(text, "{i} {j} {value:?}"));
    }
}

/// On rank 0 the whole vector, and on the others nothing.
fn in_users_order(comm: &Comm, numbers: &[u64], values: &[f64]) -> Result<Vec<f64>> {
    let parts = comm.exchange(vec![(0, (numbers.to_vec(), values.to_vec()))])?;
    let mut whole = vec![0.0; parts.iter().map(|(_, (numbers, _))| numbers.len()).sum()];
    for (_, (numbers, values)) in parts {
        numbers.iter().zip(values).for_each(|(&number, value)| whole[number as usize - 1] = value);
    }
    Ok(whole)
}

/// The text of `count` items, a batch at a time, each made on all threads. None is empty.
fn texts(count: usize, write: impl Fn(usize, &mut String) + Sync) -> impl Iterator<Item = String> {
    const BATCH: usize = 1 << 16;
    let batch = move |start| {
        let append = |mut text, item| {
            write(item, &mut text);
            text
        };
        (start..count.min(start + BATCH)).into_par_iter().fold(String::new, append).collect::<Vec<_>>()
    };
    (0..count).step_by(BATCH).flat_map(batch).filter(|text| !text.is_empty())
}

fn write_values<T: Scalar>(file: &mut dyn Write, values: &[T]) -> io::Result<()> {
    let line = |item: usize, text: &mut String| {
        let [real, imaginary] = values[item].parts();
        _ = if T::IS_COMPLEX { writeln!(text, "{real:?} {imaginary:?}") } else { writeln!(text, "{real:?}") };
    };
    texts(values.len(), line).try_for_each(|text| file.write_all(text.as_bytes()))
}

fn is_own_system(path: &Path) -> bool {
    let start = start_of(path);
    let Some(body) = start.strip_prefix(SYSTEM_BANNER) else { return false };
    let entries = body.lines().skip_while(|line| line.starts_with("%%AMGX ")).skip(1);
    let values = entries.map_while(|entry| entry.splitn(3, ' ').nth(2));
    !body.replacen("%%AMGX ", "", 1).contains('%') && are_own_numbers(path, &Vec::from_iter(values))
}

fn is_own_vectors(path: &Path) -> bool {
    let start = start_of(path);
    let numbers = match (start.strip_prefix(VECTORS_BANNER), start.strip_prefix(COMPLEX_VECTORS_BANNER)) {
        (Some(body), _) => Vec::from_iter(body.lines().skip(1)),
        (_, Some(body)) => Vec::from_iter(body.lines().skip(1).flat_map(|line| line.split(' '))),
        _ => return false,
    };
    are_own_numbers(path, &numbers)
}

fn start_of(path: &Path) -> String {
    let file = File::open(path);
    if is_compressed(path) { first_lines(file.map(GzDecoder::new)) } else { first_lines(file) }
}

fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

fn write_text(path: &Path, kind: &FileKind, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    replace_file(path, kind, |file| {
        if !is_compressed(path) {
            return write(file);
        }
        let mut compressed = GzEncoder::new(file, Compression::fast());
        write(&mut compressed).and_then(|()| compressed.try_finish())
    })
}
