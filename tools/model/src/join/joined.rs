//! The result of the join for one process.

use std::collections::BTreeMap;
use std::ops::Range;

use super::backward::BackwardRow;
use super::counters::Counters;
use super::definitions::NodeMap;
use super::rows::{CallDescription, CallTable, Group, OpTable};
use super::stacks::Stacks;
use super::steps::{CallPlaces, StepIndex};
use super::thread_log::ThreadLog;
use super::work::{GroupWork, HostWork};
use super::{
    BuildNode, FunctionNode, HostTotals, JoinedOp, Launch, OperatorNode, ScopeNode, ScopeTree,
    Selection, Step, elapsed,
};
use crate::table::{IdMap, gallop_by_index};
use kernscope_trace::{
    Backend, BackendId, Device, DeviceId, DeviceKind, Memory, OpKind, Origin, OriginId, Process,
    ScopeId, StringId, SyncPoint, Thread,
};

/// One process, with each of its operations attributed.
///
/// The tables of definitions are indexed by their IDs. Times are on the process's clock.
#[derive(Debug, Default)]
pub struct Joined {
    /// What the trace says of the process.
    pub process: Process,
    /// Its rank. In a job that has no ranks of its own, its place in the job.
    pub rank: u32,
    /// Which of the job's sources holds it.
    pub source: usize,
    /// How many processes come before it in that source.
    pub ordinal: usize,
    /// The first time in the trace.
    pub start_ns: i64,
    /// The last time in the trace.
    pub end_ns: i64,
    /// Add this to the process's times to get the job's.
    pub offset_ns: i64,
    /// How far off `offset_ns` may be, if it was measured.
    pub offset_error_ns: Option<u64>,
    /// Whether the trace ended cleanly.
    pub complete: bool,
    /// Missing records, by cause.
    pub losses: BTreeMap<String, u64>,
    /// Sentences that the reader of a report should see, each once.
    pub notes: Vec<String>,
    /// By [`ThreadId`](kernscope_trace::ThreadId).
    pub threads: Vec<Thread>,
    /// By [`BackendId`].
    pub backends: Vec<Backend>,
    /// By [`DeviceId`].
    pub devices: Vec<Device>,
    /// The streams that have names.
    pub streams: BTreeMap<(DeviceId, u64), String>,
    /// The user's scopes.
    pub scopes: ScopeTree,
    /// By node of `scopes`, after the filter.
    pub host: Vec<HostTotals>,
    /// The paths of a framework's operators, with the user's scopes among them.
    pub operators: ScopeTree<OperatorNode>,
    /// By node of `operators`, after the filter.
    pub operator_host: Vec<HostTotals>,
    /// The scopes in which programs' ops were built, relative to where each build began.
    pub build_scopes: ScopeTree<BuildNode>,
    /// The source functions of its stacks, folded as the filter asks. Only a job builds it.
    pub functions: ScopeTree<FunctionNode>,
    /// The steps of every series, by start, whatever the filter.
    pub steps: Vec<Step>,
    /// Every allocation and free, by time, whatever the filter.
    pub memory: Vec<Memory>,
    /// Every event record and wait, whatever the filter.
    pub syncs: Vec<SyncPoint>,
    /// What the filter keeps of this process.
    pub selection: Selection,

    pub(super) strings: IdMap<Box<str>>,
    pub(super) origins: IdMap<Box<Origin>>,
    pub(super) scope_nodes: NodeMap<ScopeNode>,
    pub(super) operator_nodes: NodeMap<OperatorNode>,
    /// By node of `operators` that a run or a call has: the user's scope around it.
    pub(super) operator_scopes: Vec<ScopeNode>,
    /// By thread, and then by start.
    pub(super) backward: Vec<BackwardRow>,
    pub(super) build_nodes: NodeMap<BuildNode>,
    pub(super) stacks: Stacks,
    #[cfg(feature = "read")]
    pub(super) function_index: super::functions::FunctionIndex,
    pub(super) host_work: HostWork,
    pub(super) group_work: GroupWork,
    pub(crate) counters: Counters,
    pub(super) step_index: StepIndex,
    pub(super) call_places: CallPlaces,
    /// By device, and then by start.
    pub(super) op_rows: Vec<OpTable>,
    /// The same with those that the filter drops. `None` if it drops none.
    pub(super) unfiltered_op_rows: Option<Vec<OpTable>>,
    pub(crate) thread_log: ThreadLog,
    pub(crate) arrivals: crate::timeline::Arrivals,
    pub(super) groups: Vec<Group>,
    /// By back end, and then by correlation ID.
    pub(super) call_rows: CallTable,
    pub(super) call_descriptions: Vec<CallDescription>,
    /// By back end.
    pub(super) call_index: Vec<CallIndex>,
}

static NO_OPS: OpTable = OpTable::new();

/// How to find one back end's calls.
#[derive(Debug, Default)]
pub(super) struct CallIndex {
    pub rows: Range<usize>,
    /// Sorted pairs of an alias and the correlation ID that it stands for.
    pub aliases: Vec<(u64, u64)>,
}

impl CallIndex {
    /// The row of the call with this ID or alias. `id_at` gives a row's ID, and the search begins at
    /// the row `hint`.
    #[inline]
    pub fn find(
        &self,
        id_at: impl Fn(usize) -> u64,
        correlation: u64,
        hint: usize,
    ) -> Option<usize> {
        let Range { start, end } = self.rows;
        let exact = |id: u64| {
            let before = |at| id_at(start + at) < id;
            let row = start + gallop_by_index(end - start, hint.saturating_sub(start), before);
            (row < end && id_at(row) == id).then_some(row)
        };
        exact(correlation).or_else(|| {
            let at = self.aliases.binary_search_by_key(&correlation, |&(alias, _)| alias).ok()?;
            exact(self.aliases[at].1)
        })
    }
}

impl Joined {
    /// A shared name.
    pub fn string(&self, id: StringId) -> &str {
        self.strings.get(id.0).map_or("", |text| text)
    }

    /// An op of a program. [`Self::build_scope`] gives the nodes of its parts.
    pub fn origin(&self, id: OriginId) -> Option<&Origin> {
        self.origins.get(id.0).map(|origin| &**origin)
    }

    /// A copy that has only what names things: the threads, devices, trees, strings and origins. With
    /// it, a consumer that has copied the events can drop the process and still describe them.
    #[inline]
    pub fn names_only(&self) -> Self {
        Self {
            process: self.process.clone(),
            rank: self.rank,
            threads: self.threads.clone(),
            backends: self.backends.clone(),
            devices: self.devices.clone(),
            scopes: self.scopes.clone(),
            operators: self.operators.clone(),
            build_scopes: self.build_scopes.clone(),
            functions: self.functions.clone(),
            strings: self.strings.clone(),
            origins: self.origins.clone(),
            build_nodes: self.build_nodes.clone(),
            ..Self::default()
        }
    }

    /// Whether a device is an accelerator or the host's own CPU.
    pub fn device_kind(&self, device: DeviceId) -> DeviceKind {
        DeviceKind::of_source(self.source_of(device))
    }

    /// Where a device's times come from: `cupti`, `host` and so on.
    pub fn source_of(&self, device: DeviceId) -> &str {
        let backend = self.devices.get(device.index()).map(|device| device.backend.index());
        backend.and_then(|backend| self.backends.get(backend)).map_or("", |b| &b.source)
    }

    /// How much of an interval lies between the process's captures, where nothing was recorded.
    pub fn unrecorded_ns(&self, start_ns: i64, end_ns: i64) -> u64 {
        let pauses = self.process.unrecorded.iter();
        let overlaps = pauses.map(|pause| elapsed(pause.0.max(start_ns), pause.1.min(end_ns)));
        overlaps.fold(0, u64::saturating_add)
    }

    /// The node of `scopes` for the scope of a host event, an operator or a memory record.
    #[inline(always)]
    pub fn scope(&self, id: ScopeId) -> ScopeNode {
        self.scope_nodes.get(id).unwrap_or_default()
    }

    /// The node of `operators` for the path of an operator.
    pub fn operator(&self, id: ScopeId) -> OperatorNode {
        self.operator_nodes.get(id).unwrap_or_default()
    }

    /// The user's scope that an operator ran in, or the scope itself for one inside an operator.
    pub fn scope_of_operator(&self, node: OperatorNode) -> ScopeNode {
        self.operator_scopes.get(node.index()).copied().unwrap_or_default()
    }

    /// The node of `build_scopes` for the scope of an origin's part.
    pub fn build_scope(&self, id: ScopeId) -> BuildNode {
        self.build_nodes.get(id).unwrap_or_default()
    }

    /// Every device's ID.
    pub fn device_ids(&self) -> impl Iterator<Item = DeviceId> + use<> {
        (0..self.devices.len() as u32).map(DeviceId)
    }

    /// The operations and envelopes that the filter keeps, device by device.
    #[inline]
    pub fn ops(&self) -> impl Iterator<Item = JoinedOp<'_>> {
        self.op_rows.iter().flat_map(|rows| self.ops_in(rows))
    }

    /// Those of one device, by start on its own clock, with the untimed ones last.
    #[inline]
    pub fn device_ops(
        &self,
        device: DeviceId,
    ) -> impl DoubleEndedIterator<Item = JoinedOp<'_>> + ExactSizeIterator + Clone {
        self.ops_in(self.op_rows.get(device.index()).unwrap_or(&NO_OPS))
    }

    #[inline]
    fn ops_in<'a>(
        &'a self,
        rows: &'a OpTable,
    ) -> impl DoubleEndedIterator<Item = JoinedOp<'a>> + ExactSizeIterator + Clone {
        (0..rows.len()).map(
            #[inline(always)]
            |index| JoinedOp::new(self, rows.get(index)),
        )
    }

    /// The one at `index` in [`Self::device_ops`].
    pub fn op(&self, device: DeviceId, index: usize) -> Option<JoinedOp<'_>> {
        let rows = self.op_rows.get(device.index()).filter(|rows| index < rows.len())?;
        Some(JoinedOp::new(self, rows.get(index)))
    }

    /// One more than the largest [`JoinedOp::group`].
    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    /// The API calls that the filter keeps, by back end and then by correlation ID.
    #[inline]
    pub fn calls(&self) -> impl Iterator<Item = Launch> {
        let all = (0..self.call_rows.len()).map(
            #[inline(always)]
            |index| self.call_at(index),
        );
        all.filter(
            #[inline(always)]
            |call| self.selection.keeps_scope(call.scope) && self.selection.contains(call.start_ns),
        )
    }

    /// The call with this correlation ID or alias, whatever the filter.
    pub fn call(&self, backend: BackendId, correlation: u64) -> Option<Launch> {
        let id_at = |index| self.call_rows.get(index).correlation;
        let index = self.call_index.get(backend.index())?.find(id_at, correlation, 0)?;
        Some(self.call_at(index))
    }

    /// Each scope that an operation is charged to, perhaps more than once.
    pub(crate) fn scopes_with_ops(&self) -> impl Iterator<Item = ScopeNode> {
        self.groups.iter().map(|group| group.scope)
    }

    /// The name and the kind of each group's operations.
    pub(crate) fn group_names(&self) -> impl Iterator<Item = (StringId, OpKind)> {
        self.groups.iter().map(|group| (group.description.name, group.description.kind))
    }

    #[inline]
    fn unfiltered_rows(&self, device: DeviceId) -> &OpTable {
        let devices = self.unfiltered_op_rows.as_ref().unwrap_or(&self.op_rows);
        devices.get(device.index()).unwrap_or(&NO_OPS)
    }

    /// Like [`Self::device_ops`], whatever the filter.
    pub(crate) fn unfiltered_ops(
        &self,
        device: DeviceId,
    ) -> impl DoubleEndedIterator<Item = JoinedOp<'_>> {
        self.ops_in(self.unfiltered_rows(device))
    }

    /// The one at `index` in [`Self::unfiltered_ops`].
    #[inline(always)]
    pub(crate) fn unfiltered_op(&self, device: DeviceId, index: usize) -> JoinedOp<'_> {
        JoinedOp::new(self, self.unfiltered_rows(device).get(index))
    }

    /// One more than the largest [`Launch::index`].
    pub(crate) fn call_count(&self) -> usize {
        self.call_rows.len()
    }

    #[inline(always)]
    pub(crate) fn call_at(&self, index: usize) -> Launch {
        let row = &self.call_rows.get(index);
        Launch::new(index, row, &self.call_descriptions[row.description()])
    }
}
