//! Turns finished executions into device operations, without counting any time twice.
//!
//! PJRT says when an execution is ready, and never when it began. So an execution is given the
//! time for which its device was occupied with it: from its submission, or from when the one before
//! it was ready, until it was ready itself. Where markers or CUPTI time what is inside, that
//! interval is an envelope.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

use kernscope_core::backend::{Backend, BackendError, Port, raw};
use kernscope_core::lock;
use kernscope_core::program::{Builder, Place, foreign};
use kernscope_core::table::name;
use kernscope_core::thread;
use kernscope_trace::{DeviceId, DeviceTime, Op, OpKind, OriginId};

use crate::executable::{Device, Executable};
use crate::hooks::contained;
use crate::marker::{self, Listener};

const HOW_TIMED: &str = "XLA executions are timed on the host's clock, from submission or the end \
    of the one before until ready, or between markers. The kernels inside them are listed untimed.";

/// One device's share of a call to `Execute`.
pub(crate) struct Execution {
    pub correlation: u64,
    pub executable: Arc<Executable>,
    pub device: Device,
    /// Whether the call has no other device.
    pub alone: bool,
    pub submitted_ns: i64,
    pub markers: Option<Arc<Listener>>,
    pub timed_by_cupti: bool,
    /// A capture from outside never calls [`Backend::wait`], and goes by this.
    pub _awaited: raw::Awaited,
}

/// One plugin's executions.
#[derive(Clone, Default)]
pub(crate) struct Timeline(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    running: BTreeSet<(u64, DeviceId)>,
    last_ready_ns: HashMap<DeviceId, i64>,
    explained: bool,
}

impl Timeline {
    pub fn submit(&self, execution: &Execution) {
        let mut state = lock(&self.0.0);
        state.running.insert((execution.correlation, execution.device.id));
        if !execution.timed_by_cupti && !state.explained && thread::recording() {
            state.explained = true;
            raw::note(HOW_TIMED);
        }
    }

    /// Reports `execution`. It is untimed if the plugin would not say when it was ready.
    pub fn finish(&self, port: Port, execution: Execution, ready_ns: Option<i64>) {
        let (state, changed) = &*self.0;
        let key = (execution.correlation, execution.device.id);
        let time = ready_ns.map(|ready_ns| {
            let mut state = lock(state);
            let last_ready_ns = state.last_ready_ns.entry(execution.device.id).or_insert(i64::MIN);
            let start_ns = execution.submitted_ns.max(*last_ready_ns);
            *last_ready_ns = ready_ns.max(start_ns);
            interval(start_ns, *last_ready_ns)
        });
        contained(|| execution.report(port, time));
        lock(state).running.remove(&key);
        changed.notify_all();
    }
}

impl Backend for Timeline {
    fn start(&self, _: Port) -> Result<(), BackendError> {
        lock(&self.0.0).explained = false;
        Ok(())
    }

    fn wait(&self, _: Port, deadline: Instant) -> bool {
        let (state, changed) = &*self.0;
        let state = lock(state);
        let Some(&newest) = state.running.last() else { return true };
        let timeout = deadline.saturating_duration_since(Instant::now());
        let unfinished = |state: &mut State| state.running.first().is_some_and(|&it| it <= newest);
        let waited = changed.wait_timeout_while(state, timeout, unfinished);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }
}

impl Execution {
    fn report(self, port: Port, time: Option<DeviceTime>) {
        let module = &self.executable.module;
        let program = &module.program;
        let op = |name: &str, time, origin| Op {
            device: self.device.id,
            correlation: Some(self.correlation),
            name: name::id(name::reserved(name)),
            time,
            origin,
            ..Op::default()
        };
        let device = (!self.alone).then_some(self.device.hardware_id);
        let passages = self.markers.as_ref().filter(|_| time.is_some()).map(|it| it.take(device));
        let passages = passages.and_then(|taken| taken.inspect_err(|&why| raw::note(why)).ok());
        let segments = marker::segments(passages.unwrap_or_default());

        let mut whole = op(program.name(), time, None);
        if self.timed_by_cupti || !segments.is_empty() {
            whole.kind = OpKind::Envelope;
        }
        raw::op(port, whole, None);
        for segment in segments {
            let (name, origin) = describe(program.name(), segment.scopes);
            raw::op(
                port,
                op(&name, Some(interval(segment.start_ns, segment.end_ns)), origin),
                None,
            );
        }
        // Whether anything records now says nothing: a session that is stopping still takes these.
        if !self.timed_by_cupti {
            for &kernel in &module.kernels {
                let name = program.ops()[kernel.0].name();
                foreign::list_untimed(op(name, None, foreign::origin(program, kernel)));
            }
        }
    }
}

/// The name and the origin of a segment in which `scopes` were open.
fn describe(program: &str, scopes: Vec<Vec<String>>) -> (String, Option<OriginId>) {
    if scopes.is_empty() {
        return (format!("{program}: between markers"), None);
    }
    let paths =
        scopes.iter().map(|path| if path.is_empty() { "marked".into() } else { path.join("/") });
    let name = format!("{program}: {}", paths.collect::<Vec<_>>().join(" + "));
    let mut build = Builder::new(program);
    let op = build.op_at(&name, scopes.into_iter().map(|path| Place::new(path, "", 0)));
    (name, foreign::origin(&build.finish(), op))
}

fn interval(start_ns: i64, end_ns: i64) -> DeviceTime {
    DeviceTime { start_ns, duration_ns: end_ns.abs_diff(start_ns), shift_ns: 0 }
}
