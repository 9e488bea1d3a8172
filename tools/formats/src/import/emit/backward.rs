//! Links each of PyTorch's backward operators to its forward operator.
//!
//! The two share a sequence number. Several forward operators may carry one number, because it only
//! advances when an operator joins the autograd graph: that operator is the last of them to start.
//! Each thread counts by itself, so a number is ambiguous when several threads run forward
//! operators, as they do under checkpointing. A flow, which newer traces have, settles that.

use kernscope_trace::{BackwardRun, ScopeId, StackId, ThreadId};
use rustc_hash::FxHashMap;

use crate::import::model::Pass;

/// One run of an operator that has a sequence number.
#[derive(Clone, Copy)]
pub struct Run {
    pub thread: ThreadId,
    pub start_ns: i64,
    pub end_ns: i64,
    /// Its path among the operators.
    pub path: ScopeId,
    pub stack: StackId,
}

struct Backward {
    run: Run,
    number: u32,
    flow: Option<u64>,
}

/// Takes the numbered operators and the flows of one process, thread after thread in time order.
#[derive(Default)]
pub struct Linker {
    forward: Vec<(u32, Run)>,
    backward: Vec<Backward>,
    /// The forward operator at the start of each flow.
    flows: FxHashMap<u64, Run>,
}

impl Linker {
    pub fn operator(&mut self, pass: Pass, run: Run) {
        match pass {
            Pass::Forward(number) => self.forward.push((number, run)),
            // The engine's `evaluate_function` holds the operator proper, which has its number too.
            Pass::Backward(number)
                if self
                    .open_backward(run.thread, run.start_ns)
                    .is_some_and(|outer| outer.number == number) => {}
            Pass::Backward(number) => self.backward.push(Backward { run, number, flow: None }),
        }
    }

    /// Takes one end of a flow, which comes after the operator that it points to.
    pub fn flow(&mut self, thread: ThreadId, time_ns: i64, id: u64, at_forward: bool) {
        if !at_forward {
            if let Some(backward) = self.open_backward(thread, time_ns) {
                backward.flow = Some(id);
            }
        } else if let Some(&(_, run)) = self.forward.last()
            && run.thread == thread
            && time_ns <= run.end_ns
        {
            self.flows.insert(id, run);
        }
    }

    /// The latest backward operator, if it is still running on `thread`.
    fn open_backward(&mut self, thread: ThreadId, time_ns: i64) -> Option<&mut Backward> {
        self.backward
            .last_mut()
            .filter(|last| last.run.thread == thread && time_ns < last.run.end_ns)
    }

    /// The backward operators that have a forward operator in the trace.
    pub fn finish(mut self) -> Vec<BackwardRun> {
        // The sort is stable, so the innermost of the operators that start together stays last.
        self.forward.sort_by_key(|(number, run)| (*number, run.start_ns));
        let link = |backward: &Backward| {
            let forward = self.forward_of(backward)?;
            let Run { thread, start_ns, end_ns, .. } = backward.run;
            Some(BackwardRun {
                thread,
                start_ns,
                end_ns,
                forward: forward.path,
                forward_stack: forward.stack,
            })
        };
        let linked: Vec<_> = self.backward.iter().filter_map(link).collect();
        linked.chunk_by(|a, b| a.thread == b.thread).flat_map(without_overlaps).collect()
    }

    fn forward_of(&self, backward: &Backward) -> Option<&Run> {
        backward.flow.and_then(|id| self.flows.get(&id)).or_else(|| {
            let key = (backward.number, backward.run.start_ns);
            let earlier =
                self.forward.partition_point(|(number, run)| (*number, run.start_ns) < key);
            let (number, run) = self.forward[..earlier].last()?;
            (*number == backward.number).then_some(run)
        })
    }
}

/// Cuts one thread's runs, which are sorted by start, so that each instant belongs to the innermost.
/// Reentrant checkpointing runs a whole backward pass inside one backward operator.
fn without_overlaps(runs: &[BackwardRun]) -> Vec<BackwardRun> {
    let (mut pieces, mut open) = (Vec::new(), Vec::<BackwardRun>::new());
    let mut now_ns = i64::MIN;
    for next in runs.iter().map(Some).chain([None]) {
        let until_ns = next.map_or(i64::MAX, |run| run.start_ns);
        while let Some(&innermost) = open.last() {
            let end_ns = innermost.end_ns.min(until_ns);
            if now_ns < end_ns {
                pieces.push(BackwardRun { start_ns: now_ns, end_ns, ..innermost });
                now_ns = end_ns;
            }
            if innermost.end_ns > until_ns {
                break;
            }
            open.pop();
        }
        now_ns = until_ns;
        open.extend(next);
    }
    pieces
}
