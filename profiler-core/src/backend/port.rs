//! What a back end reports through.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_trace::{BackendId, CallKind, DeviceId, DeviceTime, Op, OpKind, Outcome, Record};

use super::{queue, raw};
use crate::measure;
use crate::mode::Mode;
use crate::table::name::{self, Name};

/// A registered back end's way to report. Its methods never panic and never wait for I/O.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Port(u8);

/// A device that a back end has declared with [`Port::device`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Device(DeviceId);

impl Port {
    /// The port of a back end that could not be registered. What it reports is ignored.
    pub(crate) const NOWHERE: Self = Self(u8::MAX);

    pub(crate) fn new(id: u8) -> Self {
        Self(id)
    }

    #[inline]
    pub(crate) fn id(self) -> BackendId {
        BackendId(self.0.into())
    }

    /// Whether a session or a `measure` call would take a launch now. If not, it need not be timed.
    #[inline]
    pub fn is_listening(self) -> bool {
        Mode::get().recording() || measure::any()
    }

    /// A correlation ID that no other call of this method returns.
    pub fn new_correlation(self) -> u64 {
        static LAST: AtomicU64 = AtomicU64::new(0);
        LAST.fetch_add(1, Relaxed) + 1
    }

    /// Declares a device. Declaring an ordinal again gives the same device.
    pub fn device(self, ordinal: u32, name: &str) -> Device {
        Device(raw::device(
            self,
            kernscope_trace::Device { ordinal, name: name.into(), ..Default::default() },
        ))
    }

    /// Reports a launch by the calling thread, which takes its current scope. `submit` hands the
    /// work to the device, and its time is the launch's. `api` is the name of the launching function.
    ///
    /// Unless `submit` fails, the launch is pending until an [`Operation`] has its `correlation`.
    /// Launches don't nest: if `submit` reports a call too, this one has no duration or outcome.
    pub fn launch<T, E>(
        self,
        api: Name,
        correlation: u64,
        submit: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let mut call = OpenCall::begin(self, CallKind::Kernel, api, correlation);
        let result = submit();
        if result.is_ok() {
            call.outcome = Outcome::Done;
        }
        result
    }

    /// Reports that the calling thread is blocked on the device for as long as `wait` runs.
    pub fn synchronize<T>(self, api: Name, wait: impl FnOnce() -> T) -> T {
        let mut call =
            OpenCall::begin(self, CallKind::Sync, api, self.new_correlation() | OWN_CALL);
        let result = wait();
        call.outcome = Outcome::Done;
        result
    }

    /// Reports an operation, from any thread and in any order.
    pub fn report(self, operation: Operation) {
        raw::op(self, operation.op, operation.stream_name);
    }

    /// Reports records that the runtime dropped. `cause` is a word in `snake_case`.
    pub fn lost(self, cause: &str, count: u64) {
        if count > 0 {
            queue::push(Record::Loss { cause: cause.into(), count });
            if measure::any() {
                measure::lost(self.id(), cause, count);
            }
        }
    }
}

/// Keeps the IDs that we give to waits apart from a back end's own correlation IDs.
const OWN_CALL: u64 = 1 << 52;

/// Ends its call when it is dropped, as failed if that is by a panic.
struct OpenCall {
    outcome: Outcome,
}

impl OpenCall {
    fn begin(port: Port, kind: CallKind, api: Name, correlation: u64) -> Self {
        raw::begin_call(port, kind, api, correlation);
        Self { outcome: Outcome::Failed }
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        raw::end_call(self.outcome);
    }
}

/// Work that ran on a device. It is untimed until it is given a time.
#[derive(Debug, Clone, Copy)]
#[must_use = "pass it to `Port::report`"]
pub struct Operation {
    op: Op,
    stream_name: Option<Name>,
}

impl Operation {
    fn new(device: Device, correlation: u64, name: &str, kind: OpKind) -> Self {
        let name = name::id(name::reserved(name));
        let op =
            Op { device: device.0, correlation: Some(correlation), name, kind, ..Op::default() };
        Self { op, stream_name: None }
    }

    /// A kernel of the launch that had this `correlation`.
    pub fn kernel(device: Device, correlation: u64, name: &str) -> Self {
        Self::new(device, correlation, name, OpKind::default())
    }

    /// A copy of the launch that had this `correlation`.
    pub fn copy(device: Device, correlation: u64, name: &str, bytes: u64) -> Self {
        let (direction, host_memory) = Default::default();
        Self::new(
            device,
            correlation,
            name,
            OpKind::Copy { bytes, direction, host_memory, peer: None },
        )
    }

    /// A memset of the launch that had this `correlation`.
    pub fn memset(device: Device, correlation: u64, name: &str, bytes: u64) -> Self {
        Self::new(device, correlation, name, OpKind::Memset { bytes })
    }

    /// Sets the stream that it ran on. The default is stream 0, with no name.
    pub fn stream(mut self, number: u64, name: Option<Name>) -> Self {
        (self.op.stream, self.stream_name) = (number, name);
        self
    }

    /// Sets when it ran, on the device's own clock. Adding `shift_ns` to a time of that clock gives
    /// [`now_ns`](crate::clock::now_ns). An end before the start leaves it untimed.
    pub fn time(mut self, start_ns: i64, end_ns: i64, shift_ns: i64) -> Self {
        let duration_ns = end_ns.abs_diff(start_ns);
        self.op.time =
            (end_ns >= start_ns).then_some(DeviceTime { start_ns, duration_ns, shift_ns });
        self
    }
}
