//! Nests the ranges of PyTorch's autograd threads under the scope and the function that called `backward`.
//!
//! The caller blocks while an autograd thread works for it, and nothing in a trace links the two.
//! So the caller is inferred: it is the only other thread that has a scope open, or whose Python
//! stack is inside the engine.

use kernscope_trace::{Producer, ScopeId, StackId, ThreadId};
use rustc_hash::FxHashMap;

use crate::import::model::{EventKind, Thread, Trace};

/// How the outermost ranges of an autograd thread begin. Old versions have only `AddBackward0`.
const PREFIXES: [&str; 3] = ["autograd::engine::", "torch::autograd::", "## Call CompiledFxGraph"];

/// Whether most of the thread's outermost ranges are the autograd engine's. Its events are sorted.
pub fn is_autograd_thread(trace: &Trace, thread: &Thread) -> bool {
    if trace.common.made_by() == Producer::Xla {
        return false;
    }
    // On the CPU, the backward pass runs on the thread that calls it.
    if trace.processes.get(&thread.process).is_some_and(|info| info.pid == thread.info.os_id) {
        return false;
    }
    let (mut outermost, mut of_autograd, mut covered_until_ns) = (0, 0, i64::MIN);
    let mut known = FxHashMap::default();
    for event in &thread.events {
        match event.kind {
            EventKind::Step(_) | EventKind::OperatorStep(_) => return false,
            EventKind::Scope { .. } | EventKind::Operator { .. }
                if event.start_ns >= covered_until_ns =>
            {
                let is_autograd = *known
                    .entry(event.name)
                    .or_insert_with(|| is_autograd_name(trace.names.get(event.name)));
                outermost += 1;
                of_autograd += usize::from(is_autograd);
                covered_until_ns = event.end_ns;
            }
            _ => {}
        }
    }
    of_autograd * 2 > outermost
}

fn is_autograd_name(name: &str) -> bool {
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with("Backward")
}

/// From this time on, this thread has this ID, or none if it is 0.
type Change = (i64, ThreadId, u32);

/// What the threads that may call `backward` did, in any order of threads.
#[derive(Default)]
pub struct CallerLog {
    scopes: Vec<Change>,
    stacks: Vec<Change>,
}

impl CallerLog {
    pub fn scope(&mut self, time_ns: i64, thread: ThreadId, scope: ScopeId) {
        self.scopes.push((time_ns, thread, scope.0));
    }

    /// Takes any Python call, and keeps those that wait for the autograd engine.
    pub fn python_call(
        &mut self,
        name: &str,
        (start_ns, end_ns): (i64, i64),
        thread: ThreadId,
        stack: StackId,
    ) {
        if name == "<built-in method run_backward" {
            self.stacks.extend([(start_ns, thread, stack.0), (end_ns, thread, 0)]);
        }
    }
}

/// The scope and the Python stack of the thread that called `backward`, over time.
pub struct Callers {
    scopes: SoleId,
    stacks: SoleId,
}

impl Callers {
    pub fn new(log: CallerLog) -> Self {
        Self { scopes: SoleId::new(log.scopes), stacks: SoleId::new(log.stacks) }
    }

    pub fn scope_at(&self, time_ns: i64) -> ScopeId {
        ScopeId(self.scopes.at(time_ns))
    }

    pub fn stack_at(&self, time_ns: i64) -> StackId {
        StackId(self.stacks.at(time_ns))
    }
}

/// The ID of the only thread that has one, over time. It is 0 if none has, or several.
struct SoleId(Vec<(i64, u32)>);

impl SoleId {
    fn new(mut changes: Vec<Change>) -> Self {
        changes.sort_by_key(|&(time_ns, ..)| time_ns);
        let mut open = FxHashMap::default();
        // With one entry in `open`, the XOR of all its IDs is that entry's ID.
        let mut combined = 0;
        let sole = |(time_ns, thread, id): Change| {
            let previous = if id == 0 { open.remove(&thread) } else { open.insert(thread, id) };
            combined ^= previous.unwrap_or(0) ^ id;
            (time_ns, if open.len() == 1 { combined } else { 0 })
        };
        Self(changes.into_iter().map(sole).collect())
    }

    fn at(&self, time_ns: i64) -> u32 {
        let count = self.0.partition_point(|&(since_ns, _)| since_ns <= time_ns);
        self.0[..count].last().map_or(0, |&(_, id)| id)
    }
}
