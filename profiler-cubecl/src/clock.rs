//! Places CubeCL's measurements on our clock.

use std::collections::HashMap;
use std::time::Instant;

use cubecl_common::profile::ProfileTicks;

/// CubeCL gives times as `Instant`s, but on wgpu they are off by the device's uptime, and by a
/// different amount on each stream. Only the differences within a stream mean anything.
#[derive(Default)]
pub(crate) struct Clocks(HashMap<u64, Clock>);

struct Clock {
    epoch: Instant,
    /// From the time since `epoch` to our clock.
    shift_ns: i64,
}

/// Streams come and go with threads, and an offset that is forgotten is found again.
const MAX_STREAMS: usize = 1024;

impl Clocks {
    /// The start and end of a kernel that ran within `bounds_ns`. Its duration is unchanged.
    pub fn place(&mut self, stream: u64, ticks: &ProfileTicks, bounds_ns: [i64; 2]) -> [i64; 2] {
        if self.0.len() > MAX_STREAMS {
            self.0.clear();
        }
        let clock = self.0.entry(stream).or_insert_with(|| {
            // Far enough back that no measurement precedes it, which would read as zero.
            let now = Instant::now();
            let earlier = (0..20).rev().find_map(|bit| now.checked_sub(SECOND * (1 << bit)));
            Clock { epoch: earlier.unwrap_or(now), shift_ns: i64::MIN }
        });
        let start_ns = ticks.start_duration_since(clock.epoch).as_nanos() as i64;
        let duration_ns = ticks.duration().as_nanos() as i64;
        let (least, most) = (bounds_ns[0] - start_ns, bounds_ns[1] - duration_ns - start_ns);
        clock.shift_ns = clock.shift_ns.min(most).max(least);
        [start_ns + clock.shift_ns, start_ns + clock.shift_ns + duration_ns]
    }
}

const SECOND: std::time::Duration = std::time::Duration::from_secs(1);

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn kernels_keep_their_durations_and_gaps_and_stay_within_their_bounds() {
        let far_off = Instant::now() + 86_400 * SECOND;
        let at = |ns| far_off + Duration::from_nanos(ns);
        let ticks = |start, end| ProfileTicks::from_start_end(at(start), at(end));
        let mut clocks = Clocks::default();
        assert_eq!(clocks.place(0, &ticks(0, 30), [1_000, 2_000]), [1_000, 1_030]);
        assert_eq!(clocks.place(0, &ticks(50, 60), [1_010, 2_000]), [1_050, 1_060]);
        assert_eq!(clocks.place(0, &ticks(100, 110), [1_500, 2_000]), [1_500, 1_510]);
        assert_eq!(clocks.place(1, &ticks(100, 110), [1_200, 2_000]), [1_200, 1_210]);
        assert_eq!(clocks.place(0, &ticks(200, 210), [1_520, 1_590]), [1_580, 1_590]);
    }
}
