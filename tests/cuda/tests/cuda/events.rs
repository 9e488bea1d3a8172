//! Events mode.

#![allow(unsafe_code, reason = "the tests have raw streams")]

use std::panic::catch_unwind;
use std::time::Duration;

use kernscope::cuda::{Error, Events};
use kernscope_cuda_support::{Fakes, Fate, Gpu, Kernel, Stream, another_tool, calls};

use crate::trace::{BRIEF, record};

fn events(stream: Stream) -> Events<'static> {
    // SAFETY: these tests destroy no stream.
    unsafe { Events::on_raw(stream.0 as _) }
}

#[test]
fn it_times_one_stream_while_another_tool_holds_cupti() {
    Fakes::new().run(|| {
        let gpu = Gpu::open(0);
        let (stream, other) = (gpu.stream(), gpu.stream());
        let _tool = another_tool().unwrap();
        // The gate keeps the stream from running until all is queued, so that there are no gaps.
        stream.launch(Kernel::new("gate", 0, Fate::Held));
        let queries = calls("cuEventQuery");
        std::thread::spawn(move || {
            crate::trace::eventually(|| calls("cuEventQuery") > queries);
            kernscope_cuda_support::release_held();
        });
        let timed = events(stream).measure(|| {
            stream.run("a", 1_000_000);
            other.run("elsewhere", 3_600_000_000_000);
            stream.run("b", 500_000);
            "value"
        });
        let timed = timed.unwrap();
        assert_eq!((timed.elapsed(), timed.into_value()), (Duration::from_micros(1500), "value"));
    });
}

#[test]
fn it_needs_no_cupti_and_takes_the_default_stream() {
    Fakes::new().env("KERNSCOPE_CUPTI_PATH", "/nowhere").run(|| {
        let unbound = events(Stream(0)).measure(|| ()).unwrap_err();
        assert!(unbound.to_string().contains("The thread has no CUDA context"), "{unbound}");
        Gpu::open(0);
        let timed = events(Stream(0)).measure(|| Stream(0).run("k", 2_000_000)).unwrap();
        assert!(timed.elapsed() >= Duration::from_millis(2));
    });
}

#[test]
fn a_stuck_stream_a_capture_and_a_panic_all_leave_no_event_behind() {
    Fakes::new().run(|| {
        let gpu = Gpu::open(0);
        let (stuck, stream) = (gpu.stream(), gpu.stream());
        let held =
            events(stuck).timeout(BRIEF).measure(|| stuck.launch(Kernel::new("k", 1, Fate::Held)));
        assert!(matches!(held, Err(Error::TimedOut { waited: BRIEF, .. })), "{held:?}");
        stream.capture(|| assert_eq!(events(stream).measure(|| ()), Err(Error::Capturing)));
        assert!(catch_unwind(|| events(stream).measure(|| panic!("on purpose"))).is_err());
        assert_eq!((calls("cuEventCreate"), calls("cuEventDestroy_v2")), (6, 6));
    });
}

#[test]
fn it_spoils_no_capture_and_adds_nothing_to_a_session() {
    Fakes::new().run(|| {
        let gpu = Gpu::open(0);
        let (captured, stream) = (gpu.stream(), gpu.stream());
        let trace = record(|| {
            captured.capture(|| _ = events(stream).measure(|| stream.run("k", 1000)).unwrap());
        });
        assert_eq!(
            (trace.calls(), trace.process.syncs.len()),
            (vec!["cuLaunchKernel Kernel Done".into()], 0)
        );
    });
}
