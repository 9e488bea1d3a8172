//! Widens CUPTI's 32-bit correlation IDs, which wrap after some hours, to 64 bits.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The ID of the program's latest call, give or take a race between its threads.
static LATEST: AtomicU64 = AtomicU64::new(0);
/// The IDs of the first call that a listener took, and of the first since then that none did.
static FIRST_HEARD: AtomicU64 = AtomicU64::new(NONE);
static FIRST_UNHEARD: AtomicU64 = AtomicU64::new(NONE);

const NONE: u64 = u64::MAX;

/// The 64-bit ID nearest to `latest` whose low half is `id`.
#[inline(always)]
fn nearest(latest: u64, id: u32) -> u64 {
    let step = id.wrapping_sub(latest as u32) as i32;
    latest.checked_add_signed(step.into()).unwrap_or(id.into())
}

/// Widens the ID of a call that begins now.
#[inline(always)]
pub fn of_call(id: u32) -> u64 {
    let wide = of_record(id);
    LATEST.store(wide, Relaxed);
    wide
}

/// Widens the ID in a record, whose call is less than 2^31 calls away.
#[inline(always)]
pub fn of_record(id: u32) -> u64 {
    nearest(latest(), id)
}

#[inline(always)]
pub fn latest() -> u64 {
    LATEST.load(Relaxed)
}

/// Notes whether a listener took the call `correlation`.
#[inline(always)]
pub fn note(correlation: u64, heard: bool) {
    let first = if heard { &FIRST_HEARD } else { &FIRST_UNHEARD };
    if correlation < first.load(Relaxed) {
        first.fetch_min(correlation, Relaxed);
    }
    if heard && FIRST_UNHEARD.load(Relaxed) != NONE {
        FIRST_UNHEARD.store(NONE, Relaxed);
    }
}

/// Whether the call came after listening began.
pub fn follows_start(correlation: u64) -> bool {
    correlation >= FIRST_HEARD.load(Relaxed)
}

/// Whether the call came after listening ended.
pub fn follows_end(correlation: u64) -> bool {
    correlation >= FIRST_UNHEARD.load(Relaxed)
}

/// Forgets when listening began and ended.
pub fn restart() {
    FIRST_HEARD.store(NONE, Relaxed);
    FIRST_UNHEARD.store(NONE, Relaxed);
}

#[cfg(test)]
mod tests {
    use super::nearest;

    const WRAP: u64 = 1 << 32;

    #[test]
    fn ids_before_the_first_wrap_keep_their_value() {
        assert_eq!([nearest(0, 7), nearest(0, u32::MAX), nearest(9, 2)], [7, WRAP - 1, 2]);
    }

    #[test]
    fn calls_after_a_wrap_and_records_from_before_it_stay_apart() {
        assert_eq!(nearest(WRAP - 1, 1), WRAP + 1);
        assert_eq!(nearest(WRAP + 1, u32::MAX), WRAP - 1);
        assert_eq!(nearest(5 * WRAP + 3, 2), 5 * WRAP + 2);
    }
}
