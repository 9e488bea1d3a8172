use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Event, Mark, Row, RowPacker, Window};

fn sealed(events: &[(u64, u64)]) -> Row {
    let mut row = Row::default();
    for &(start, length) in events {
        row.push(Event { start, end: start + length, ..Event::default() });
    }
    row.seal();
    row
}

fn events() -> impl Strategy<Value = Vec<(u64, u64)>> {
    vec((0..10_000_u64, prop_oneof![9 => 0..20_u64, 1 => 0..3_000_u64]), 0..700)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn merging_keeps_every_event_hit_and_nanosecond(events in events(), resolution in 0..2_000_u64) {
        let window = Window { from: 0, to: u64::MAX, resolution };
        let marks = sealed(&events).marks(window, |some| some.filter(|index| index % 3 == 0).count());
        prop_assert_eq!(marks.iter().map(|mark| mark.count).sum::<usize>(), events.len());
        prop_assert_eq!(marks.iter().map(|mark| mark.hits).sum::<usize>(), events.len().div_ceil(3));
        prop_assert_eq!(
            marks.iter().map(|mark| mark.summary.amount).sum::<u64>(),
            events.iter().map(|event| event.1).sum::<u64>()
        );
    }

    #[test]
    fn a_window_covers_its_events_with_two_marks_a_pixel(
        events in events(),
        from in 0..10_000_u64,
        pixels in 1..50_u64,
        resolution in 1..200_u64,
    ) {
        let to = from + pixels * resolution;
        let marks = sealed(&events).marks(Window { from, to, resolution }, |_| 0);
        prop_assert!(marks.len() as u64 <= 2 * (pixels + 1));
        for (start, length) in events.into_iter().filter(|e| e.0 <= to && e.0 + e.1 >= from) {
            let mut extents = marks.iter().map(|mark| mark.summary);
            prop_assert!(extents.any(|mark| mark.start <= start && start + length <= mark.end));
        }
    }

    #[test]
    fn coarsening_keeps_the_totals_with_two_marks_a_pixel(
        events in events(),
        resolution in 1..200_u64,
        factor in 2..9_u64,
    ) {
        let (row, fine) = (sealed(&events), Window { from: 0, to: 10_000, resolution });
        let marks = row.marks(fine, |some| some.len() / 2);
        let coarse = row.coarsen(&marks, Window { resolution: resolution * factor, ..fine });
        let totals = |marks: &[Mark]| {
            let add = |sum: (usize, usize, u64), mark: &Mark| {
                (sum.0 + mark.count, sum.1 + mark.hits, sum.2 + mark.summary.amount)
            };
            marks.iter().fold((0, 0, 0), add)
        };
        prop_assert_eq!(totals(&coarse), totals(&marks));
        prop_assert!(coarse.len() as u64 <= 2 * (10_000 / (resolution * factor) + 1));
    }

    #[test]
    fn a_resolution_of_zero_merges_nothing(events in events()) {
        let marks = sealed(&events).marks(Window { from: 0, to: u64::MAX, resolution: 0 }, |_| 0);
        prop_assert_eq!(marks.len(), events.len());
    }
}

#[test]
fn merged_levels_keep_their_peak() {
    let mut row = Row::of_levels();
    for time in 0..1000 {
        let value = if time == 617 { 900 } else { 5 };
        row.push(Event { start: time, end: time + 1, kind: 0, value });
    }
    row.seal();
    let marks = row.marks(Window { from: 0, to: 1000, resolution: 2000 }, |_| 0);
    assert_eq!(marks.iter().map(|mark| mark.summary.amount).collect::<Vec<_>>(), [900]);
}

#[test]
fn nested_events_go_on_rows_by_depth_and_the_last_row_takes_the_rest() {
    let events = [(0, 4, 2), (0, 9, 1), (1, 2, 3), (9, 12, 4)];
    let events = events.map(|(start, end, kind)| Event { start, end, kind, value: 0 });
    let kinds = |row: &Row| row.iter().map(|event| event.kind).collect::<Vec<_>>();
    let rows = RowPacker::pack(2, events.into());
    assert_eq!(rows.iter().map(kinds).collect::<Vec<_>>(), [[1, 4], [2, 3]]);
}
