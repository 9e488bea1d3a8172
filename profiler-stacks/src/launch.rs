//! Takes the stack of each launch.
//!
//! A program launches from the same few stacks again and again. So each thread remembers the IDs of
//! its own, and only a new stack takes a lock or asks the loader what has been loaded.

#![allow(unsafe_code, reason = "it walks the calling thread's stack")]

use std::cell::RefCell;

use kernscope_core::stacks::{self, Unwinder};
use kernscope_core::trace::StackId;
use rustc_hash::FxHashMap;

use crate::arch::Start;
use crate::modules::{self, Modules};
use crate::walk::{StackBounds, Walker};

/// A thread forgets its stacks when it has this many.
const MAX_REMEMBERED: usize = 1 << 14;

struct ThreadStacks {
    walker: Walker,
    bounds: StackBounds,
    known: FxHashMap<Box<[u64]>, StackId>,
    /// The list of binaries that `known` was made with.
    generation: u64,
}

thread_local! {
    static THREAD: RefCell<ThreadStacks> = RefCell::new(ThreadStacks {
        walker: Walker::new(8),
        bounds: StackBounds::of_this_thread(),
        known: FxHashMap::default(),
        generation: 0,
    });
}

/// Has each recorded launch of this process, and of those that it forks, take a stack.
pub fn take_stacks() {
    static UNWINDER: Unwinder = current_stack;
    stacks::set_unwinder(&UNWINDER);
}

/// The calling thread's stack, or the root if the thread is exiting or is taking one already.
#[inline(never)]
pub extern "C" fn current_stack() -> StackId {
    let start = Start::here();
    let stack = THREAD.try_with(|thread| {
        let mut thread = thread.try_borrow_mut().ok()?;
        let known = modules::with(|modules| thread.find(modules, start)).flatten();
        known.or_else(|| thread.add(start))
    });
    stack.ok().flatten().unwrap_or_default()
}

impl ThreadStacks {
    #[inline]
    fn find(&mut self, modules: &Modules, start: Start) -> Option<StackId> {
        if modules.generation != self.generation {
            return None;
        }
        // SAFETY: this is the calling thread's own stack.
        self.known.get(unsafe { self.walker.walk(modules, start, &self.bounds) }).copied()
    }

    /// Walks again, since the first walk may have stopped at a library that is new.
    #[cold]
    fn add(&mut self, start: Start) -> Option<StackId> {
        modules::refresh();
        modules::with(|modules| {
            if modules.generation != self.generation || self.known.len() == MAX_REMEMBERED {
                self.known.clear();
                self.generation = modules.generation;
            }
            // SAFETY: this is the calling thread's own stack.
            let addresses = unsafe { self.walker.walk(modules, start, &self.bounds) };
            let stack = modules.intern(addresses);
            if stack != StackId::ROOT {
                self.known.insert(addresses.into(), stack);
            }
            stack
        })
    }
}
