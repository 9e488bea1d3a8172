//! The core's lock-free code, under every interleaving that loom can make.
//!
//! The source files are the core's own. Only the modules that give them atomics, time and a thread's
//! exit are replaced.

#![allow(dead_code, unused_imports, reason = "the included files have more than these tests use")]

mod protocol;
mod structures;
mod sync;

#[path = "../../src/buffer/mod.rs"]
mod buffer;
#[path = "../../src/color.rs"]
mod color;
#[path = "../../src/fork.rs"]
mod fork;
#[path = "../../src/recorder/gate.rs"]
mod gate;
#[path = "../../src/injection.rs"]
mod injection;
#[path = "../../src/lock.rs"]
mod lock;
#[path = "../../src/memory.rs"]
mod memory;
#[path = "../../src/mode.rs"]
mod mode;
#[path = "../../src/nvtx/mod.rs"]
mod nvtx;
#[path = "../../src/platform.rs"]
mod platform;
#[path = "../../src/runtime/mod.rs"]
mod runtime;
#[path = "../../src/step.rs"]
mod step;
#[path = "../../src/table/mod.rs"]
mod table;
#[path = "../../src/thread/mod.rs"]
mod thread;
#[path = "../../src/recorder/threads.rs"]
mod threads;
#[path = "../../src/value.rs"]
mod value;

/// Time stands still, since loom needs every execution to be repeatable.
mod clock {
    pub fn ticks() -> u64 {
        0
    }

    pub fn now_ns() -> i64 {
        0
    }
}

/// Loom's threads share one of the system's, so a test says when its annotating thread exits.
mod thread_exit {
    use std::cell::Cell;

    thread_local!(static ARMED: Cell<Option<fn()>> = const { Cell::new(None) });

    pub struct ExitHook(fn());

    impl ExitHook {
        pub const fn new(run: fn()) -> Self {
            Self(run)
        }

        pub fn arm(&self) -> bool {
            ARMED.set(Some(self.0));
            true
        }
    }

    pub fn exit() {
        if let Some(run) = ARMED.take() {
            run();
        }
    }
}

fn model(test: impl Fn() + Send + Sync + 'static) {
    // The pool, the mode and the list of thread states are statics.
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = lock::lock(&ONE_AT_A_TIME);
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.max_branches = 10_000;
    builder.check(move || {
        sync::reset();
        test();
    });
}
