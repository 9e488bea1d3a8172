//! Each part of the API, from either copy.

use std::path::Path;
use std::thread;
use std::time::Duration;

use kernscope::{Session, StartError};
use kernscope_test_support::isolated;

use crate::support::*;

#[test]
fn a_host_and_a_plugin_give_one_tree_whichever_records() {
    isolated(|| {
        let plugin = plugin();
        for recorder in [plugin, &HOST] {
            let trace = Trace::of(recorder, Session::builder(), || interleave(plugin));
            assert_eq!(trace.tree(), INTERLEAVED);
            assert_eq!(trace.report["devices"].as_array().unwrap().len(), 1);
            assert_eq!(trace.notes, [""; 0]);
        }
    });
}

#[test]
fn every_annotation_records_the_same_events_in_a_plugin_as_in_the_host() {
    isolated(|| {
        let events =
            |api: &Api| Trace::of(&HOST, Session::builder(), api.annotate_everything).events;
        let expected = events(&HOST);
        assert_eq!(expected.iter().filter(|event| *event == "End").count(), 9);
        assert_eq!(events(plugin()), expected);
    });
}

#[test]
fn scopes_are_shared_while_nothing_records() {
    isolated(|| {
        let plugin = plugin();
        for _ in 0..2 {
            (HOST.in_range)("host", &mut || {
                (plugin.in_span)(&mut || {
                    (HOST.in_span)(&mut || assert_eq!((plugin.current)().1, "host/span/span"));
                    assert_eq!((HOST.current)(), (plugin.current)());
                });
            });
            assert_eq!((plugin.current)().1, "");
        }
    });
}

#[test]
fn the_copies_read_one_clock() {
    let times = [HOST.now_ns, plugin().now_ns].repeat(1000).into_iter().map(|now_ns| now_ns());
    assert!(times.is_sorted());
}

#[test]
fn measure_in_either_copy_follows_a_scope_that_the_other_hands_over() {
    isolated(|| {
        let plugin = plugin();
        for (measuring, other) in [(plugin, &HOST), (&HOST, plugin)] {
            let measured = (measuring.measure)(&mut || {
                (other.in_range)("work", &mut || {
                    (other.launch)("direct");
                    let (scope, _) = (other.current)();
                    thread::scope(|threads| {
                        threads.spawn(|| (other.in_scope)(scope, &mut || (other.launch)("handed")));
                        threads.spawn(|| (other.launch)("unrelated"));
                    });
                });
            });
            assert_eq!(measured.unwrap().0, ["work direct", "work handed"]);
        }
    });
}

#[test]
fn a_back_end_in_a_plugin_is_started_flushed_and_stopped() {
    isolated(|| {
        let plugin = plugin();
        let trace = Trace::of(&HOST, Session::builder(), || {
            (HOST.in_range)("host", &mut || (plugin.launch_on_own_backend)());
        });
        assert_eq!(trace.tree(), ["host 1 1"]);
        assert_eq!(trace.report["devices"][0]["source"], "late");
        let (_, total) = (plugin.measure)(&mut || (plugin.launch_on_own_backend)()).unwrap();
        assert_eq!(total, Some(Duration::from_micros(10)));
        assert_eq!((plugin.backend_calls)(), [2, 2]);
    });
}

#[test]
fn a_schedule_in_one_copy_counts_the_steps_of_the_other() {
    isolated(|| {
        let plugin = plugin();
        for (recorder, stepper) in [(plugin, &HOST), (&HOST, plugin)] {
            let trace = Trace::of(recorder, Session::builder().steps(1, 2), || {
                (0..5).for_each(|number| (stepper.in_step)(number, &mut || {}));
            });
            let steps = trace.events.iter().filter(|event| event.starts_with("Step"));
            assert_eq!(steps.collect::<Vec<_>>(), ["Step(1)", "Step(2)"]);
        }
    });
}

#[test]
fn a_plugin_gets_the_errors_of_a_session_that_cannot_start() {
    isolated(|| {
        let (plugin, folder) = (plugin(), tempfile::tempdir().unwrap());
        let start = |path: &Path| (plugin.record)(Session::builder(), path, &mut || {});
        let second = folder.path().join("second.kscope");
        Trace::of(&HOST, Session::builder(), || {
            assert!(matches!(start(&second), Err(StartError::Busy)));
        });
        assert!(!second.exists());
        let Err(StartError::Create { source, .. }) = start(folder.path()) else {
            panic!("a folder was taken for a file");
        };
        assert_eq!(source.kind(), std::io::ErrorKind::IsADirectory);
        start(&second).unwrap();
    });
}

#[test]
fn work_and_counters_of_either_copy_reach_the_listeners_of_either() {
    isolated(|| {
        let copies = [plugin(), &HOST];
        for (listener, worker) in copies.into_iter().flat_map(|a| copies.map(|b| (a, b))) {
            assert_eq!((listener.measure_flops)(&mut || (worker.declare_work)()), Some(145));
            let report = Trace::of(listener, Session::builder(), worker.declare_work).report;
            let scopes = report["scopes"].as_array().unwrap();
            assert_eq!(scopes.iter().filter_map(|row| row["flops"].as_u64()).sum::<u64>(), 145);
            assert_eq!(report["counters"][0]["last"], 0.5);
        }
    });
}
