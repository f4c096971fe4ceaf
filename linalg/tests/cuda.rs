//! Sharing a GPU with a program that uses CUDA itself. Without an NVIDIA GPU these do nothing.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use cudarc::driver::{result as cu, sys};
use halogrid_comm::{Comm, Result};
use halogrid_gpu::{Gpu, Interface};
use halogrid_linalg::backend::{Buffer, Device, Memory, Recording, VectorOps};

const COUNT: usize = 1000;

/// Runs `test` with the device to itself, since one test's wait would disturb the other.
fn with_cuda(test: impl FnOnce(&Gpu) -> Result<()>) -> Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    match Gpu::chosen(Interface::Cuda, 0) {
        Ok(gpu) => test(&gpu),
        Err(error) => {
            println!("skipped: {error}");
            Ok(())
        }
    }
}

/// A stream that is busy for a while, so that what is put into it stays queued.
fn busy_stream() -> sys::CUstream {
    extern "C" fn pause(_: *mut c_void) {
        thread::sleep(Duration::from_millis(200));
    }
    let stream = cu::stream::create(cu::stream::StreamKind::NonBlocking).unwrap();
    // SAFETY: the stream is live, and the function ignores its argument.
    unsafe { sys::cuLaunchHostFunc(stream, Some(pause), std::ptr::null_mut()) }.result().unwrap();
    stream
}

fn check_queued_copies(on: &Device) -> Result<()> {
    let (bytes, old, new) = (8 * COUNT, vec![1.0; COUNT], vec![2.0; COUNT]);
    // SAFETY: a context is current, and both arrays have `COUNT` numbers and outlive the copies.
    unsafe {
        let (device, pinned) = (cu::malloc_sync(bytes).unwrap(), cu::malloc_host(bytes, 0).unwrap().cast::<f64>());
        pinned.write_bytes(0, COUNT);
        cu::memcpy_htod_sync(device, &old).unwrap();
        let replacement = on.upload(&new)?;

        sys::cuMemcpyDtoHAsync_v2(pinned.cast(), device, bytes, busy_stream()).result().unwrap();
        assert_eq!(Buffer::import(on, pinned, COUNT)?.download()?, old, "read before the copy had filled it");

        sys::cuMemcpyHtoDAsync_v2(device, pinned.cast(), bytes, busy_stream()).result().unwrap();
        replacement.export(pinned)?;
        assert_eq!(
            Buffer::import(&Device::cpu(), device as *const f64, COUNT)?.download()?,
            old,
            "overwritten before the copy had read it"
        );
        assert_eq!(std::slice::from_raw_parts(pinned, COUNT), new);
    }
    Ok(())
}

#[test]
fn pinned_memory_is_left_alone_until_the_callers_copies_are_done() -> Result<()> {
    with_cuda(|gpu| check_queued_copies(&Device::cpu()).and_then(|()| check_queued_copies(&gpu.clone().into())))
}

/// As `cudaDeviceSynchronize` on another thread does. During a capture the wait fails, and breaks the capture.
fn wait_on_another_thread(gpu: &Gpu) {
    let device = cu::device::get(gpu.card().number as i32).unwrap();
    // SAFETY: the device came from the driver, and its context is released once.
    let wait = move || unsafe {
        cu::ctx::set_current(cu::primary_ctx::retain(device).unwrap()).unwrap();
        cu::ctx::synchronize().ok();
        cu::primary_ctx::release(device).unwrap();
    };
    thread::spawn(wait).join().unwrap();
}

#[test]
fn a_capture_that_is_broken_at_any_step_leaves_plain_launches_and_later_graphs_working() -> Result<()> {
    with_cuda(|gpu| {
        let ones = gpu.upload(&vec![1.0_f64; COUNT])?;
        // The last of these steps never comes.
        for broken_at in 0..5 {
            let (mut x, mut y) = (gpu.zeros::<f64>(COUNT)?, gpu.zeros::<f64>(COUNT)?);
            let mut work = |broken_at: Option<usize>| {
                let reach = |step| {
                    if broken_at == Some(step) {
                        wait_on_another_thread(gpu);
                    }
                };
                let add = |step, sum: &mut _| {
                    reach(step);
                    gpu.axpby::<f64, f64>(1.0, &ones, 1.0, sum)
                };
                add(0, &mut x)?;
                gpu.concurrently(|| add(1, &mut x), || add(2, &mut y))?;
                reach(3);
                Ok(())
            };
            let recording = Recording::new(&gpu.clone().into(), &Comm::alone(), || work(Some(broken_at)))?;
            assert_eq!(recording.is_some(), broken_at == 4, "step {broken_at}");
            match &recording {
                Some(recording) => recording.replay()?,
                None => work(None)?,
            }
            let (x, y) = (x.download()?, y.download()?);
            assert!(x == [2.0; COUNT] && y == [1.0; COUNT], "step {broken_at}: {} and {}", x[0], y[0]);
        }
        Ok(())
    })
}

#[test]
fn ranks_that_share_a_queue_copy_and_wait_at_the_same_time() -> Result<()> {
    let check = |gpu: Gpu, rank: usize| {
        // Together they are several times a rank's pinned memory, and the last is too long for it.
        let counts = [1, 1000, 300_001, 200_000, 1 << 19, 7, 400_000, 600_000];
        let lists = counts.map(|count| Vec::from_iter((0..count).map(|i| (count + rank * i) as f64)));
        let buffers = lists.iter().map(|list| gpu.upload(list)).collect::<Result<Vec<_>>>()?;
        for (buffer, list) in buffers.iter().zip(&lists) {
            assert!(buffer.download()? == *list, "{} values of rank {rank}", list.len());
            assert_eq!(gpu.largest(buffer)?, list[list.len() - 1]);
        }
        Ok(())
    };
    with_cuda(|gpu| {
        thread::scope(|scope| {
            let ranks = [1, 2, 3].map(|rank| scope.spawn(move || check(gpu.share()?, rank)));
            ranks.into_iter().try_for_each(|rank| rank.join().unwrap())
        })
    })
}
