//! From a correlation ID back to the code, and to what held its work up.

use kernscope_model::dependencies::{Awaited, ProcessGraph, Reason};
use kernscope_model::join::{Job, Joined, JoinedOp, Launch};
use kernscope_model::roles;
use kernscope_trace::{BackendId, DeviceId, OpKind};
use serde::Serialize;

use crate::job_summary::since_start;
use crate::{BuildSite, LaunchShape, SCHEMA, ScopePath, demangle};

/// Everything that one correlation ID stands for in one process and back end.
#[derive(Debug, Clone, Serialize)]
pub struct TraceBack {
    /// The ID.
    pub correlation: u64,
    /// The process.
    pub rank: u32,
    /// What the text calls it.
    #[serde(skip)]
    pub(crate) label: String,
    /// The back end.
    pub source: String,
    /// The call, if it was recorded.
    pub call: Option<TracedCall>,
    /// The device operations and envelopes that it led to.
    pub ops: Vec<TracedOp>,
    /// What its first operation, or the call itself, waited for.
    pub waited_for: Vec<Wait>,
}

/// A call into a back end's API.
#[derive(Debug, Clone, Serialize)]
pub struct TracedCall {
    /// The function.
    pub api: String,
    /// The calling thread's name, or failing that its ID.
    pub thread: String,
    /// Its scope.
    pub scope: ScopePath,
    /// That scope's source file. Empty if unknown.
    pub file: String,
    /// Its source line, or 0.
    pub line: u32,
    /// The path to the framework's operator around it, if there is one.
    pub operator: Option<ScopePath>,
    /// The step that was open.
    pub step: Option<u64>,
    /// When it began.
    pub start_ns: u64,
    /// How long it took.
    pub duration_ns: u64,
    /// Whether its operation never arrived.
    pub pending: bool,
}

/// One device operation.
#[derive(Debug, Clone, Serialize)]
pub struct TracedOp {
    /// Demangled.
    pub name: String,
    /// The ID that it carried.
    pub correlation: Option<u64>,
    /// The device's ordinal.
    pub device: u32,
    /// The stream's number.
    pub stream: u64,
    /// The scope that it is charged to.
    pub scope: ScopePath,
    /// How it came by that.
    pub class: &'static str,
    /// When it began. `None` if it is untimed.
    pub start_ns: Option<u64>,
    /// How long it ran.
    pub duration_ns: Option<u64>,
    /// From the return of its launch to its start. It is negative only if the clocks are skewed.
    pub queue_delay_ns: Option<i64>,
    /// How it was launched, if it is a kernel and that is known.
    pub shape: Option<LaunchShape>,
    /// If it is an op of a program, where that was built.
    pub built_in: Vec<BuildSite>,
}

/// An operation that had to finish first.
#[derive(Debug, Clone, Serialize)]
pub struct Wait {
    /// Why it had to.
    pub reason: WaitReason,
    /// The operation.
    pub op: TracedOp,
}

/// Why one thing waited for an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    /// The operation was ahead on the same stream, and still unfinished at the launch.
    StreamOrder,
    /// It was the last before an event that was waited for.
    Event,
    /// It was the last on a stream or device that was synchronised.
    Synchronize,
    /// It ran on another stream, and ended just as the delayed operation began. No record says why.
    Inferred,
}

impl From<Reason> for WaitReason {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::StreamOrder => Self::StreamOrder,
            Reason::Event => Self::Event,
            Reason::Synchronize => Self::Synchronize,
            Reason::Inferred => Self::Inferred,
        }
    }
}

impl TraceBack {
    /// One trace-back for each process and back end that knows `correlation`.
    pub fn find(job: &Job, correlation: u64) -> Vec<Self> {
        let backends = job.processes.iter().flat_map(|joined| {
            let ids = (0..joined.backends.len() as u32).map(BackendId);
            ids.map(move |backend| Tracer { joined, job_start_ns: job.start_ns, backend })
        });
        backends.filter_map(|tracer| tracer.trace(correlation)).collect()
    }

    /// The JSON form of some trace-backs.
    pub fn to_json(found: &[Self]) -> String {
        #[derive(Serialize)]
        struct Document<'a> {
            schema: u32,
            trace_backs: &'a [TraceBack],
        }
        crate::to_json(&Document { schema: SCHEMA, trace_backs: found })
    }
}

struct Tracer<'a> {
    joined: &'a Joined,
    job_start_ns: i64,
    backend: BackendId,
}

impl Tracer<'_> {
    fn trace(&self, correlation: u64) -> Option<TraceBack> {
        let call = self.joined.call(self.backend, correlation);
        let led_to = |op: &JoinedOp<'_>| match call {
            Some(call) => op.launch().is_some_and(|launch| launch.index == call.index),
            None => op.correlation() == Some(correlation) && self.owns(op.device()),
        };
        let ops: Vec<_> = self.joined.ops().filter(led_to).collect();
        if call.is_none() && ops.is_empty() {
            return None;
        }
        let awaited = call.map(|call| {
            let graph = ProcessGraph::new(self.joined);
            if call.has_ops { graph.awaited_by_op(&call) } else { graph.awaited_by_call(&call) }
        });
        Some(TraceBack {
            correlation,
            rank: self.joined.rank,
            label: roles::label(self.joined, roles::is_rank(self.joined, [])),
            source: self.joined.backends[self.backend.index()].source.clone(),
            call: call.map(|call| self.describe_call(call)),
            waited_for: (awaited.into_iter().flatten())
                .map(|Awaited { reason, op }| Wait {
                    reason: reason.into(),
                    op: self.describe_op(op),
                })
                .collect(),
            ops: ops.into_iter().map(|op| self.describe_op(op)).collect(),
        })
    }

    fn owns(&self, device: DeviceId) -> bool {
        self.joined.devices.get(device.index()).is_some_and(|d| d.backend == self.backend)
    }

    fn describe_call(&self, call: Launch) -> TracedCall {
        let (joined, site) = (self.joined, self.joined.scopes.site(call.scope));
        let thread = joined.threads.get(call.thread.index()).cloned().unwrap_or_default();
        TracedCall {
            api: joined.string(call.api).to_owned(),
            thread: if thread.name.is_empty() { thread.os_id.to_string() } else { thread.name },
            scope: joined.scopes.shared_path(call.scope),
            file: site.file.clone(),
            line: site.line,
            operator: call.operator.map(|node| joined.operators.shared_path(node)),
            step: joined.step_of(&call).map(|step| joined.steps[step].number),
            start_ns: since_start(joined, self.job_start_ns, call.start_ns),
            duration_ns: call.duration_ns,
            pending: call.is_pending(),
        }
    }

    fn describe_op(&self, op: JoinedOp<'_>) -> TracedOp {
        let joined = self.joined;
        TracedOp {
            name: demangle(op.name()).into_owned(),
            correlation: op.correlation(),
            device: joined.devices[op.device().index()].ordinal,
            stream: op.stream(),
            scope: joined.scopes.shared_path(op.scope()),
            class: op.class().name(),
            start_ns: op.start_ns().map(|start| since_start(joined, self.job_start_ns, start)),
            duration_ns: op.duration_ns(),
            queue_delay_ns: op.queue_delay_ns(),
            shape: if let OpKind::Kernel(shape) = op.kind() {
                LaunchShape::new(shape, 1)
            } else {
                None
            },
            built_in: BuildSite::all_of(joined, op).collect(),
        }
    }
}
