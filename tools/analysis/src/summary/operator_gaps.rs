//! The time in which a PyTorch program that computes on the CPU runs no operator.
//!
//! Such a program has no device to be idle. Its operators are its work, so the gaps between them
//! are where it runs Python or waits.

use kernscope_model::intervals::{overlaps, union};
use kernscope_model::join::{Job, Joined, ScopeNode};
use kernscope_model::timeline::{OperatorRun, Visitor};
use kernscope_trace::{Producer, Source, SourceError, ThreadId};
use rustc_hash::FxHashMap;

use crate::names::is_host_collective;
use crate::stats::{add, length, sum};

/// The gaps of one process, as far as the filter keeps them.
#[derive(Debug, Clone)]
pub(crate) struct OperatorGaps {
    pub total_ns: u64,
    /// On the process's clock.
    pub longest: (i64, i64),
    /// By node: the part in which that was the innermost scope of the thread that runs the most
    /// operators. The root has the rest.
    pub by_scope: Vec<u64>,
    /// The same for functions.
    pub by_function: Vec<u64>,
}

/// The gaps of each process that has them, with its index. Only those processes are read again.
pub(crate) fn read(
    job: &Job,
    sources: &[&dyn Source],
) -> Result<Vec<(usize, OperatorGaps)>, SourceError> {
    let collectors = job.timelines(sources, |process| Collector::new(&job.processes[process]))?;
    Ok(collectors.into_iter().filter_map(|(at, found)| Some((at, found.finish()?))).collect())
}

#[derive(Default)]
struct Thread {
    /// The outermost operators.
    operators: Vec<(i64, i64)>,
    /// Each interval in which a scope was the innermost one.
    scopes: Vec<(ScopeNode, i64, i64)>,
}

struct Collector<'a> {
    joined: &'a Joined,
    threads: FxHashMap<ThreadId, Thread>,
    collectives: Vec<(i64, i64)>,
}

impl<'a> Collector<'a> {
    fn new(joined: &'a Joined) -> Option<Self> {
        let computes_on_cpu = joined.process.made_by() == Producer::PyTorch
            && joined.operator_host.len() > 1
            && joined.group_count() == 0
            && !joined.calls().any(|call| call.kind.expects_op());
        (computes_on_cpu && !joined.selection.is_by_scope()).then(|| Self {
            joined,
            threads: FxHashMap::default(),
            collectives: Vec::new(),
        })
    }

    fn finish(self) -> Option<OperatorGaps> {
        let joined = self.joined;
        let kept_ns = |(start_ns, end_ns)| joined.selection.overlap_ns(start_ns, end_ns);
        let gaps = self.gaps();
        let longest = gaps.iter().copied().max_by_key(|&gap| kept_ns(gap))?;
        let total_ns = sum(gaps.iter().copied().map(kept_ns));
        let gaps_in = |start_ns, end_ns| sum(overlaps(&gaps, start_ns, end_ns).map(kept_ns));
        let (&main, thread) = self.threads.iter().max_by_key(|&(&id, thread)| {
            (sum(thread.operators.iter().map(|run| length(run.0, run.1))), id)
        })?;

        let mut by_scope = vec![0; joined.scopes.nodes().len()];
        for &(scope, start_ns, end_ns) in &thread.scopes {
            add(&mut by_scope[joined.selection.fold(scope).index()], gaps_in(start_ns, end_ns));
        }
        let mut by_function = vec![0; joined.functions.nodes().len()];
        let mut in_callees = by_function.clone();
        for run in joined.frame_runs().filter(|run| run.thread == main) {
            let time_ns = gaps_in(run.start_ns, run.end_ns);
            add(&mut by_function[run.function.index()], time_ns);
            add(&mut in_callees[run.caller.index()], time_ns);
        }
        for (own_ns, callees_ns) in by_function.iter_mut().zip(in_callees) {
            *own_ns = own_ns.saturating_sub(callees_ns);
        }
        for by_node in [&mut by_scope, &mut by_function] {
            by_node[0] = total_ns.saturating_sub(sum(by_node[1..].iter().copied()));
        }
        Some(OperatorGaps { total_ns, longest, by_scope, by_function })
    }

    /// The recorded time in which no thread ran an operator or a collective.
    fn gaps(&self) -> Vec<(i64, i64)> {
        let Joined { start_ns, end_ns, process, .. } = self.joined;
        let operators = self.threads.values().flat_map(|thread| &thread.operators);
        let busy = operators.chain(&self.collectives).chain(&process.unrecorded);
        let busy = union(busy.copied().collect());
        let starts = [*start_ns].into_iter().chain(busy.iter().map(|interval| interval.1));
        let ends = busy.iter().map(|interval| interval.0).chain([*end_ns]);
        starts.zip(ends).filter(|(start_ns, end_ns)| start_ns < end_ns).collect()
    }
}

impl Visitor for Collector<'_> {
    fn current(&mut self, thread: ThreadId, scope: ScopeNode, start_ns: i64, end_ns: i64) {
        if is_host_collective(self.joined.scopes.name(scope)) {
            self.collectives.push((start_ns, end_ns));
        } else {
            self.threads.entry(thread).or_default().scopes.push((scope, start_ns, end_ns));
        }
    }

    fn operator(&mut self, run: &OperatorRun) {
        let operators = &mut self.threads.entry(run.thread).or_default().operators;
        if operators.last().is_none_or(|outer| outer.1 < run.end_ns) {
            operators.push((run.start_ns, run.end_ns));
        }
    }
}
