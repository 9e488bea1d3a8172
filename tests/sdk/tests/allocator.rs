//! Annotations inside a global allocator, which needs a program of its own.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::thread;

use kernscope::host::Stream;
use kernscope::{Session, annotate, range};
use kernscope_test_support::isolated;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Annotated;

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Annotated {
    #[annotate("alloc", payload = layout.size())]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        let size = if layout.size() > 4096 { "large" } else { "small" };
        let _size = range!(size);
        // SAFETY: the caller's promise is ours.
        unsafe { System.alloc(layout) }
    }

    #[annotate("free", index = layout.align())]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is ours.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Annotated = Annotated;

#[test]
fn an_annotated_allocator_is_recorded_and_nothing_deadlocks() {
    isolated(|| {
        let folder = tempfile::tempdir().unwrap();
        let session = Session::start(folder.path().join("run.kscope")).unwrap();
        let work = || {
            let stream = Stream::new("compute");
            let measured = kernscope::measure(|| stream.launch(format!("kernel {}", 1), || {}));
            assert_eq!(measured.unwrap().kernels().len(), 1);
            let _work = range!("work");
            (0..100).for_each(|_| drop(black_box(vec![1_u8; 5000])));
        };
        thread::scope(|scope| _ = [scope.spawn(work), scope.spawn(work)]);
        let report = session.stop().unwrap().report().unwrap().to_json();
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        let wanted = serde_json::json!(["work", "alloc", "large"]);
        let row = report["scopes"].as_array().unwrap().iter().find(|row| row["path"] == wanted);
        assert_eq!(row.unwrap()["calls"], 200);
    });
}

#[test]
fn ranges_allocate_nothing_even_the_first_time() {
    isolated(|| {
        let folder = tempfile::tempdir().unwrap();
        let _session = Session::start(folder.path().join("run.kscope")).unwrap();
        let before = ALLOCATIONS.get();
        for i in 0..10_000 {
            let _step = kernscope::step!("step", i);
            let _layer = range!("layer", index = i, payload = i);
            kernscope::mark!("mark");
        }
        assert_eq!(ALLOCATIONS.get(), before);
    });
}
