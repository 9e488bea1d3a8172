//! The interface between whatever makes records and whatever uses them.

use crate::{HostEvent, Operator, Record, ThreadId};

/// Takes a stream of records.
///
/// Every producer keeps these rules, so a sink need not check them:
///
/// - The stream begins with [`Record::Process`]. Another one begins another process, whose IDs
///   start afresh.
/// - An ID is below [`MAX_ID`](crate::MAX_ID) and is defined before its first use, so tables may
///   be vectors. A scope's parent is defined before the scope. Only threads, back ends, devices,
///   streams and addresses may be defined again, and the later definition wins.
/// - The events of one thread come in time order. [`HostEvent::End`] closes that thread's
///   innermost open [`HostEvent::Begin`], and there is one. Ranges and calls may stay open.
///
/// Nothing else is ordered: threads interleave freely, and an operation may precede its launch.
/// Times and sizes are untrusted, so arithmetic on them saturates.
pub trait Sink {
    /// Takes a definition, or a record that is not part of a thread's sequence.
    fn record(&mut self, record: Record);

    /// Takes the next event of `thread`. `time_ns` is on the process's clock, since the Unix epoch.
    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>);

    /// Takes a [`Record::Operator`]. Imports have millions, so a sink may save time by overriding this.
    #[inline]
    fn operator(&mut self, run: &Operator) {
        self.record(Record::Operator(*run));
    }

    /// Whether it has any use for calls into back ends, operations and synchronisation records. If
    /// not, a source may save time by leaving them out.
    fn wants_device_work(&self) -> bool {
        true
    }

    /// Whether it has read this source before, and now needs only the ranges and spans, without their
    /// arguments. A source may then leave out the rest, and only its scopes must keep their IDs.
    fn wants_only_ranges(&self) -> bool {
        false
    }
}

impl<S: Sink + ?Sized> Sink for &mut S {
    fn record(&mut self, record: Record) {
        (**self).record(record);
    }

    #[inline]
    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        (**self).host(thread, time_ns, event);
    }

    #[inline]
    fn operator(&mut self, run: &Operator) {
        (**self).operator(run);
    }

    fn wants_device_work(&self) -> bool {
        (**self).wants_device_work()
    }

    fn wants_only_ranges(&self) -> bool {
        (**self).wants_only_ranges()
    }
}

/// Feeds two sinks from one pass.
impl<A: Sink, B: Sink> Sink for (A, B) {
    fn record(&mut self, record: Record) {
        self.0.record(record.clone());
        self.1.record(record);
    }

    #[inline]
    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        self.0.host(thread, time_ns, event);
        self.1.host(thread, time_ns, event);
    }
}

/// A sink that keeps nothing.
#[derive(Debug, Default, Clone, Copy)]
pub struct Discard;

impl Sink for Discard {
    fn record(&mut self, _: Record) {}

    fn host(&mut self, _: ThreadId, _: i64, _: HostEvent<'_>) {}
}

/// Why a source could not be read, as one line for the user.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// A trace that can be read more than once, with the same records each time.
///
/// A second pass is how a consumer looks at ranges after the join without keeping them in memory.
pub trait Source: Sync {
    /// Pushes the whole trace into `sink`.
    fn read(&self, sink: &mut dyn Sink) -> Result<(), SourceError>;
}
