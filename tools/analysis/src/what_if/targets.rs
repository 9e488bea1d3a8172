//! From the names that the user gave to the changes of a replay.

use std::collections::BTreeSet;

use kernscope_model::dependencies::{Changes, Graph, ProcessGraph};
use kernscope_model::join::{Job, Joined, JoinedOp, ScopeNode};
use kernscope_model::timeline::Visitor;
use kernscope_trace::{OpKind, Source, SourceError, ThreadId};
use rustc_hash::FxHashMap;

use super::{Speedup, Target};
use crate::stats::add;
use crate::text::format::head;
use crate::{demangle, short_name};

/// The changes for each process, and what each speedup applies to.
pub(super) fn resolve(
    job: &Job,
    sources: &[&dyn Source],
    graph: &Graph<'_>,
    speedups: &[Speedup],
) -> Result<(Vec<Changes>, Vec<Target>), SourceError> {
    let mut scales: Vec<_> = job.processes.iter().map(Scales::unchanged).collect();
    let mut targets = Vec::new();
    for speedup in speedups {
        let Speedup { name, factor } = speedup.clone();
        let mut target = Target {
            name,
            factor,
            is_scope: false,
            is_function: false,
            host_ns: 0,
            device_ops: 0,
            device_ns: 0,
        };
        for (joined, scales) in job.processes.iter().zip(&mut scales) {
            scales.apply(joined, &mut target);
        }
        if !target.is_scope && target.device_ops == 0 {
            for (joined, scales) in job.processes.iter().zip(&mut scales) {
                scales.apply_to_function(joined, &mut target);
            }
            if target.device_ops == 0 {
                return Err(refusal(job, &target).into());
            }
        }
        targets.push(target);
    }

    let hosts = job.timelines(sources, |process| {
        let (graph, by_scope) = (&graph.processes[process], &scales[process].by_scope[..]);
        let changes = by_scope.iter().any(|&scale| scale != 1.0).then(Changes::default)?;
        Some(HostScaler { graph, by_scope, changes })
    })?;
    let mut changes: Vec<_> = scales.iter().map(|_| Changes::default()).collect();
    for (process, host) in hosts {
        changes[process] = host.changes;
    }
    for (changes, scales) in changes.iter_mut().zip(&scales) {
        changes.scale_ops(scales.by_group.clone());
    }
    Ok((changes, targets))
}

/// The new length of one process's work, over the old.
struct Scales {
    by_scope: Vec<f64>,
    by_group: Vec<f64>,
}

impl Scales {
    fn unchanged(joined: &Joined) -> Self {
        Self {
            by_scope: vec![1.0; joined.scopes.nodes().len()],
            by_group: vec![1.0; joined.group_count()],
        }
    }

    /// Applies a target's factor, and adds the work that it applies to to its figures.
    fn apply(&mut self, joined: &Joined, target: &mut Target) {
        let named = joined.scopes.under(&target.name);
        for node in joined.scopes.nodes() {
            if named[node.index()] && joined.selection.chooses(node) {
                target.is_scope = true;
                add(&mut target.host_ns, joined.host[node.index()].self_ns);
                self.by_scope[node.index()] /= target.factor;
            }
        }
        let mut by_name = FxHashMap::default();
        let mut matches = vec![None; joined.group_count()];
        for op in joined.ops().filter(|op| op.kind() != OpKind::Envelope) {
            let is_match = *matches[op.group()].get_or_insert_with(|| {
                let has_name = by_name.entry(op.name_id());
                let is_match = named[op.scope().index()]
                    || *has_name.or_insert_with(|| names_of(op).contains(&target.name));
                if is_match {
                    self.by_group[op.group()] /= target.factor;
                }
                is_match
            });
            if is_match {
                target.device_ops += 1;
                add(&mut target.device_ns, op.duration_ns().unwrap_or(0));
            }
        }
    }

    /// The same for the operations that a function of the target's name launched or built.
    fn apply_to_function(&mut self, joined: &Joined, target: &mut Target) {
        let tree = &joined.functions;
        let mut named = vec![false];
        for node in tree.nodes().skip(1) {
            let mut names = tree.ancestors(node).map(|above| tree.name(above));
            let is_named = target.name.rsplit('/').all(|name| names.next() == Some(name));
            target.is_function |= is_named;
            named.push(is_named || named[tree.parent(node).index()]);
        }
        let mut is_scaled = vec![false; joined.group_count()];
        let ops = joined.ops().filter(|op| op.kind() != OpKind::Envelope);
        for op in ops.filter(|op| named[op.function().index()]) {
            if !std::mem::replace(&mut is_scaled[op.group()], true) {
                self.by_group[op.group()] /= target.factor;
            }
            target.device_ops += 1;
            add(&mut target.device_ns, op.duration_ns().unwrap_or(0));
        }
    }
}

/// The names that an operation goes by: as recorded, demangled, short, and without template arguments.
fn names_of(op: JoinedOp<'_>) -> [String; 4] {
    let short = short_name(op.name());
    let function = short.split('<').next().unwrap_or_default().to_owned();
    [op.name().to_owned(), demangle(op.name()).into_owned(), short, function]
}

/// Why a target stands for no work.
fn refusal(job: &Job, target: &Target) -> String {
    let name = &target.name;
    if target.is_function {
        return format!(
            "the function {name:?} has no device operations, and host time can be changed only by \
             scope; put a scope around it (#[annotate], record_function or TraceAnnotation)"
        );
    }
    let mut known = BTreeSet::new();
    for joined in &job.processes {
        known.extend(joined.scopes.nodes().map(|node| joined.scopes.name(node).to_owned()));
        let kernels: BTreeSet<_> = joined.ops().map(|op| op.name_id()).collect();
        known.extend(kernels.into_iter().map(|id| short_name(joined.string(id))));
    }
    let wanted = name.to_lowercase();
    let similar = known.iter().filter(|known| known.to_lowercase().contains(&wanted));
    let similar: Vec<_> = similar.take(3).map(|known| format!("{:?}", head(known, 80))).collect();
    let hint = match similar[..] {
        [] => "a report lists them".to_owned(),
        _ => format!("it has {}", similar.join(", ")),
    };
    format!("the job has no scope or kernel {name:?}; {hint}")
}

/// Scales each thread's work while a changed scope is its current one.
struct HostScaler<'g> {
    graph: &'g ProcessGraph<'g>,
    by_scope: &'g [f64],
    changes: Changes,
}

impl Visitor for HostScaler<'_> {
    #[inline]
    fn current(&mut self, thread: ThreadId, scope: ScopeNode, start_ns: i64, end_ns: i64) {
        let scale = self.by_scope[scope.index()];
        if scale != 1.0 {
            self.changes.scale_thread(self.graph, thread, (start_ns, end_ns), scale);
        }
    }
}
