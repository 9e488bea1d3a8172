//! The queue that users enqueue through.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use kernscope_core::Name;
use kernscope_core::backend::{
    self, CallKind, Device, Operation, Outcome, SyncEvent, SyncKind, now_ns,
};
use opencl3::command_queue::{
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE, CommandQueue,
};
use opencl3::context::Context;
use opencl3::event::Event;
use opencl3::kernel::Kernel;

use crate::command::{self, Command, Events};
use crate::tracker::{self, PORT, Tracker};
use crate::{Error, ffi};

static KERNEL: LazyLock<Name> = LazyLock::new(|| backend::name("clEnqueueNDRangeKernel"));
static TRANSFER: LazyLock<Name> = LazyLock::new(|| backend::name("clEnqueue transfer"));
pub(crate) static FINISH: LazyLock<Name> = LazyLock::new(|| backend::name("clFinish"));
/// 1 once any copy of the SDK in the process has made a [`Queue`].
static IS_USED: LazyLock<&AtomicU64> = LazyLock::new(|| kernscope_core::setting("opencl_queue"));

#[cfg(feature = "layer")]
pub(crate) fn is_used_by_program() -> bool {
    IS_USED.load(Relaxed) != 0
}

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
        IS_USED.store(1, Relaxed);
        let in_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
        Tracker::new(queue, in_order, tracker::new_stream()).map(Self)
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
        self.command(CallKind::Kernel, &KERNEL, enqueue, |device, correlation, _| {
            Operation::kernel(device, correlation, &kernel.function_name().unwrap_or_default())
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
        self.command(CallKind::Copy, &TRANSFER, enqueue, |device, correlation, event| {
            command::transfer(device, correlation, event, bytes as u64)
        })
    }

    /// Records everything that `call` enqueues as one kernel called `name`.
    ///
    /// This is for a library such as CLBlast, whose event covers only a routine's last kernel. The
    /// time runs between two markers, so it includes any wait for the library to enqueue, or to
    /// compile on its first call. The queue is borrowed exclusively because other work between the
    /// markers would be counted twice. On an out-of-order queue the kernel is untimed.
    pub fn library<T>(&mut self, name: &str, call: impl FnOnce(&CommandQueue) -> T) -> T {
        let _library_call = PORT.is_listening().then(|| LibraryCall::begin(&self.0, name));
        call(self.inner())
    }

    /// Waits for the queue's work, and records the wait.
    ///
    /// # Errors
    ///
    /// If `clFinish` fails.
    pub fn finish(&self) -> opencl3::Result<()> {
        let correlation = PORT.new_correlation();
        PORT.call(CallKind::Sync, *FINISH, correlation, || self.inner().finish())?;
        let event = SyncEvent::new(self.0.device(), correlation, SyncKind::StreamSync);
        PORT.report_sync(event.stream(self.0.stream));
        Ok(())
    }

    fn command<E>(
        &self,
        kind: CallKind,
        api: &LazyLock<Name>,
        enqueue: impl FnOnce(&CommandQueue) -> Result<Event, E>,
        describe: impl FnOnce(Device, u64, &Event) -> Operation,
    ) -> Result<Event, E> {
        if !PORT.is_listening() {
            return enqueue(self.inner());
        }
        let correlation = PORT.new_correlation();
        let (event, enqueued_ns) = PORT.call(kind, **api, correlation, || {
            let (event, enqueued_ns) = clocked(|| enqueue(self.inner()));
            event.map(|event| (event, enqueued_ns))
        })?;
        let operation = describe(self.0.device(), correlation, &event);
        let events = ffi::share(&event).map(|first| Events { first, last: None, enqueued_ns });
        self.0.push(Command { operation, events });
        Ok(event)
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(self.inner()).finish()
    }
}

fn clocked<T>(work: impl FnOnce() -> T) -> (T, [i64; 2]) {
    let before_ns = now_ns();
    let result = work();
    (result, [before_ns, now_ns()])
}

/// A library call in progress. Dropping it enqueues the second marker.
struct LibraryCall<'a> {
    tracker: &'a Arc<Tracker>,
    operation: Operation,
    events: Option<Events>,
}

impl<'a> LibraryCall<'a> {
    fn begin(tracker: &'a Arc<Tracker>, name: &str) -> Self {
        let correlation = PORT.new_correlation();
        PORT.begin_call(CallKind::Kernel, backend::name(name), correlation);
        // On an out-of-order queue, the library's kernels need not wait for the first marker.
        let (first, enqueued_ns) =
            clocked(|| tracker.in_order.then(|| ffi::marker(&tracker.queue)).flatten());
        // The launch ends before the library runs, which may make launches of its own.
        PORT.end_call(Outcome::Done);
        let events = first.map(|first| Events { first, last: None, enqueued_ns });
        Self { tracker, operation: Operation::kernel(tracker.device(), correlation, name), events }
    }
}

impl Drop for LibraryCall<'_> {
    fn drop(&mut self) {
        let events = self.events.take().and_then(|events| {
            Some(Events { last: Some(ffi::marker(&self.tracker.queue)?), ..events })
        });
        self.tracker.push(Command { operation: self.operation, events });
    }
}
