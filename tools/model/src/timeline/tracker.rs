//! Turning raw host events into finished ranges, spans and marks.

use kernscope_trace::{Declaration, Entry, HostEvent, ScopeId, StringId, ThreadId, Value};
use rustc_hash::FxHashMap;

use super::{Argument, Declared, Mark, Range, Span, Visitor};
use crate::join::ScopeNode;
use crate::table::slot;

/// A repeated key is looked for among this many arguments, so that adding one takes bounded time.
const SEARCHED_ARGUMENTS: usize = 256;

/// Follows the threads of one process. Its memory depends on what is open at one time, and not on
/// the length of the trace.
#[derive(Debug, Default)]
pub(crate) struct Tracker {
    threads: Vec<ThreadState>,
    /// The two ends of a span may be on different threads, so either may be read first.
    half_spans: FxHashMap<u64, HalfSpan>,
}

#[derive(Debug)]
enum HalfSpan {
    Start(Span),
    End(i64),
}

#[derive(Debug, Default)]
struct ThreadState {
    /// The innermost scope, and since when it has been that.
    current: ScopeNode,
    since_ns: i64,
    open: Vec<OpenRange>,
    /// The last mark, while arguments may still follow it.
    mark: Option<Mark>,
    mark_arguments: Vec<Argument>,
    /// By depth: the arguments of the open ranges. It grows only when there are any.
    range_arguments: Vec<Vec<Argument>>,
}

/// What a [`Range`] needs that isn't known when it ends. Its scope is the thread's current one then.
#[derive(Debug)]
struct OpenRange {
    start_ns: i64,
    step: Option<u64>,
    outer: ScopeNode,
    entry: Entry,
}

impl Tracker {
    /// Takes the next event of a thread. `node_of` gives the node for a scope's ID.
    #[inline(always)]
    pub fn event<V: Visitor>(
        &mut self,
        thread: ThreadId,
        time_ns: i64,
        event: &HostEvent<'_>,
        node_of: impl FnOnce(ScopeId) -> ScopeNode,
        visitor: &mut V,
    ) {
        let state = slot(&mut self.threads, thread.index());
        if V::ARGUMENTS {
            if let HostEvent::Arg(key, value) = *event {
                return state.add_argument(key, value);
            }
            state.flush_mark(visitor);
        }
        match *event {
            HostEvent::Begin(id, entry) => {
                state.begin(thread, time_ns, node_of(id), entry, visitor)
            }
            HostEvent::End => state.end(thread, time_ns, false, visitor),
            HostEvent::Step(number) => {
                if let Some(range) = state.open.last_mut()
                    && range.step.is_none()
                {
                    range.step = Some(number);
                    visitor.step(thread, number);
                }
            }
            HostEvent::Mark(id) => {
                state.mark = Some(Mark { thread, scope: node_of(id), time_ns });

                if !V::ARGUMENTS {
                    state.flush_mark(visitor);
                }
            }
            HostEvent::SpanStart { id, scope, kind } => {
                let (scope, start_ns, end_ns) = (node_of(scope), time_ns, time_ns);
                let span = Span { thread, scope, kind, start_ns, end_ns, unfinished: false };
                self.pair_span(id, HalfSpan::Start(span), visitor);
            }
            HostEvent::SpanEnd(id) => self.pair_span(id, HalfSpan::End(time_ns), visitor),
            HostEvent::Call(ref call) if V::CALLS => visitor.call_begin(thread, time_ns, call),
            HostEvent::CallEnd(_) if V::CALLS => visitor.call_end(thread, time_ns),
            HostEvent::Work(Declaration { work, scope, withdrawn }) => {
                visitor.work(&Declared { thread, scope: node_of(scope), time_ns, work, withdrawn });
            }
            HostEvent::Arg(..)
            | HostEvent::Counter(..)
            | HostEvent::Call(_)
            | HostEvent::CallEnd(_)
            | HostEvent::CallAlias(_)
            | HostEvent::CallStack(_) => {}
        }
    }

    fn pair_span(&mut self, id: u64, half: HalfSpan, visitor: &mut impl Visitor) {
        match (self.half_spans.remove(&id), half) {
            (Some(HalfSpan::Start(span)), HalfSpan::End(end_ns))
            | (Some(HalfSpan::End(end_ns)), HalfSpan::Start(span)) => {
                visitor.span(&Span { end_ns: end_ns.max(span.start_ns), ..span });
            }
            (_, half) => {
                self.half_spans.insert(id, half);
            }
        }
    }

    /// Ends whatever is still open at `end_ns`, the end of the trace.
    pub fn finish(self, end_ns: i64, visitor: &mut impl Visitor) {
        for (thread, mut state) in (0..).map(ThreadId).zip(self.threads) {
            state.flush_mark(visitor);
            while !state.open.is_empty() {
                state.end(thread, end_ns, true, visitor);
            }
        }
        let mut alive = Vec::new();
        for (id, half) in self.half_spans {
            if let HalfSpan::Start(span) = half {
                alive.push((id, span));
            }
        }
        alive.sort_unstable_by_key(|&(id, span)| (span.start_ns, id));
        for (_, span) in alive {
            visitor.span(&Span { end_ns: end_ns.max(span.start_ns), unfinished: true, ..span });
        }
    }
}

impl ThreadState {
    #[inline(always)]
    fn begin(
        &mut self,
        thread: ThreadId,
        time_ns: i64,
        scope: ScopeNode,
        entry: Entry,
        visitor: &mut impl Visitor,
    ) {
        let range = Range {
            thread,
            scope,
            outer: self.current,
            depth: self.open.len() as u32,
            entry,
            start_ns: time_ns,
            end_ns: time_ns,
            step: None,
            unfinished: false,
        };
        self.switch_to(scope, thread, time_ns, visitor);
        visitor.begin(&range);
        self.open.push(OpenRange { start_ns: time_ns, step: None, outer: range.outer, entry });
    }

    #[inline(always)]
    fn end<V: Visitor>(
        &mut self,
        thread: ThreadId,
        end_ns: i64,
        unfinished: bool,
        visitor: &mut V,
    ) {
        let Some(OpenRange { start_ns, step, outer, entry }) = self.open.pop() else { return };
        let (scope, depth, end_ns) = (self.current, self.open.len() as u32, end_ns.max(start_ns));
        let range =
            Range { thread, scope, outer, depth, entry, start_ns, end_ns, step, unfinished };
        self.switch_to(outer, thread, end_ns, visitor);
        if V::ARGUMENTS
            && let Some(arguments) = self.range_arguments.get_mut(depth as usize)
        {
            visitor.range(&range, arguments);
            arguments.clear();
        } else {
            visitor.range(&range, &[]);
        }
    }

    /// Makes `scope` the current one, and reports the interval of the previous one.
    #[inline(always)]
    fn switch_to(
        &mut self,
        scope: ScopeNode,
        thread: ThreadId,
        time_ns: i64,
        visitor: &mut impl Visitor,
    ) {
        if self.current != ScopeNode::ROOT && self.since_ns < time_ns {
            visitor.current(thread, self.current, self.since_ns, time_ns);
        }
        (self.current, self.since_ns) = (scope, time_ns);
    }

    /// Gives an argument to the last mark, or else to the innermost range. A later value of the
    /// same key replaces the earlier one.
    fn add_argument(&mut self, key: StringId, value: Value<'_>) {
        let arguments = match (self.mark, self.open.len().checked_sub(1)) {
            (Some(_), _) => &mut self.mark_arguments,
            (None, Some(depth)) => slot(&mut self.range_arguments, depth),
            (None, None) => return,
        };
        match arguments.iter_mut().take(SEARCHED_ARGUMENTS).find(|earlier| earlier.key == key) {
            Some(earlier) => earlier.value = value.into(),
            None => arguments.push(Argument { key, value: value.into() }),
        }
    }

    #[inline]
    fn flush_mark(&mut self, visitor: &mut impl Visitor) {
        if let Some(mark) = self.mark.take() {
            visitor.mark(&mark, &self.mark_arguments);
            self.mark_arguments.clear();
        }
    }
}
