//! The queue that users enqueue through.

use std::fmt;
use std::sync::{Arc, LazyLock};

use kernscope_core::backend::raw;
use kernscope_core::table::name;
use kernscope_core::{Name, clock};
use kernscope_trace::{CallKind, OpKind, Outcome};
use opencl3::command_queue::{
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE, CommandQueue,
};
use opencl3::context::Context;
use opencl3::event::Event;
use opencl3::kernel::Kernel;

use crate::command::{Command, Events, describe_transfer};
use crate::tracker::{PORT, Tracker};
use crate::{Error, ffi};

static KERNEL: LazyLock<Name> = LazyLock::new(|| name::reserved("clEnqueueNDRangeKernel"));
static TRANSFER: LazyLock<Name> = LazyLock::new(|| name::reserved("clEnqueue transfer"));
static FINISH: LazyLock<Name> = LazyLock::new(|| name::reserved("clFinish"));

/// An OpenCL command queue whose work is recorded under the scope that enqueued it.
///
/// Each method takes a closure that enqueues on the `opencl3` queue as usual, and returns what the
/// closure does. While no session or `measure` call is listening, that is all it does.
pub struct Queue(Arc<Tracker>);

impl Queue {
    /// Creates an in-order queue on the context's first device.
    ///
    /// # Errors
    ///
    /// If OpenCL fails.
    pub fn create(context: &Context) -> Result<Self, Error> {
        Self::new(CommandQueue::create_default(context, CL_QUEUE_PROFILING_ENABLE)?)
    }

    /// Takes over a queue that was created with `CL_QUEUE_PROFILING_ENABLE`.
    ///
    /// # Errors
    ///
    /// If it was created without, or OpenCL fails.
    pub fn new(queue: CommandQueue) -> Result<Self, Error> {
        let properties = queue.properties()?;
        if properties & CL_QUEUE_PROFILING_ENABLE == 0 {
            return Err(Error::ProfilingOff);
        }
        Tracker::new(queue, properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0).map(Self)
    }

    /// The `opencl3` queue. What is enqueued on it directly is not recorded.
    pub fn inner(&self) -> &CommandQueue {
        &self.0.queue
    }

    /// Records the launch of `kernel` that `enqueue` makes and returns the event of.
    ///
    /// # Errors
    ///
    /// Those of `enqueue`.
    pub fn kernel<E>(
        &self,
        kernel: &Kernel,
        enqueue: impl FnOnce(&CommandQueue) -> Result<Event, E>,
    ) -> Result<Event, E> {
        self.command(CallKind::Kernel, &KERNEL, enqueue, |_| {
            (name::reserved(&kernel.function_name().unwrap_or_default()), OpKind::default())
        })
    }

    /// Records the read, write, copy or fill of `bytes` that `enqueue` makes and returns the event
    /// of. The event says which it is.
    ///
    /// # Errors
    ///
    /// Those of `enqueue`.
    pub fn transfer<E>(
        &self,
        bytes: usize,
        enqueue: impl FnOnce(&CommandQueue) -> Result<Event, E>,
    ) -> Result<Event, E> {
        self.command(CallKind::Copy, &TRANSFER, enqueue, |event| {
            let (name, kind) = describe_transfer(event, bytes as u64);
            (name::reserved(name), kind)
        })
    }

    /// Records everything that `call` enqueues as one kernel called `name`.
    ///
    /// This is for a library such as CLBlast, whose event covers only a routine's last kernel. The
    /// time runs between two markers, so it includes any wait for the library to enqueue, or to
    /// compile on its first call. The queue is borrowed exclusively because other work between the
    /// markers would be counted twice. On an out-of-order queue the kernel is untimed.
    pub fn library<T>(&mut self, name: &str, call: impl FnOnce(&CommandQueue) -> T) -> T {
        let _bracket = PORT.is_listening().then(|| Bracket::open(&self.0, name::reserved(name)));
        call(self.inner())
    }

    /// Waits for the queue's work, and records the wait.
    ///
    /// # Errors
    ///
    /// If `clFinish` fails.
    pub fn finish(&self) -> opencl3::Result<()> {
        PORT.synchronize(*FINISH, || self.inner().finish())
    }

    fn command<E>(
        &self,
        call: CallKind,
        api: &LazyLock<Name>,
        enqueue: impl FnOnce(&CommandQueue) -> Result<Event, E>,
        describe: impl FnOnce(&Event) -> (Name, OpKind),
    ) -> Result<Event, E> {
        if !PORT.is_listening() {
            return enqueue(self.inner());
        }
        let mut call = OpenCall::begin(call, **api);
        let (event, enqueued_ns) = clocked(|| enqueue(self.inner()));
        let event = event?;
        call.outcome = Outcome::Done;
        let correlation = call.correlation;
        drop(call);
        let (name, kind) = describe(&event);
        let events = ffi::share(&event).map(|first| Events { first, last: None, enqueued_ns });
        self.0.push(Command { correlation, name, kind, events });
        Ok(event)
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(self.inner()).finish()
    }
}

fn clocked<T>(work: impl FnOnce() -> T) -> (T, [i64; 2]) {
    let before_ns = clock::now_ns();
    let result = work();
    (result, [before_ns, clock::now_ns()])
}

/// Ends its call when it is dropped, so that an error or a panic leaves no launch pending.
struct OpenCall {
    correlation: u64,
    outcome: Outcome,
}

impl OpenCall {
    fn begin(kind: CallKind, api: Name) -> Self {
        let correlation = PORT.new_correlation();
        raw::begin_call(*PORT, kind, api, correlation);
        Self { correlation, outcome: Outcome::Failed }
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        raw::end_call(self.outcome);
    }
}

/// A library call in progress. Dropping it enqueues the second marker.
struct Bracket<'a> {
    tracker: &'a Arc<Tracker>,
    correlation: u64,
    name: Name,
    events: Option<Events>,
}

impl<'a> Bracket<'a> {
    fn open(tracker: &'a Arc<Tracker>, name: Name) -> Self {
        // The launch ends before the library runs, which may make launches of its own.
        let mut call = OpenCall::begin(CallKind::Kernel, name);
        call.outcome = Outcome::Done;
        // Out of order, the library's kernels need not wait for the first marker.
        let (first, enqueued_ns) =
            clocked(|| tracker.in_order.then(|| ffi::marker(&tracker.queue)).flatten());
        let events = first.map(|first| Events { first, last: None, enqueued_ns });
        Self { tracker, correlation: call.correlation, name, events }
    }
}

impl Drop for Bracket<'_> {
    fn drop(&mut self) {
        let events = self.events.take().and_then(|events| {
            Some(Events { last: Some(ffi::marker(&self.tracker.queue)?), ..events })
        });
        let Self { correlation, name, .. } = *self;
        self.tracker.push(Command { correlation, name, kind: OpKind::default(), events });
    }
}
