//! A capture from outside may not synchronise the device, and still gives its work time to finish.

use std::fs::File;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use kernscope::backend::{self, Backend, Port};
use kernscope_core::recorder::{self, Options, Recorder};
use kernscope_cuda_support::{Fakes, Fate, Gpu, Kernel, release_held, through_runtime};

use crate::trace::{PATIENT, read};

static FLUSHES_LEFT: AtomicU32 = AtomicU32::new(0);

/// Lets the held kernel finish once the recorder has looked for it many times.
struct Releaser;

impl Backend for Releaser {
    fn flush(&self, _: Port) {
        if FLUSHES_LEFT.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)) == Ok(1) {
            release_held();
        }
    }
}

#[test]
fn a_graph_that_is_running_as_the_window_ends_keeps_its_times() {
    Fakes::new().set("nested_ids", 1).run(|| {
        let _profiler = kernscope::init();
        backend::register("releaser", Releaser);
        let stream = Gpu::open(0).stream();
        let graph = stream.capture(|| stream.launch(Kernel::new("slow", 700, Fate::Held)));
        let executable = graph.instantiate();

        let file = tempfile::NamedTempFile::new().unwrap();
        let open = || File::create(&file).map(recorder::Stream);
        let recorder = Recorder::start(Options::default(), open).unwrap();
        through_runtime("cudaGraphLaunch_v10000", || stream.replay(executable));
        FLUSHES_LEFT.store(20, Relaxed);
        recorder.stop_unsynchronized(PATIENT);

        let durations: Vec<_> = read(file.path()).ops().map(|op| op.duration_ns()).collect();
        assert_eq!(durations, [Some(700)]);
    });
}
