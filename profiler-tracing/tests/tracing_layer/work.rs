//! The fields `flops`, `bytes` and `items`.

use kernscope::layer;
use tracing::field::Empty;
use tracing::{Instrument, info_span};

use crate::support::{Trace, pause, poll, record, rows, with_layer};

fn amounts(trace: &Trace, path: &str) -> [Option<u64>; 3] {
    let row = rows(&trace.report)[path];
    ["flops", "bytes", "items"].map(|key| row[key].as_u64())
}

#[test]
fn a_spans_work_counts_once_however_often_it_is_polled() {
    with_layer(layer(), || {
        let trace = record(|| {
            for _ in 0..2 {
                let span = info_span!("gemm", flops = 2e9, bytes = %64, items = 3_usize);
                let mut task = Box::pin(pause().instrument(span));
                while poll(&mut task).is_pending() {}
            }
        });
        assert_eq!(amounts(&trace, "gemm"), [Some(4_000_000_000), Some(128), Some(6)]);
    });
}

#[test]
fn a_value_that_is_recorded_later_replaces_the_earlier_one() {
    with_layer(layer(), || {
        let trace = record(|| {
            let span = info_span!("read", flops = 5, bytes = Empty, items = 1);
            span.in_scope(|| _ = span.record("bytes", 100));
            span.record("items", 9);
        });
        assert_eq!(amounts(&trace, "read"), [Some(5), Some(100), Some(9)]);
    });
}

#[test]
fn a_span_that_is_kept_can_count_at_each_entry() {
    with_layer(layer().with_work_per_entry(true), || {
        let span = info_span!("linear", flops = 10);
        let trace = record(|| {
            (0..3).for_each(|_| span.in_scope(|| {}));
            span.record("flops", 1000).in_scope(|| {});
        });
        assert_eq!(amounts(&trace, "linear"), [Some(1030), None, None]);
    });
}

#[test]
fn fields_of_these_names_are_still_arguments_and_indices_and_may_hold_anything() {
    with_layer(layer().with_arguments(true).with_index_field("items"), || {
        let trace =
            record(|| info_span!("send", flops = -1, bytes = ?[1, 2], items = 3).in_scope(|| {}));
        assert_eq!(
            trace.events,
            ["call send[3]", "flops = Int(-1)", "bytes = Text(\"[1, 2]\")", "end"]
        );
        assert_eq!(amounts(&trace, "send[3]"), [None, None, Some(3)]);
    });
}

#[test]
fn the_fields_declare_nothing_if_that_is_turned_off() {
    with_layer(layer().with_work(false), || {
        let trace = record(|| info_span!("send", bytes = 8).in_scope(|| {}));
        assert_eq!(amounts(&trace, "send"), [None; 3]);
    });
}
