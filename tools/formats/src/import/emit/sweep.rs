//! Turns one thread's intervals into the well-nested sequence that a sink takes.
//!
//! The path at a time consists of the ranges with `start <= time < end`, and the innermost is the
//! one that started last. [`Role`] says what happens to ranges that don't nest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use kernscope_trace::{
    BackendId, Call, CallKind, Entry, FrameRun, HostEvent, Memory, Operator, Outcome, Record,
    ScopeId, SiteKind, SpanKind, StackId, StringId, ThreadId,
};
use rustc_hash::FxHashSet;

use super::autograd::{CallerLog, Callers};
use super::backward::{self, Linker};
use super::python_stack::PythonStack;
use super::sink::ProcessSink;
use super::stack::{Range, Role, Stack};
use crate::import::error::Result;
use crate::import::model::{Event, EventKind, LocationId, OPEN, Pass, SiteKey, Thread};
use crate::import::names::EMPTY;

/// How a thread relates to the autograd threads of its process.
pub enum Relation<'a> {
    /// The process has none.
    None,
    /// It may call `backward`, so the sweep lists its scopes.
    Caller(&'a mut CallerLog),
    /// It is one, so its outermost ranges go under the caller's scope.
    Autograd(&'a Callers),
}

struct OpenCall {
    key: (BackendId, u64),
    end_ns: i64,
    outcome: Outcome,
}

/// A stack, and the names of the ranges that are tasks on it.
struct Nesting<'a> {
    stack: Stack,
    tasks: &'a FxHashSet<StringId>,
}

impl<'a> Nesting<'a> {
    fn new(tasks: &'a FxHashSet<StringId>) -> Self {
        Self { stack: Stack::default(), tasks }
    }

    fn role(&self, event: &Event) -> Role {
        match event.kind {
            _ if self.tasks.contains(&event.name) => Role::Task,
            EventKind::Step(_) | EventKind::OperatorStep(_) => Role::Step,
            _ => Role::Plain,
        }
    }
}

pub struct Sweep<'a, 'b> {
    sink: &'a mut ProcessSink<'b>,
    thread: ThreadId,
    relation: Relation<'a>,
    linker: &'a mut Linker,
    scopes: Nesting<'a>,
    /// The scopes with the framework's operators among them. `None` if there are no operators.
    with_operators: Option<Nesting<'a>>,
    python: PythonStack,
    call: Option<OpenCall>,
    /// The end and the ID of each open span.
    spans: BinaryHeap<Reverse<(i64, u64)>>,
    too_deep: u64,
}

/// Emits a thread's events, which are sorted, and returns how many ranges were nested too deeply.
pub fn sweep<'a>(
    sink: &'a mut ProcessSink<'_>,
    thread: ThreadId,
    Thread { events, tasks, .. }: &'a Thread,
    relation: Relation<'a>,
    linker: &'a mut Linker,
) -> Result<u64> {
    let only_ranges = sink.takes_only_ranges();
    let mut sweep = Sweep {
        sink,
        thread,
        relation,
        linker,
        scopes: Nesting::new(&tasks.among_scopes),
        with_operators: tasks.among_operators.as_ref().filter(|_| !only_ranges).map(Nesting::new),
        python: PythonStack::default(),
        call: None,
        spans: BinaryHeap::new(),
        too_deep: 0,
    };
    for (index, event) in events.iter().enumerate() {
        if only_ranges && !event.kind.is_range() {
            continue;
        }
        sweep.advance(event.start_ns)?;
        sweep.event(event, &events[index + 1..])?;
    }
    sweep.advance(OPEN - 1)?;
    Ok(sweep.too_deep)
}

impl Relation<'_> {
    /// The path under which a range is pushed onto `stack` at `time_ns`.
    fn parent(&self, stack: &Stack, time_ns: i64) -> ScopeId {
        stack.scope().unwrap_or_else(|| match self {
            Self::Autograd(callers) => callers.scope_at(time_ns),
            Self::None | Self::Caller(_) => ScopeId::ROOT,
        })
    }
}

impl Sweep<'_, '_> {
    fn event(&mut self, event: &Event, later: &[Event]) -> Result<()> {
        let site = |location, kind| SiteKey { name: event.name, location, kind };
        match event.kind {
            EventKind::Scope { location, arguments } => {
                let site = site(location, SiteKind::User);
                if self.begin_scope(event, Some(site))? {
                    self.sink.arguments(self.thread, event.start_ns, arguments);
                }
                self.scope_among_operators(event, site)?;
            }
            EventKind::Step(number) => {
                let site = site(LocationId::NONE, SiteKind::User);
                if self.begin_scope(event, Some(site))? {
                    self.sink.host(self.thread, event.start_ns, HostEvent::Step(number));
                }
                self.scope_among_operators(event, site)?;
            }
            EventKind::Operator { arguments, pass } => {
                let is_leaf = later.first().is_none_or(|next| next.start_ns >= event.end_ns);
                self.operator(event, arguments, pass, is_leaf)?;
            }
            EventKind::PythonCall => self.python_call(event, later)?,
            EventKind::Flow { id, at_forward } => {
                self.linker.flow(self.thread, self.sink.unix_ns(event.start_ns), id, at_forward);
            }
            EventKind::OperatorStep(number) => {
                if self.begin_scope(event, None)? {
                    self.sink.host(self.thread, event.start_ns, HostEvent::Step(number));
                }
                if self.with_operators.is_some() {
                    self.operator(event, EMPTY, None, false)?;
                }
            }
            EventKind::Span(path) => {
                let scope = self.sink.span_path(path)?;
                self.start_span(event, scope, SpanKind::Movable);
            }
            EventKind::Call { backend, correlation, kind, outcome } => {
                self.begin_call(event, (backend, correlation), kind, outcome);
            }
            EventKind::Memory(index) => {
                let memory = self.sink.trace.memory[index];
                let memory = Memory {
                    time_ns: self.sink.unix_ns(memory.time_ns),
                    thread: Some(self.thread),
                    scope: self.current_scope(),
                    device: memory.device.map(|device| self.sink.device(device)),
                    ..memory
                };
                self.sink.record(Record::Memory(memory));
            }
        }
        Ok(())
    }

    fn current_scope(&self) -> ScopeId {
        self.scopes.stack.scope().unwrap_or(ScopeId::ROOT)
    }

    fn current_stack(&mut self, time_ns: i64) -> StackId {
        self.python.at(time_ns).unwrap_or_else(|| match self.relation {
            Relation::Autograd(callers) => callers.stack_at(time_ns),
            Relation::None | Relation::Caller(_) => StackId::ROOT,
        })
    }

    fn python_call(&mut self, event: &Event, later: &[Event]) -> Result<()> {
        let (thread, start_ns) = (self.thread, event.start_ns);
        let caller = self.current_stack(start_ns);
        let Some((stack, end_ns)) = self.python.push(caller, event, later, self.sink)? else {
            return Ok(());
        };
        if let Relation::Caller(log) = &mut self.relation {
            log.python_call(
                self.sink.trace.names.get(event.name),
                (start_ns, end_ns),
                thread,
                stack,
            );
        }
        let run = FrameRun {
            thread,
            scope: self.relation.parent(&self.scopes.stack, start_ns),
            stack,
            start_ns: self.sink.unix_ns(start_ns),
            duration_ns: end_ns.abs_diff(start_ns),
        };
        self.sink.record(Record::FrameRun(run));
        Ok(())
    }

    /// Begins a range that has just started. Returns false if it is nested too deeply.
    fn begin_scope(&mut self, event: &Event, site: Option<SiteKey>) -> Result<bool> {
        let role = self.scopes.role(event);
        let mut range = Range::new(event.end_ns, site, role);
        let suspended = self.scopes.stack.suspend_for(&mut range);
        self.end_scopes(suspended, event.start_ns);
        // A task is recorded like a future: a span for its life, and ranges for its turns.
        if let Some(site) = site.filter(|_| role == Role::Task && !self.scopes.stack.is_full()) {
            let parent = self.relation.parent(&self.scopes.stack, event.start_ns);
            let scope = self.sink.scope(parent, site)?;
            self.start_span(event, scope, SpanKind::Future);
        }
        let entry = if site.is_some() { Entry::Call } else { Entry::Resume };
        self.push_scope(range, event.start_ns, entry)
    }

    fn push_scope(&mut self, range: Range, time_ns: i64, entry: Entry) -> Result<bool> {
        if self.scopes.stack.is_full() {
            self.too_deep += 1;
            return Ok(false);
        }
        let parent = self.relation.parent(&self.scopes.stack, time_ns);
        let scope = self.scopes.stack.push(range, parent, self.sink)?;
        self.sink.host(self.thread, time_ns, HostEvent::Begin(scope, entry));
        self.list_scope_change(time_ns);
        Ok(true)
    }

    /// Reports the ends of `count` ranges that have been taken off the stack.
    fn end_scopes(&mut self, count: usize, time_ns: i64) {
        for _ in 0..count {
            self.sink.host(self.thread, time_ns, HostEvent::End);
        }
        if count > 0 {
            self.list_scope_change(time_ns);
        }
    }

    fn list_scope_change(&mut self, time_ns: i64) {
        let scope = self.current_scope();
        if let Relation::Caller(log) = &mut self.relation {
            log.scope(time_ns, self.thread, scope);
        }
    }

    /// Returns the range's path among the operators, unless it is nested too deeply. A leaf ends
    /// before the next event, so it need not go on the stack.
    #[inline(always)]
    fn nest_among_operators(
        &mut self,
        event: &Event,
        site: SiteKey,
        is_leaf: bool,
    ) -> Result<Option<ScopeId>> {
        let Some(nesting) = &mut self.with_operators else { return Ok(None) };
        let role = nesting.role(event);
        // Nearly every operator takes this shorter way.
        if role == Role::Plain && !nesting.stack.is_full() {
            let parent = self.relation.parent(&nesting.stack, event.start_ns);
            let scope = self.sink.scope(parent, site)?;
            if !is_leaf {
                nesting.stack.push_path(Range::new(event.end_ns, Some(site), role), scope);
            }
            return Ok(Some(scope));
        }
        let mut range = Range::new(event.end_ns, Some(site), role);
        nesting.stack.suspend_for(&mut range);
        if nesting.stack.is_full() {
            return Ok(None);
        }
        let parent = self.relation.parent(&nesting.stack, event.start_ns);
        nesting.stack.push(range, parent, self.sink).map(Some)
    }

    /// A scope inside an operator has a path there that its range doesn't have, so it is recorded
    /// as a run of that path too.
    fn scope_among_operators(&mut self, event: &Event, site: SiteKey) -> Result<()> {
        if let Some(path) = self.nest_among_operators(event, site, false)?
            && self.current_operator().is_some()
        {
            self.record_run(event, path, EMPTY);
        }
        Ok(())
    }

    fn current_operator(&self) -> Option<ScopeId> {
        self.with_operators.as_ref()?.stack.operator()
    }

    #[inline(always)]
    fn operator(
        &mut self,
        event: &Event,
        arguments: StringId,
        pass: Option<Pass>,
        is_leaf: bool,
    ) -> Result<()> {
        let site =
            SiteKey { name: event.name, location: LocationId::NONE, kind: SiteKind::Operator };
        let Some(scope) = self.nest_among_operators(event, site, is_leaf)? else {
            self.too_deep += 1;
            return Ok(());
        };
        if let Some(pass) = pass {
            let [start_ns, end_ns] =
                [event.start_ns, event.known_end_ns()].map(|time_ns| self.sink.unix_ns(time_ns));
            let stack = self.current_stack(event.start_ns);
            let run = backward::Run { thread: self.thread, start_ns, end_ns, path: scope, stack };
            self.linker.operator(pass, run);
        }
        self.record_run(event, scope, arguments);
        Ok(())
    }

    #[inline]
    fn record_run(&mut self, event: &Event, scope: ScopeId, arguments: StringId) {
        let operator = Operator {
            thread: self.thread,
            scope,
            start_ns: self.sink.unix_ns(event.start_ns),
            duration_ns: event.known_end_ns().abs_diff(event.start_ns),
            arguments: (arguments != EMPTY).then(|| self.sink.string(arguments)),
        };
        self.sink.operator(&operator);
    }

    fn start_span(&mut self, event: &Event, scope: ScopeId, kind: SpanKind) {
        let id = self.sink.next_span_id();
        self.sink.host(self.thread, event.start_ns, HostEvent::SpanStart { id, scope, kind });
        self.spans.push(Reverse((event.end_ns, id)));
    }

    fn begin_call(
        &mut self,
        event: &Event,
        key: (BackendId, u64),
        kind: CallKind,
        outcome: Outcome,
    ) {
        // A runtime call shares its ID with the driver calls that it makes.
        if self.call.as_ref().is_some_and(|open| open.key == key) {
            return;
        }
        self.end_call(event.start_ns);
        let call = Call {
            backend: self.sink.backend(key.0),
            correlation: key.1,
            api: self.sink.string(event.name),
            kind,
            scope: self.current_scope(),
            operator: self.current_operator(),
            origin: None,
        };
        self.sink.host(self.thread, event.start_ns, HostEvent::Call(call));
        let stack = self.current_stack(event.start_ns);
        if stack != StackId::ROOT {
            self.sink.host(self.thread, event.start_ns, HostEvent::CallStack(stack));
        }
        self.call = Some(OpenCall { key, end_ns: event.end_ns, outcome });
    }

    fn end_call(&mut self, time_ns: i64) {
        if let Some(call) = self.call.take() {
            self.sink.host(self.thread, time_ns, HostEvent::CallEnd(call.outcome));
        }
    }

    /// Ends whatever ends by `time_ns`.
    #[inline(always)]
    fn advance(&mut self, time_ns: i64) -> Result<()> {
        while let end_ns = self.next_end_ns()
            && end_ns <= time_ns
            && end_ns != OPEN
        {
            self.end_next(end_ns)?;
        }
        let Some(Nesting { stack, .. }) = &mut self.with_operators else { return Ok(()) };
        stack.pop_ended(time_ns);
        if !stack.has_end_by(time_ns) {
            return Ok(());
        }
        for range in stack.close(time_ns).1 {
            if !stack.is_full() {
                stack.push(range, self.relation.parent(stack, time_ns), self.sink)?;
            }
        }
        Ok(())
    }

    /// When the next call, scope or span ends.
    #[inline(always)]
    fn next_end_ns(&self) -> i64 {
        let call_end = self.call.as_ref().map_or(OPEN, |call| call.end_ns);
        let scope_end = self.scopes.stack.first_end_ns().unwrap_or(OPEN);
        let span_end = self.spans.peek().map_or(OPEN, |&Reverse((end_ns, _))| end_ns);
        call_end.min(scope_end).min(span_end)
    }

    /// Ends the call, or else the scopes, or else a span that ends at `end_ns`.
    fn end_next(&mut self, end_ns: i64) -> Result<()> {
        if self.call.as_ref().is_some_and(|call| call.end_ns == end_ns) {
            self.end_call(end_ns);
        } else if self.scopes.stack.first_end_ns() == Some(end_ns) {
            let popped = self.scopes.stack.pop_ended(end_ns);
            let (closed, resumed) = self.scopes.stack.close(end_ns);
            self.end_scopes(popped + closed, end_ns);
            for range in resumed {
                self.push_scope(range, end_ns, Entry::Resume)?;
            }
        } else if let Some(Reverse((_, id))) = self.spans.pop() {
            self.sink.host(self.thread, end_ns, HostEvent::SpanEnd(id));
        }
        Ok(())
    }
}
