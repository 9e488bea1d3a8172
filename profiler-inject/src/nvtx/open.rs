//! A thread's open NVTX ranges, and what each has done to the thread.
//!
//! NVTX has a stack for each domain, and a thread has one path. So when a range closes below others,
//! those carry on under the shorter path, as they do in an import of Nsight's recording.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_core::thread::keyed::{self, Parent};
use kernscope_core::thread::{self, Ticket, plain};
use kernscope_core::trace::{SiteId, Value, cause};
use kernscope_core::{Entered, Range, backend, is_forked_child, resume_child};
use kernscope_formats::nvtx_title;

use super::event::Event;
use super::names::{Domain, Label, Meaning, domain_id};
use super::xla;

/// The most ranges that a thread keeps open. Deeper pushes are only counted, so that a program which
/// never pops uses bounded memory.
const MAX_OPEN: usize = 1 << 10;
/// Sets our keys apart from those of `tracing` spans.
const KEY_TAG: u64 = 0x4E56 << 48;
/// The cause under which a push with no pop is counted.
const UNCLOSED: &str = "nvtx_unclosed";

/// What closes a range: a pop in a domain, or an end with a range ID.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Closer(u64);

impl Closer {
    /// A domain's ID is an address, which never has this bit.
    const END: u64 = 1 << 63;

    #[inline(always)]
    pub fn pop(domain: Option<&'static Domain>) -> Self {
        Self(domain_id(domain) as u64)
    }

    pub fn end(id: u64) -> Self {
        Self(Self::END | id)
    }

    fn range_id(self) -> Option<u64> {
        self.0.checked_sub(Self::END)
    }
}

/// An open range. It is `Copy`, so that the compiler moves it field by field and not through the stack.
#[derive(Clone, Copy)]
struct Open {
    label: &'static Label,
    closer: Closer,
    /// The ticket of a scope with no arguments. Any other range has an [`Effect`] instead.
    ticket: Option<Ticket>,
    /// How many ranges of the same closer are below it.
    depth: u16,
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

pub struct OpenRanges {
    open: Vec<Open>,
    /// The effect of each open range that has no ticket, in the same order.
    effects: Vec<Effect>,
    /// The pushes that found `open` full, and are still to be popped.
    too_deep: u64,
    last_key: u64,
}

impl OpenRanges {
    pub const fn new() -> Self {
        Self { open: Vec::new(), effects: Vec::new(), too_deep: 0, last_key: 0 }
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.open.len() == MAX_OPEN
    }

    /// The label and the ID of each start/end range, innermost first.
    pub fn started(&self) -> impl Iterator<Item = (&'static Label, u64)> {
        self.open.iter().rev().filter_map(|open| Some((open.label, open.closer.range_id()?)))
    }

    /// Opens a range, and returns its depth among those of `closer`.
    #[inline(always)]
    pub fn push(
        &mut self,
        label: &'static Label,
        closer: Closer,
        event: Event<'_>,
    ) -> Option<c_int> {
        if self.is_full() {
            self.count_too_deep();
            return None;
        }
        let ticket = match label.meaning {
            Meaning::Scope(site) if event.payload.is_none() && !event.has_details(label) => {
                Some(plain::open(site))
            }
            _ => {
                std::hint::cold_path();
                self.add_effect(label, event);
                None
            }
        };
        let below = self.open.iter().rfind(|open| open.closer == closer);
        let depth = below.map_or(0, |open| open.depth + 1);
        self.open.push(Open { label, closer, ticket, depth, is_of_child: is_forked_child() });
        Some(depth.into())
    }

    #[cold]
    fn count_too_deep(&mut self) {
        self.too_deep += 1;
        backend::lost(cause::TOO_DEEP, 1);
    }

    /// Takes the pop of a push that was only counted, if there is one.
    #[inline(always)]
    pub fn pop_too_deep(&mut self) -> bool {
        self.too_deep.checked_sub(1).inspect(|&left| self.too_deep = left).is_some()
    }

    #[inline(never)]
    fn add_effect(&mut self, label: &'static Label, event: Event<'_>) {
        let effect = match label.meaning {
            Meaning::Scope(site) if event.has_details(label) => self.open_with_sizes(site, event),
            Meaning::Scope(site) => Effect::Scope { _range: event.annotation(site).range() },
            Meaning::XlaOp => {
                Effect::XlaOp { _op: xla::open(domain_id(event.style.domain), label.name) }
            }
        };
        self.effects.push(effect);
    }

    /// Keeps the shapes that PyTorch puts in a title, as an argument of the range.
    fn open_with_sizes(&mut self, site: SiteId, event: Event<'_>) -> Effect {
        self.last_key += 1;
        let key = KEY_TAG ^ self.last_key;
        let ticket = keyed::open(key, Parent::current(), site, None, event.payload);
        if let Some(sizes) = str::from_utf8(event.title.bytes()).ok().and_then(nvtx_title::sizes) {
            thread::argument(ticket, backend::name("sizes"), Value::Text(sizes));
        }
        Effect::ScopeWithSizes { _range: KeyedRange(key) }
    }

    /// Closes the innermost range of `closer`, if there is one, and returns its depth.
    #[inline(always)]
    pub fn close(&mut self, closer: Closer) -> Option<c_int> {
        match self.open.last() {
            Some(&Open { closer: innermost, ticket: Some(ticket), depth, .. })
                if innermost == closer =>
            {
                self.open.pop();
                plain::close(ticket);
                Some(depth.into())
            }
            _ => self.search_and_close(closer),
        }
    }

    #[inline(never)]
    fn search_and_close(&mut self, closer: Closer) -> Option<c_int> {
        let at = self.open.iter().rposition(|open| open.closer == closer)?;
        let depth = self.open[at].depth;
        if at + 1 == self.open.len() {
            self.take_innermost();
        } else {
            self.close_below_others(at);
        }
        Some(depth.into())
    }

    /// Takes the innermost range off the list. A scope closes at once, and an XLA op when the
    /// returned effect is dropped.
    fn take_innermost(&mut self) -> Option<(Open, Option<Effect>)> {
        let open = self.open.pop()?;
        if let Some(ticket) = open.ticket {
            plain::close(ticket);
            return Some((open, None));
        }
        Some((open, self.effects.pop().filter(|effect| matches!(effect, Effect::XlaOp { .. }))))
    }

    #[cold]
    fn close_below_others(&mut self, at: usize) {
        let mut taken: Vec<_> =
            (at..self.open.len()).filter_map(|_| self.take_innermost()).collect();
        for (open, _) in taken.iter().filter(|(open, _)| open.closer.range_id().is_some()) {
            open.label.is_span.store(true, Relaxed);
        }
        taken.pop();
        for (open, op) in taken.into_iter().rev() {
            self.effects.extend(match open.label.meaning {
                Meaning::Scope(site) => Some(Effect::Resumed { _entered: resume_child(site) }),
                Meaning::XlaOp => op,
            });
            self.open.push(Open { ticket: None, ..open });
        }
    }
}

/// A thread that exits closes what it has left open.
impl Drop for OpenRanges {
    fn drop(&mut self) {
        let mut unclosed = self.too_deep;
        while let Some((open, _)) = self.take_innermost() {
            // A forked child need not close its parent's ranges, and any thread may end a started one.
            if open.is_of_child == is_forked_child() && open.closer.range_id().is_none() {
                unclosed += 1;
            }
        }
        if unclosed > 0 {
            backend::lost(UNCLOSED, unclosed);
        }
    }
}
