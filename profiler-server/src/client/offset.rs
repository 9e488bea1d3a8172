//! How far another process's clock is from ours, and how sure that is.

/// What to add to the other clock to get ours: no less than `low`, and no more than `high`.
///
/// The other side reads its clock between our sending and our receiving. That bounds the offset
/// however uneven the two directions are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Offset {
    low: i64,
    high: i64,
}

impl Offset {
    pub(super) fn from_exchange(sent_ns: i64, theirs_ns: i64, received_ns: i64) -> Self {
        Self { low: sent_ns.saturating_sub(theirs_ns), high: received_ns.saturating_sub(theirs_ns) }
    }

    /// What two exchanges in quick succession both allow. If the clocks drifted apart by more than
    /// that, it is the gap between the two.
    pub(super) fn narrow(self, other: Self) -> Self {
        let (low, high) = (self.low.max(other.low), self.high.min(other.high));
        Self { low: low.min(high), high: low.max(high) }
    }

    /// What holds at both of two times, and so between them if the drift is steady.
    pub(super) fn widen(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// The best estimate.
    pub fn offset_ns(self) -> i64 {
        self.low.midpoint(self.high)
    }

    /// The most by which the estimate can be wrong.
    pub fn error_ns(self) -> u64 {
        self.high.abs_diff(self.low).div_ceil(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An exchange with a clock that is `behind` ours, with these delays there and back.
    fn exchange(behind: i64, there: i64, back: i64) -> Offset {
        Offset::from_exchange(1_000, 1_000 + there - behind, 1_000 + there + back)
    }

    #[test]
    fn the_bound_holds_however_uneven_the_delays() {
        for (behind, there, back) in [(5_000, 0, 901), (-5_000, 901, 0), (0, 3, 4), (-7, 0, 0)] {
            let offset = exchange(behind, there, back);
            assert!(offset.offset_ns().abs_diff(behind) <= offset.error_ns(), "{offset:?}");
        }
    }

    #[test]
    fn the_quickest_trip_in_each_direction_sets_the_bound() {
        let offset = exchange(5_000, 10, 900).narrow(exchange(5_000, 700, 10));
        assert_eq!((offset.offset_ns(), offset.error_ns()), (5_000, 10));
    }

    #[test]
    fn drift_during_a_capture_widens_the_bound() {
        let offset = exchange(5_000, 10, 10).widen(exchange(5_200, 10, 10));
        assert_eq!((offset.offset_ns(), offset.error_ns()), (5_100, 110));
    }
}
