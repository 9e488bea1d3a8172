//! NVTX's calls for ranges and marks.
//!
//! An import makes a scope of a start/end range that stays on its thread and nests there, and a span
//! of any other. While recording, that is known only at the range's end, and launches need their scope
//! at once. So such a range is a scope until one of the same name has broken that rule.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use kernscope_core::trace::cause;
use kernscope_core::{MovableRange, Scope, TableLock, backend};
use rustc_hash::FxBuildHasher;

use super::event::Event;
use super::names::{self, Domain, Label, Meaning};
use super::open::{Closer, OpenRanges};
use crate::session;

/// The most start/end ranges that are open in the process.
const MAX_STARTED: usize = 1 << 20;
/// The cause under which a pop or an end with no range is counted.
const UNMATCHED_END: &str = "nvtx_unmatched_end";

struct Thread {
    ranges: OpenRanges,
    /// The value of [`ENDED_ELSEWHERE`] when the thread last looked for its own.
    ended_elsewhere_seen: u64,
}

thread_local! {
    static THREAD: RefCell<Thread> =
        const { RefCell::new(Thread { ranges: OpenRanges::new(), ended_elsewhere_seen: 0 }) };
}

/// A start/end range that has not ended.
enum Started {
    /// It is in its thread's [`OpenRanges`].
    Scope(&'static Label),
    Span(MovableRange),
}

static STARTED: TableLock<HashMap<u64, Started, FxBuildHasher>> =
    TableLock::new(HashMap::with_hasher(FxBuildHasher));
/// How many ranges have ended on a thread that didn't have them as a scope.
static ENDED_ELSEWHERE: AtomicU64 = AtomicU64::new(0);

/// Fails in a signal handler that has interrupted another call, and while the thread exits.
#[inline(always)]
#[allow(unsafe_code, reason = "the compiler doesn't inline `try_with` around a large closure")]
fn with_ranges<R>(work: impl FnOnce(&mut OpenRanges) -> Option<R>) -> Option<R> {
    let thread = THREAD.try_with(ptr::from_ref).ok()?;
    // SAFETY: the value lives until its thread exits, and the reference ends with this call.
    let mut thread = unsafe { &*thread }.try_borrow_mut().ok()?;
    let ended = ENDED_ELSEWHERE.load(Acquire);
    if ended != thread.ended_elsewhere_seen {
        thread.ended_elsewhere_seen = ended;
        close_ended_elsewhere(&mut thread.ranges);
    }
    work(&mut thread.ranges)
}

/// Closes the start/end ranges that other threads have ended.
#[cold]
fn close_ended_elsewhere(ranges: &mut OpenRanges) {
    for (_, id) in ranges.started().collect::<Vec<_>>() {
        if STARTED.with(|started| started.contains_key(&id)) == Some(false) {
            ranges.close(Closer::end(id));
        }
    }
}

/// Returns the range's depth in its domain.
#[inline(always)]
pub fn push(event: Event<'_>) -> Option<c_int> {
    let label = names::label(event.title, event.style)?;
    with_ranges(
        #[inline(always)]
        |ranges| ranges.push(label, Closer::pop(event.style.domain), event),
    )
}

/// Returns the depth that the range had in its domain.
#[inline(always)]
pub fn pop(domain: Option<&'static Domain>) -> Option<c_int> {
    with_ranges(|ranges| {
        if ranges.pop_too_deep() {
            return None;
        }
        let depth = ranges.close(Closer::pop(domain));
        if depth.is_none() {
            count_unmatched_end();
        }
        depth
    })
}

/// Returns the range's ID, which is 0 if it could not be opened.
pub fn start(event: Event<'_>) -> u64 {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    let Some(label) = names::label(event.title, event.style) else { return 0 };
    let Meaning::Scope(site) = label.meaning else { return 0 };
    if STARTED.with(|started| started.len() >= MAX_STARTED) != Some(false) {
        backend::lost(cause::HOST_BUFFER_FULL, 1);
        return 0;
    }
    let id = LAST_ID.fetch_add(1, Relaxed) + 1;
    let scope = with_ranges(|ranges| {
        // Two of one name that are open together are concurrent requests, and not recursion.
        if ranges.started().any(|(open, _)| ptr::eq(open, label)) {
            label.is_span.store(true, Relaxed);
        }
        if label.is_span.load(Relaxed) || ranges.is_full() {
            return None;
        }
        ranges.push(label, Closer::end(id), event);
        Some(Started::Scope(label))
    });
    let range = scope.unwrap_or_else(|| {
        // As in an import, a span is under no scope.
        let _root = Scope::default().enter();
        Started::Span(event.annotation(site).start())
    });
    STARTED.with(|started| started.insert(id, range));
    id
}

pub fn end(id: u64) {
    match STARTED.with(|started| started.remove(&id)).flatten() {
        Some(Started::Span(span)) => span.end(),
        Some(Started::Scope(label)) => {
            if with_ranges(|ranges| ranges.close(Closer::end(id))).is_none() {
                label.is_span.store(true, Relaxed);
                ENDED_ELSEWHERE.fetch_add(1, Release);
            }
        }
        None if id == 0 => {}
        None => count_unmatched_end(),
    }
}

pub fn mark(event: Event<'_>) {
    if let Some(&Label { meaning: Meaning::Scope(site), .. }) =
        names::label(event.title, event.style)
    {
        with_ranges(|_| Some(()));
        event.annotation(site).mark();
    }
}

#[cold]
fn count_unmatched_end() {
    session::start();
    backend::lost(UNMATCHED_END, 1);
}
