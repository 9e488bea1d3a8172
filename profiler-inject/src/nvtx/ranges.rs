//! Each thread's open NVTX ranges, as scopes.
//!
//! NVTX has a stack for each domain, and a thread has one path. So when a range closes below others,
//! those carry on under the shorter path, as they do in an import of Nsight's recording.
//!
//! An import makes a scope of a start/end range that stays on its thread and nests there, and a span
//! of any other. While recording, that is known only at the range's end, and launches need their scope
//! at once. So such a range is a scope until one of the same name has broken that rule.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use kernscope_core::thread::keyed::{self, Parent};
use kernscope_core::trace::{SiteId, Value, cause};
use kernscope_core::{
    Annotation, Entered, MovableRange, Number, Range, Scope, TableLock, backend, is_forked_child,
    resume_child, thread,
};
use kernscope_formats::nvtx_title;
use rustc_hash::FxBuildHasher;

use super::names::{self, Domain, Label, Meaning, Style, Title, domain_id};
use super::xla;
use crate::session;

/// The most ranges that a thread keeps open. Deeper pushes are only counted, so that a program which
/// never pops uses bounded memory.
const MAX_OPEN: usize = 1 << 10;
/// The most start/end ranges that are open in the process.
const MAX_STARTED: usize = 1 << 20;
/// Sets our keys apart from those of `tracing` spans.
const KEY_TAG: u64 = 0x4E56 << 48;

/// The causes under which unbalanced calls are counted: a pop or an end with no range, and a push
/// with no pop.
const UNMATCHED_END: &str = "nvtx_unmatched_end";
const UNCLOSED: &str = "nvtx_unclosed";

/// The arguments of an NVTX call that begins something.
pub struct Event<'a> {
    pub title: Title<'a>,
    pub style: Style,
    pub payload: Option<Number>,
}

/// What closes a range.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Closer {
    /// A pop in the domain with this ID.
    Pop(usize),
    /// An end with this range ID.
    End(u64),
}

struct Open {
    label: &'static Label,
    closer: Closer,
    effect: Effect,
    /// Whether the process was a forked child when the range opened.
    is_of_child: bool,
}

/// What a range has done to the thread. Dropping it undoes that.
enum Effect {
    Scope {
        _range: Range,
    },
    /// Only a keyed range can be given arguments.
    ScopeWithSizes {
        _range: KeyedRange,
    },
    Resumed {
        _entered: Option<Entered>,
    },
    XlaOp {
        _op: xla::OpenOp,
    },
}

struct KeyedRange(u64);

impl Drop for KeyedRange {
    fn drop(&mut self) {
        keyed::close(self.0);
    }
}

struct ThreadRanges {
    open: Vec<Open>,
    /// The pushes that found `open` full, and are still to be popped.
    too_deep: u64,
    last_key: u64,
    /// The value of [`ENDED_ELSEWHERE`] when the thread last looked for its own.
    ended_elsewhere_seen: u64,
}

thread_local! {
    static RANGES: RefCell<ThreadRanges> = const {
        RefCell::new(ThreadRanges { open: Vec::new(), too_deep: 0, last_key: 0, ended_elsewhere_seen: 0 })
    };
}

/// A start/end range that has not ended.
enum Started {
    /// It is in its thread's [`ThreadRanges`].
    Scope(&'static Label),
    Span(MovableRange),
}

static STARTED: TableLock<HashMap<u64, Started, FxBuildHasher>> =
    TableLock::new(HashMap::with_hasher(FxBuildHasher));
/// How many ranges have ended on a thread that didn't have them as a scope.
static ENDED_ELSEWHERE: AtomicU64 = AtomicU64::new(0);

/// Fails in a signal handler that has interrupted another call, and while the thread exits.
#[inline(always)]
fn with_ranges<R>(work: impl FnOnce(&mut ThreadRanges) -> Option<R>) -> Option<R> {
    let run = |ranges: &RefCell<ThreadRanges>| {
        let mut ranges = ranges.try_borrow_mut().ok()?;
        let ended = ENDED_ELSEWHERE.load(Acquire);
        if ended != ranges.ended_elsewhere_seen {
            ranges.close_ended_elsewhere(ended);
        }
        work(&mut ranges)
    };
    RANGES.try_with(run).ok()?
}

/// Returns the range's depth in its domain.
#[inline(always)]
pub fn push(event: &Event<'_>) -> Option<c_int> {
    let label = names::label(event.title, event.style)?;
    let closer = Closer::Pop(domain_id(event.style.domain));
    with_ranges(|ranges| {
        if ranges.open.len() == MAX_OPEN {
            ranges.too_deep += 1;
            backend::lost(cause::TOO_DEEP, 1);
            return None;
        }
        let depth = ranges.depth(closer);
        ranges.open(label, closer, event);
        Some(depth)
    })
}

/// Returns the depth that the range had in its domain.
#[inline(always)]
pub fn pop(domain: Option<&'static Domain>) -> Option<c_int> {
    let closer = Closer::Pop(domain_id(domain));
    with_ranges(|ranges| {
        if ranges.too_deep > 0 {
            ranges.too_deep -= 1;
            return None;
        }
        if !ranges.close(closer) {
            count_unmatched_end();
            return None;
        }
        Some(ranges.depth(closer))
    })
}

/// Returns the range's ID, which is 0 if it could not be opened.
pub fn start(event: &Event<'_>) -> u64 {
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
        let is_same = |open: &Open| std::ptr::eq(open.label, label) && open.closer.is_end();
        if ranges.open.iter().any(is_same) {
            label.is_span.store(true, Relaxed);
        }
        if label.is_span.load(Relaxed) || ranges.open.len() == MAX_OPEN {
            return None;
        }
        ranges.open(label, Closer::End(id), event);
        Some(Started::Scope(label))
    });
    let range = scope.unwrap_or_else(|| {
        // As in an import, a span is under no scope.
        let _root = Scope::default().enter();
        Started::Span(annotation(site, event).start())
    });
    STARTED.with(|started| started.insert(id, range));
    id
}

pub fn end(id: u64) {
    match STARTED.with(|started| started.remove(&id)).flatten() {
        Some(Started::Span(span)) => span.end(),
        Some(Started::Scope(label)) => {
            if with_ranges(|ranges| Some(ranges.close(Closer::End(id)))) != Some(true) {
                label.is_span.store(true, Relaxed);
                ENDED_ELSEWHERE.fetch_add(1, Release);
            }
        }
        None if id == 0 => {}
        None => count_unmatched_end(),
    }
}

pub fn mark(event: &Event<'_>) {
    if let Some(&Label { meaning: Meaning::Scope(site), .. }) =
        names::label(event.title, event.style)
    {
        with_ranges(|_| Some(()));
        annotation(site, event).mark();
    }
}

#[inline(always)]
fn annotation(site: SiteId, event: &Event<'_>) -> Annotation {
    let annotation = Annotation::of(site);
    match event.payload {
        None => annotation,
        Some(Number::Int(value)) => annotation.payload(&value),
        Some(Number::Uint(value)) => annotation.payload(&value),
        Some(Number::Float(value)) => annotation.payload(&value),
    }
}

#[cold]
fn count_unmatched_end() {
    session::start();
    backend::lost(UNMATCHED_END, 1);
}

impl Closer {
    fn is_end(self) -> bool {
        matches!(self, Self::End(_))
    }
}

impl ThreadRanges {
    #[inline(always)]
    fn depth(&self, closer: Closer) -> c_int {
        self.open.iter().filter(|open| open.closer == closer).count() as c_int
    }

    #[inline(always)]
    fn open(&mut self, label: &'static Label, closer: Closer, event: &Event<'_>) {
        let effect = match label.meaning {
            Meaning::Scope(site) if event.title.bytes().len() <= label.name.len() => {
                Effect::Scope { _range: annotation(site, event).range() }
            }
            Meaning::Scope(site) => self.open_with_sizes(site, event),
            Meaning::XlaOp => {
                Effect::XlaOp { _op: xla::open(domain_id(event.style.domain), label.name) }
            }
        };
        self.open.push(Open { label, closer, effect, is_of_child: is_forked_child() });
    }

    /// Keeps the shapes that PyTorch puts in a title, as an argument of the range.
    #[cold]
    fn open_with_sizes(&mut self, site: SiteId, event: &Event<'_>) -> Effect {
        self.last_key += 1;
        let key = KEY_TAG ^ self.last_key;
        let ticket = keyed::open(key, Parent::current(), site, None, event.payload);
        if let Some(sizes) = str::from_utf8(event.title.bytes()).ok().and_then(nvtx_title::sizes) {
            thread::argument(ticket, backend::name("sizes"), Value::Text(sizes));
        }
        Effect::ScopeWithSizes { _range: KeyedRange(key) }
    }

    /// Closes the innermost range of `closer`, and returns whether there was one.
    #[inline(always)]
    fn close(&mut self, closer: Closer) -> bool {
        let Some(at) = self.open.iter().rposition(|open| open.closer == closer) else {
            return false;
        };
        if at + 1 == self.open.len() {
            self.open.truncate(at);
        } else {
            self.close_below_others(at);
        }
        true
    }

    #[cold]
    fn close_below_others(&mut self, at: usize) {
        for open in self.open[at..].iter_mut().rev() {
            if open.closer.is_end() {
                open.label.is_span.store(true, Relaxed);
            }
            if matches!(open.label.meaning, Meaning::Scope(_)) {
                open.effect = Effect::Resumed { _entered: None };
            }
        }
        self.open.remove(at);
        for open in &mut self.open[at..] {
            if let Meaning::Scope(site) = open.label.meaning {
                open.effect = Effect::Resumed { _entered: resume_child(site) };
            }
        }
    }

    /// Closes the start/end ranges that other threads have ended.
    #[cold]
    fn close_ended_elsewhere(&mut self, ended: u64) {
        self.ended_elsewhere_seen = ended;
        let closers: Vec<_> = self.open.iter().rev().map(|open| open.closer).collect();
        for closer in closers {
            if let Closer::End(id) = closer
                && STARTED.with(|started| started.contains_key(&id)) == Some(false)
            {
                self.close(closer);
            }
        }
    }
}

/// A thread that exits closes what it has left open.
impl Drop for ThreadRanges {
    fn drop(&mut self) {
        let mut unclosed = self.too_deep;
        while let Some(open) = self.open.pop() {
            // A forked child need not close its parent's ranges, and any thread may end a started one.
            if open.is_of_child == is_forked_child() && !open.closer.is_end() {
                unclosed += 1;
            }
        }
        if unclosed > 0 {
            backend::lost(UNCLOSED, unclosed);
        }
    }
}
