use std::sync::Barrier;
use std::time::Duration;
use std::{panic, thread};

use kernscope::host::Stream;
use kernscope::{Measure, MeasureError, Measured, Scope, measure, range};

use crate::backends::Manual;
use crate::common::*;

fn names<T>(measured: &Measured<T>) -> Vec<&str> {
    measured.kernels().iter().map(|kernel| &*kernel.name).collect()
}

fn ns(count: u64) -> Duration {
    Duration::from_nanos(count)
}

#[test]
fn it_gives_the_value_and_each_kernel_with_its_whole_path() {
    let device = Manual::new();
    let _outer = range!("outer");
    let measured = measure(|| {
        device.run("first", 30);
        let _inner = range!("inner");
        device.run("second", 12);
        "value"
    });
    let measured = measured.unwrap();
    let kernels: Vec<_> =
        measured.kernels().iter().map(|k| (&*k.name, &*k.scope, k.duration)).collect();
    assert_eq!(kernels, [("first", "outer", ns(30)), ("second", "outer/inner", ns(12))]);
    assert_eq!((measured.total(), measured.into_value()), (Some(ns(42)), "value"));
    assert_eq!(measure(|| ()).unwrap().total(), None);
}

#[test]
fn it_waits_for_its_own_kernels_and_takes_no_others() {
    let (stream, other) = (Stream::new("ours"), Stream::new("theirs"));
    let release = block(&stream);
    let _never = thread::scope(|scope| scope.spawn(|| block(&other)).join().unwrap());
    let measured = measure(|| {
        stream.launch("inside", || {});
        thread::scope(|scope| _ = scope.spawn(|| other.launch("unrelated", || {})));
        drop(release);
    });
    assert_eq!(names(&measured.unwrap()), ["inside"]);
}

#[test]
fn a_scope_handed_over_from_inside_counts_for_every_call_around_it() {
    let device = Manual::new();
    let elsewhere = |scope: Scope, name| {
        let work = move || {
            let _entered = scope.enter();
            device.run(name, 1);
        };
        thread::spawn(work).join().unwrap();
    };
    let before = Scope::current();
    let outer = measure(|| {
        elsewhere(before, "from before");
        let inner = measure(|| {
            elsewhere(Scope::current(), "during inner");
            Scope::current()
        });
        let inner = inner.unwrap();
        assert_eq!(names(&inner), ["during inner"]);
        elsewhere(inner.into_value(), "after inner");
    });
    assert_eq!(names(&outer.unwrap()), ["during inner", "after inner"]);
}

#[test]
fn all_threads_takes_launches_that_were_not_handed_over() {
    isolated(|| {
        let device = Manual::new();
        let work = || thread::spawn(move || device.run("elsewhere", 1)).join().unwrap();
        assert_eq!(names(&Measure::new().all_threads(true).once(work).unwrap()), ["elsewhere"]);
    });
}

#[test]
fn concurrent_calls_in_a_session_each_get_their_own_and_the_session_gets_all() {
    isolated(|| {
        let (stream, together) = (Stream::new("shared"), Barrier::new(4));
        let call = |name: &str| {
            let measured = measure(|| {
                together.wait();
                (0..50).for_each(|_| stream.launch(name, || {}));
                together.wait();
            });
            assert_eq!(names(&measured.unwrap()), [name; 50]);
        };
        let trace = Trace::of(|| {
            thread::scope(|scope| {
                _ = ["a", "b", "c", "d"].map(|name| scope.spawn(move || call(name)))
            })
        });
        assert_eq!(trace.report()["totals"]["kernels"], 200);
    });
}

#[test]
fn it_fails_rather_than_give_too_small_a_number_and_then_works_again() {
    let device = Manual::new();
    let late = Measure::new().timeout(Duration::ZERO).once(|| device.launch("never reported"));
    assert!(matches!(late, Err(MeasureError::TimedOut { unfinished: 1, .. })));
    let untimed = measure(|| device.port.report(device.launch("untimed")));
    assert!(matches!(untimed, Err(MeasureError::Untimed { count: 1, .. })));
    let dropped = measure(|| (device.run("kept", 1), device.port.lost("ring_full", 2)));
    assert!(matches!(dropped, Err(MeasureError::Dropped { count: 2, .. })));
    let panics = || {
        measure(|| {
            _ = device.launch("abandoned");
            panic::resume_unwind(Box::new(()))
        })
    };
    assert!(panic::catch_unwind(panics).is_err());

    assert_eq!(measure(|| device.run("fine", 5)).unwrap().total(), Some(ns(5)));
}

#[test]
fn repeat_leaves_the_warm_up_out_and_summarises_each_kernel() {
    let device = Manual::new();
    let mut durations = [1_000, 40, 10, 30, 20].into_iter();
    let mut work = || {
        device.run("varies", durations.next().unwrap());
        device.run("steady", 5);
    };
    let repeated = Measure::new().warm_up(1).repeat(4, &mut work).unwrap();
    let summary = |times: &kernscope::Times| [times.min(), times.median(), times.spread()];
    assert_eq!(summary(&repeated.kernels()[0].times), [10, 25, 30].map(ns));
    assert_eq!(summary(&repeated.kernels()[1].times), [5, 5, 0].map(ns));
    assert_eq!(repeated.total().unwrap().all(), [45, 15, 35, 25].map(ns));

    let mut names = ["a", "a", "b"].into_iter();
    let differing = Measure::new().repeat(3, || device.run(names.next().unwrap(), 1));
    assert!(matches!(differing, Err(MeasureError::IterationsDiffer { iteration: 2, .. })));
}
