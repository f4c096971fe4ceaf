//! Time by kernel, printed when the GPU is closed if `HALOGRID_PROFILE` is set.
//!
//! Each launch is then waited for, which adds a few microseconds to it. The bytes are the sizes of
//! its buffers, each counted once, so the bandwidth is only right for kernels that stream them.

use std::collections::HashMap;
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Profile(HashMap<(String, usize), (u32, Duration)>);

impl Profile {
    pub(crate) fn if_asked_for() -> Option<Self> {
        std::env::var_os("HALOGRID_PROFILE").map(|_| Self::default())
    }

    pub(crate) fn add(&mut self, kernel: String, bytes: usize, time: Duration) {
        let (launches, total) = self.0.entry((kernel, bytes)).or_default();
        *launches += 1;
        *total += time;
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        let mut rows = Vec::from_iter(self.0.drain());
        rows.sort_by_key(|&(_, (_, total))| std::cmp::Reverse(total));
        eprintln!("{:>9} {:>8} {:>9} {:>9} {:>6}  kernel", "total ms", "launches", "µs each", "MB", "GB/s");
        for ((kernel, bytes), (launches, time)) in rows {
            let (micros, bytes) = (1e6 * time.as_secs_f64() / f64::from(launches), bytes as f64);
            let total = 1e-3 * micros * f64::from(launches);
            eprintln!(
                "{total:9.2} {launches:8} {micros:9.1} {:9.1} {:6.0}  {kernel}",
                1e-6 * bytes,
                1e-3 * bytes / micros
            );
        }
    }
}
