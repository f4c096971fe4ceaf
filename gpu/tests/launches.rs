//! A kernel from another crate, and the checks of its launches.

use halogrid_comm::Result;
use halogrid_gpu::{Array, Gpu, Interface, NULL, Program, launch, per_item, with_constants};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Pairs;

// SAFETY: the kernel declares the lengths of both arrays.
#[allow(unsafe_code)]
unsafe impl Program for Pairs {
    fn source(&self) -> String {
        let file = "
#define SCALED(v) T v##_factor, IN(T) v LENGTH(WIDTH * count + 1)
KERNEL add_pairs(u32 count, SCALED(x), // The first value is left out.
                 OUT(T) y LENGTH(count)) {
    ITEM(i, count);
    y[i] = x ? x_factor * (x[WIDTH * i + 1] + x[WIDTH * i + 2]) : -1;
}";
        with_constants(file, &[("T", &"float"), ("WIDTH", &2)])
    }
}

#[test]
fn a_launch_runs_only_with_the_right_types_and_lengths() -> Result<()> {
    let gpu = Gpu::chosen(Interface::OpenCl, 0)?;
    let (x, y) = (Array::upload(&gpu, &[0.0_f32, 1.0, 2.0, 3.0, 4.0])?, Array::<f32>::zeros(&gpu, 2)?);
    let (doubles, short) = (Array::<f64>::zeros(&gpu, 5)?, Array::<[f32; 2]>::zeros(&gpu, 2)?);
    let elsewhere = Array::<f32>::zeros(&Gpu::chosen(Interface::OpenCl, 0)?, 5)?;
    let (count, threads) = (2_usize, per_item(2));
    for (refused, message) in [
        (launch!(gpu, Pairs, threads; add_pairs(count, x, y)), "takes 4 arguments, but got 3"),
        (launch!(gpu, Pairs, threads; add_pairs(count, 2.0_f64, x, y)), "one float as `x_factor`, but got one double"),
        (launch!(gpu, Pairs, threads; add_pairs(count, 2.0_f32, doubles, y)), "but got an array of 5 double"),
        (
            launch!(gpu, Pairs, threads; add_pairs(count, 2.0_f32, short, y)),
            "needs 5 values in `x`, but got an array of 4",
        ),
        (launch!(gpu, Pairs, threads; add_pairs(count, 2.0_f32, elsewhere, y)), "another device"),
        (launch!(gpu, Pairs, threads; add_triples(count)), "is not in its file"),
    ] {
        let error = refused.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert_eq!(y.download()?, [0.0; 2]);
    launch!(gpu, Pairs, threads; add_pairs(count, 2.0_f32, x, y))?;
    assert_eq!(y.download()?, [6.0, 14.0]);
    launch!(gpu, Pairs, threads; add_pairs(count, 2.0_f32, NULL, y))?;
    assert_eq!(y.download()?, [-1.0; 2]);
    Ok(())
}
