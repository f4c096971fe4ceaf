//! All kernels compile for CUDA, which takes NVRTC but no GPU.

use halogrid::Result;
use halogrid::machine::{compile_for_cuda, kernel_sources};

#[test]
fn every_kernel_compiles_for_an_h100() -> Result<()> {
    compile_for_cuda(&kernel_sources(), 90)
}

#[test]
#[ignore = "needs an NVRTC below 13 for sm_70"]
fn every_kernel_compiles_for_the_oldest_card_and_for_a_new_one() -> Result<()> {
    compile_for_cuda(&kernel_sources(), 70).and(compile_for_cuda(&kernel_sources(), 120))
}
