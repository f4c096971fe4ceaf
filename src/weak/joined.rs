//! Sums and arrays of matrices, which are formed on the host.

use halogrid_discretization::{Assembler, Block};
use halogrid_linalg::Matrix;

use crate::Result;

/// The blocks as one matrix on the host, in the order of a vector of all fields. Each of `pins` is a row of this rank,
/// with what is added to its diagonal.
pub(super) fn joined(assembler: &Assembler, blocks: &[Block], pins: &[(usize, f64)]) -> Result<Matrix> {
    let (whole, fields) = (assembler.layout(), assembler.structure());
    let layouts = Vec::from_iter((0..fields.len()).map(|field| assembler.layout_of(field)));
    let id_in_whole = |field: usize, id: u64| {
        let rank = layouts[field].owner(id);
        let before: u64 =
            layouts[..field].iter().map(|layout| layout.range_of(rank)).map(|own| own.end - own.start).sum();
        whole.range_of(rank).start + before + id - layouts[field].range_of(rank).start
    };
    let on_host = |block: &Block| Ok((&fields[block.row].range, block.column, block.matrix.download()?));
    let blocks = blocks.iter().map(on_host).collect::<Result<Vec<_>>>()?;
    Matrix::from_fn(whole, whole, |row, entries| {
        for (rows, column, matrix) in blocks.iter().filter(|(rows, ..)| rows.contains(&row)) {
            entries.extend(matrix.row(row - rows.start).map(|(id, value)| (id_in_whole(*column, id), value)));
        }
        entries.extend(pins.iter().filter(|pin| pin.0 == row).map(|pin| (whole.owned().start + row as u64, pin.1)));
    })
}

/// The sum of square matrices times their factors, on their device. Its diagonal is raised by the share `shift`, and an
/// empty row becomes one of the identity.
pub(super) fn regular_sum(terms: &[(f64, &Matrix)], shift: f64) -> Result<Matrix> {
    let (layout, device) = (terms[0].1.row_layout(), terms[0].1.device());
    let terms = terms.iter().map(|(factor, matrix)| Ok((*factor, matrix.download()?))).collect::<Result<Vec<_>>>()?;
    let sum = Matrix::from_fn(layout, layout, |row, entries| {
        let id = layout.owned().start + row as u64;
        for (factor, matrix) in &terms {
            entries.extend(matrix.row(row).map(|(column, value)| (column, factor * value)));
        }
        let diagonal: f64 = entries.iter().filter(|entry| entry.0 == id).map(|entry| entry.1).sum();
        entries.push((id, if diagonal == 0.0 { 1.0 } else { shift * diagonal }));
    })?;
    sum.upload(device)
}
