//! After the last record: pairing operations with calls, and giving each its scope and class.

mod envelopes;

use std::cmp::Ordering;

use super::collect::Collector;
use super::rows::{CallDescription, CallRow, CallTable, Group, Interner, OpDescription, OpRow};
use super::work::ReplayedWork;
use super::{Class, Joined, ScopeNode};
use crate::table::slot;
use kernscope_trace::{OriginId, StackId};

/// What a launch gives its operations.
#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
struct LaunchContext {
    scope: ScopeNode,
    inferred: bool,
    origin: Option<OriginId>,
    stack: StackId,
}

impl Collector {
    /// An import's rows come a thread or a stream at a time, in long runs that a stable sort merges
    /// quickly. Its buffer adds little to an import's memory, but would raise a recording's peak.
    #[cfg(feature = "read")]
    pub fn sort_if_imported(&mut self) {
        if self.joined.process.imported {
            self.op_rows.iter_mut().for_each(|rows| rows.sort_by_key(op_order));
            self.call_rows.sort_by(|a, b| call_order(&self.call_descriptions.values, a, b));
        }
    }

    #[inline]
    pub fn resolve(self) -> Joined {
        let Self {
            mut joined,
            defined,
            mut op_rows,
            mut call_rows,
            op_descriptions,
            call_descriptions,
            ..
        } = self;
        joined.call_descriptions = call_descriptions.values;
        joined.memory.sort_by_key(|memory| memory.time_ns);
        joined.backward.sort_unstable_by_key(|run| (run.thread, run.start_ns));
        for origin in joined.origins.values() {
            let work = origin.work.iter().map(|built| built.scope);
            for scope in origin.parts.iter().map(|part| part.scope).chain(work) {
                joined.build_nodes.get_or_add(scope, &defined, &mut joined.build_scopes);
            }
        }

        sort_ops(&mut op_rows);
        joined.index_calls(&mut call_rows);
        joined.pair_ops(&mut op_rows, &mut call_rows, &op_descriptions.values);
        joined.call_rows = CallTable::new(&call_rows);
        drop(call_rows);
        joined.op_rows = op_rows.into_iter().map(|rows| rows.into_iter().collect()).collect();
        joined.place_calls();
        joined.count_empty_envelopes();
        joined.host.resize(joined.scopes.nodes().len(), Default::default());
        joined.operator_host.resize(joined.operators.nodes().len(), Default::default());
        joined
    }
}

/// Puts each device's operations in order. That is quick if they are in order already.
#[inline]
pub(super) fn sort_ops(devices: &mut [Vec<OpRow>]) {
    for rows in devices {
        rows.sort_unstable_by_key(op_order);
    }
}

#[inline]
fn op_order(row: &OpRow) -> (i64, u64, u32) {
    (row.start_ns, row.correlation, row.shared)
}

#[inline]
fn call_order(descriptions: &[CallDescription], a: &CallRow, b: &CallRow) -> Ordering {
    let described = |row: &CallRow| &descriptions[row.description()];
    let key = |row: &CallRow| (described(row).backend, row.correlation);
    // Of calls that share an ID, operations join the first that launches anything.
    let tie = |row: &CallRow| (!described(row).kind.expects_op(), row.start_ns);
    key(a).cmp(&key(b)).then_with(|| tie(a).cmp(&tie(b)))
}

impl Joined {
    #[inline]
    fn index_calls(&mut self, calls: &mut [CallRow]) {
        let described = |row: &CallRow| &self.call_descriptions[row.description()];
        calls.sort_unstable_by(|a, b| call_order(&self.call_descriptions, a, b));

        let mut start = 0;
        while let Some(first) = calls.get(start) {
            let backend = described(first).backend;
            let end = calls.partition_point(|row| described(row).backend <= backend);
            let index = slot(&mut self.call_index, backend.index());
            index.rows = start..end;
            index.aliases.sort_unstable();
            start = end;
        }
    }

    #[inline]
    fn pair_ops(
        &mut self,
        devices: &mut [Vec<OpRow>],
        calls: &mut [CallRow],
        descriptions: &[OpDescription],
    ) {
        let mut groups = Interner::default();
        for (device, rows) in devices.iter_mut().enumerate() {
            let backend = slot(&mut self.devices, device).backend.index();
            slot(&mut self.call_index, backend);
            let mut hint = 0;
            for row in rows {
                let description = &descriptions[row.shared as usize];
                let found = description.correlated.then(|| {
                    self.call_index[backend].find(|at| calls[at].correlation, row.correlation, hint)
                });
                let launch = found.flatten().map(|index| {
                    (row.launch, hint) = (index as u32, index + 1);
                    self.mark_joined(&mut calls[index..self.call_index[backend].rows.end])
                });
                row.shared = groups.intern((row.shared, launch));
                if row.shared as usize == self.groups.len() {
                    let group = self.attribute(*description, launch);
                    self.place_work(&group, launch.unwrap_or_default().scope);
                    self.groups.push(group);
                }
            }
        }
    }

    /// Notes that the first of `calls` has operations, and so have any that follow with its ID.
    #[inline]
    fn mark_joined(&self, calls: &mut [CallRow]) -> LaunchContext {
        let call = calls[0];
        if call.shared & CallRow::HAS_OPS == 0 {
            for row in calls.iter_mut().take_while(|row| row.correlation == call.correlation) {
                row.shared |= CallRow::HAS_OPS;
            }
        }
        let description = &self.call_descriptions[call.description()];
        LaunchContext {
            scope: description.scope,
            inferred: description.inferred,
            origin: description.origin,
            stack: description.stack,
        }
    }

    /// Finds the scopes of the work that the next group's op carries.
    #[inline]
    fn place_work(&mut self, group: &Group, launch_scope: ScopeNode) {
        let Some(origin) = group.description.origin.and_then(|id| self.origins.get(id.0)) else {
            return;
        };
        for built in &origin.work {
            let node = self.build_nodes.get(built.scope).unwrap_or_default();
            let scope = self.scopes.graft(launch_scope, &self.build_scopes, node);
            let replayed = ReplayedWork { scope, id: built.id, work: built.work };
            self.group_work.entry(self.groups.len()).or_default().push(replayed);
        }
    }

    #[inline]
    fn attribute(&mut self, mut op: OpDescription, launch: Option<LaunchContext>) -> Group {
        let LaunchContext { scope: launch_scope, inferred, origin, stack } =
            launch.unwrap_or_default();
        op.origin = op.origin.or(origin);
        let parts = op.origin.and_then(|id| self.origin(id)).map(|o| &o.parts);
        let built = (parts.into_iter().flatten().map(|part| self.build_scope(part.scope)))
            .reduce(|a, b| self.build_scopes.common_ancestor(a, b));
        let scope = self.scopes.graft(launch_scope, &self.build_scopes, built.unwrap_or_default());
        let class = match (scope, launch) {
            (ScopeNode::ROOT, None) => Class::NoLaunch,
            (ScopeNode::ROOT, Some(_)) => Class::NoScope,
            _ if inferred => Class::Inferred,
            _ if op.origin.is_some() => Class::Program,
            _ => Class::Launch,
        };
        Group { description: op, scope, class, stack }
    }
}
