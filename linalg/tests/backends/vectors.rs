//! Operations on vectors, and the precise residual.

use super::*;

fn vector_operations<T: Real>(on: &Device, count: usize) -> Result<Vec<f64>> {
    let [q, weights] = [on.upload(&random_vector(1, count))?, on.upload(&random_vector(2, count))?];
    let (mut r, mut p, mut z) = (on.zeros::<f64>(count)?, on.noise::<T>(5, &weights)?, on.zeros::<T>(count)?);
    on.axpby(2.0, &p, 0.0, &mut r)?;
    let squared = on.update_residual(0.5, &q, &mut r, 0.3, Some(&weights), &mut z)?;
    on.update_direction(0.7, &mut r, &z, -0.2, &mut p)?;
    on.axpby(-1.5, &z, 0.5, &mut p)?;
    let indices = Vec::from_iter((0..count as u32 / 3).step_by(5).rev());
    let (gathered, indices) = (on.upload(&z.gather(&indices, 3)?)?, on.upload(&indices)?);
    on.scatter(&gathered, None, Some(&indices), 3, 1.0, &mut p)?;
    on.scatter(&p, Some(&indices), None, 2, 0.0, &mut r)?;
    on.scale(0.5, &mut r)?;
    let sums = [squared, on.dot(None, &r, &p)?, on.dot(Some(&weights), &p, &z)?, on.largest(&r)?];
    Ok(p.download()?.into_iter().map(T::into).chain(r.download()?).chain(sums).collect())
}

#[test]
fn vector_operations_agree() -> Result<()> {
    for count in [0, 1, 1_100_003] {
        assert_same!(1e-4, vector_operations::<f32>(count));
        assert_same!(1e-11, vector_operations::<f64>(count));
    }
    Ok(())
}

fn batched_operations(on: &Device, count: usize) -> Result<Vec<f64>> {
    let vectors = (0..11).map(|seed| on.upload(&random_vector(seed, count))).collect::<Result<Vec<_>>>()?;
    let mut w = on.upload(&random_vector(20, count))?;
    on.weigh(2.0, &vectors[0], &vectors[1], -0.5, &mut w)?;
    let squared = on.combine(&Vec::from_iter(random_vector(21, 11).into_iter().zip(&vectors)), &mut w)?;
    Ok([on.dots(&vectors, &w)?, vec![squared, on.absolute_sum(&w)?], on.repeated(&w, 3)?.download()?].concat())
}

#[test]
fn batched_vector_operations_agree() -> Result<()> {
    for count in [0, 1, 70_001] {
        assert_same!(1e-10, batched_operations(count));
    }
    Ok(())
}

/// Rows that cancel but for terms far below the round-off of their others.
fn precise_operations(on: &Device) -> Result<Vec<f64>> {
    let near_one = |i: u32| 1.0 + f64::from(i) * f64::EPSILON;
    let row = |i: u32| [(0, 3.0), (i + 2, near_one(i)), (1, -near_one(2 * i))];
    let a = Csr::from_rows((0..1000).map(row), 1002)?.upload(on)?;
    let x = on.upload(&Vec::from_iter([-1e-40, 1.0].into_iter().chain((0..1000).map(near_one))))?;
    let (mut r, mut again) = (on.zeros(1000)?, on.zeros(1000)?);
    on.precise_residual(&a, None, &x, &mut r)?;
    on.precise_residual(&a, Some(&r), &x, &mut again)?;
    let bounds = on.extremes(&again, 0.0)?;
    Ok(r.download()?.into_iter().chain([bounds.least, bounds.most, bounds.smallest]).map(|x| 1e40 * x).collect())
}

#[test]
fn a_precise_residual_keeps_what_a_plain_one_loses() -> Result<()> {
    let exact = |i: usize| 3.0 - 1e40 * (i as f64 * f64::EPSILON).powi(2);
    let expected = (0..1000).map(exact).chain([2.0 * exact(999), 6.0, 6.0]);
    assert!(
        precise_operations(&Device::cpu())?
            .iter()
            .zip(expected)
            .all(|(found, exact)| (found / exact - 1.0).abs() < 1e-6)
    );
    assert_same!(1e-6, precise_operations());
    Ok(())
}
