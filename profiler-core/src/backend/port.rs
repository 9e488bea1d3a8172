//! What a back end reports through.

use std::error::Error;

use kernscope_trace::{BackendId, CounterSample, Memory, Record};

use super::dispatch;
use super::kinds::{CallKind, MemoryAction, Outcome};
use super::operation::{Device, Operation, SyncEvent};
use crate::table::name::{self, Name};

/// Why a back end can't start or go on. The message should name the cause and the remedy.
pub type BackendError = Box<dyn Error + Send + Sync>;

/// Keeps the IDs that [`Port::synchronize`] gives to waits apart from a back end's own IDs.
const SYNCHRONIZE_ID_BIT: u64 = 1 << 52;

/// A registered back end's way to report. Its methods never panic and never wait for I/O.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Port(pub(crate) u8);

impl Port {
    /// The port of a back end that could not be registered. What it reports is ignored.
    pub(super) const IGNORED: Self = Self(u8::MAX);

    #[inline]
    pub(crate) fn id(self) -> BackendId {
        BackendId(self.0.into())
    }

    #[inline]
    fn is_registered(self) -> bool {
        self != Self::IGNORED
    }

    fn report_record(self, record: Record) {
        if self.is_registered() {
            dispatch::report(self.id(), record);
        }
    }

    /// Whether a session or a `measure` call would take a launch now. If not, it need not be timed.
    #[inline(always)]
    pub fn is_listening(self) -> bool {
        dispatch::is_listening()
    }

    /// Whether a session or a capture subscribes. If not, only kernels and losses are of any use,
    /// since `measure` ignores everything else.
    pub fn is_recording(self) -> bool {
        dispatch::is_recording()
    }

    /// How many sessions, captures and `measure` calls subscribe. If it is 1 during
    /// [`wait`](super::Backend::wait), no other subscriber needs the work that is still running.
    pub fn subscriber_count(self) -> usize {
        dispatch::subscriber_count()
    }

    /// A correlation ID that no other call of this method returns.
    pub fn new_correlation(self) -> u64 {
        dispatch::new_correlation()
    }

    /// Declares a device. Declaring an ordinal again gives the same device.
    pub fn device(self, ordinal: u32, name: &str) -> Device {
        self.device_with(ordinal, name, None, &[])
    }

    /// Declares a device with its memory size, and with properties to show, such as
    /// `("compute_capability", "9.0")`. An ordinal keeps its first description.
    pub fn device_with(
        self,
        ordinal: u32,
        name: &str,
        memory_bytes: Option<u64>,
        properties: &[(&str, &str)],
    ) -> Device {
        Device(dispatch::add_device(kernscope_trace::Device {
            backend: self.id(),
            ordinal,
            name: name.into(),
            memory_bytes,
            properties: properties.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
        }))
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
        self.call(CallKind::Kernel, api, correlation, submit)
    }

    /// Reports a call of any kind, as [`launch`](Self::launch) reports a kernel's. An error or a
    /// panic in `body` makes it a failed call.
    pub fn call<T, E>(
        self,
        kind: CallKind,
        api: Name,
        correlation: u64,
        body: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let mut call = OpenCall::begin(self, kind, api, correlation);
        let result = body();
        if result.is_ok() {
            call.outcome = Outcome::Done;
        }
        result
    }

    /// Reports that the calling thread is blocked on the device for as long as `wait` runs.
    pub fn synchronize<T>(self, api: Name, wait: impl FnOnce() -> T) -> T {
        let correlation = self.new_correlation() | SYNCHRONIZE_ID_BIT;
        let mut call = OpenCall::begin(self, CallKind::Sync, api, correlation);
        let result = wait();
        call.outcome = Outcome::Done;
        result
    }

    /// Reports that the calling thread is entering a call, for a runtime that has entry and exit
    /// callbacks. Call it before the device can act, and [`end_call`](Self::end_call) afterwards.
    ///
    /// Calls don't nest: report an inner one with [`alias_call`](Self::alias_call). Outside
    /// `measure`, and after a thread's first event, it takes no lock and allocates nothing.
    #[inline(always)]
    pub fn begin_call(self, kind: CallKind, api: Name, correlation: u64) {
        if self.is_registered() {
            dispatch::begin_call(self.id(), kind.stored(), api, correlation);
        }
    }

    /// Reports that the operations of the calling thread's open call may carry this ID too.
    #[inline]
    pub fn alias_call(self, correlation: u64) {
        if self.is_registered() {
            dispatch::alias_call(correlation);
        }
    }

    /// Reports that the calling thread's open call has returned.
    #[inline(always)]
    pub fn end_call(self, outcome: Outcome) {
        if self.is_registered() {
            dispatch::end_call(outcome.stored());
        }
    }

    /// Keeps a launch pending until the result is dropped, however many operations it gets.
    ///
    /// Call it once for the launch, after its call has begun and before its first operation. Drop
    /// the result after the last. Subscribers then wait for exactly this launch, even those that never
    /// call [`wait`](super::Backend::wait).
    pub fn keep_pending(self, correlation: u64) -> PendingLaunch {
        dispatch::set_held((self.id(), correlation), true);
        PendingLaunch { port: self, correlation }
    }

    /// Reports an operation, from any thread and in any order.
    pub fn report(self, operation: Operation) {
        if self.is_registered() {
            dispatch::report_operation(self.id(), &operation);
        }
    }

    /// Reports an event record or a wait, from any thread and in any order.
    pub fn report_sync(self, event: SyncEvent) {
        self.report_record(Record::Sync(event.0));
    }

    /// Reports that the calling thread has just allocated or freed memory, or failed to. A `device`
    /// of `None` is the host. A free may give 0 `bytes`, since its address identifies the allocation.
    pub fn report_memory(
        self,
        device: Option<Device>,
        action: MemoryAction,
        address: u64,
        bytes: u64,
    ) {
        let (device, action) = (device.map(|device| device.0), action.stored());
        let memory = Memory { device, action, address, bytes, ..Memory::default() };
        self.report_record(Record::Memory(memory));
    }

    /// Reports the present value of a counter, such as a clock rate, from any thread. A `device` of
    /// `None` is the host. `unit` is text such as `MHz` or `bytes`, and may be empty.
    pub fn report_counter(self, device: Option<Device>, name: Name, unit: Name, value: f64) {
        let (name, unit, device) = (name::id(name), name::id(unit), device.map(|device| device.0));
        self.report_record(Record::Counter(CounterSample {
            time_ns: 0,
            name,
            unit,
            device,
            value,
        }));
    }

    /// Reports records that the runtime dropped. `cause` is a word in `snake_case`.
    pub fn lost(self, cause: &str, count: u64) {
        if count > 0 {
            self.report_record(Record::Loss { cause: cause.into(), count });
        }
    }

    /// Puts a sentence above the report of the running session. A repeated one appears once.
    pub fn note(self, text: &str) {
        dispatch::note(text);
    }

    /// Reports that the running back end has broken, and that its records may be missing or wrong.
    ///
    /// Until it is next started, sessions note the error, `measure` calls that use the back end
    /// return it, and nothing waits for the back end's launches.
    pub fn fail(self, error: BackendError) {
        if self.is_registered() {
            dispatch::fail(self.id(), error);
        }
    }
}

/// Keeps a launch pending until it is dropped. See [`Port::keep_pending`].
#[derive(Debug)]
#[must_use = "the launch stops being pending when this is dropped"]
pub struct PendingLaunch {
    port: Port,
    correlation: u64,
}

impl Drop for PendingLaunch {
    fn drop(&mut self) {
        dispatch::set_held((self.port.id(), self.correlation), false);
    }
}

/// Ends its call when it is dropped, so that a panic leaves no launch pending.
struct OpenCall {
    port: Port,
    outcome: Outcome,
}

impl OpenCall {
    fn begin(port: Port, kind: CallKind, api: Name, correlation: u64) -> Self {
        port.begin_call(kind, api, correlation);
        Self { port, outcome: Outcome::Failed }
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.port.end_call(self.outcome);
    }
}
