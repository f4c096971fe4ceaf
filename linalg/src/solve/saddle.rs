//! The block preconditioner of a saddle-point system.

use halogrid_comm::Result;

use crate::Matrix;
use crate::backend::Order;
use crate::backend::prelude::*;

/// For `[K B; C −E]`, where `K` is the rows with a positive diagonal `D`, the matrix
/// `diag(K, E + C D⁻¹ B)`. It is positive definite if the system is symmetric and `K` is definite.
///
/// The second block is as good as the Schur complement if `K` is a mass matrix, as in Darcy flow.
/// Benzi, Golub and Liesen, Acta Numerica 14 (2005), §10.1.1.
pub(super) fn block_diagonal(a: &Matrix) -> Result<Matrix> {
    let (device, layout) = (a.device(), a.row_layout());
    let (diagonal, first) = (device.summarize(a.local())?.diagonal, layout.owned().start);
    let on_host = |m: &Matrix| -> Result<_> { Ok((m.local().download()?, m.with_ghosts(&diagonal)?.download()?)) };

    // [I 0; C D⁻¹ −I] times the system has both blocks on its diagonal.
    let ((rows, d), halo) = (on_host(a)?, a.halo());
    let eliminator = Matrix::from_fn(layout, layout, |row, entries| {
        entries.push((first + row as u64, if d[row] > 0.0 { 1.0 } else { -1.0 }));
        let coupled = rows.row(row).filter(|&(slot, value)| d[row] <= 0.0 && d[slot] > 0.0 && value != 0.0);
        entries.extend(coupled.map(|(slot, value)| (halo.id(slot as u32), value / d[slot])));
    })?;
    let product = eliminator.upload(device)?.multiply(a, 1, Order::Sorted)?;

    let ((rows, d), halo) = (on_host(&product)?, product.halo());
    let blocks = Matrix::from_fn(layout, layout, |row, entries| {
        match rows.row(row).find(|&(slot, value)| slot == row && value != 0.0) {
            None => entries.push((first + row as u64, 1.0)),
            Some((_, own)) => {
                let kept = rows.row(row).filter(|&(slot, value)| (d[slot] > 0.0) == (d[row] > 0.0) && value != 0.0);
                entries.extend(kept.map(|(slot, value)| (halo.id(slot as u32), own.signum() * value)));
            }
        }
    })?;
    blocks.upload(device)
}
