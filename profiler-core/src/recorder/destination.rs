//! Encodes threads' events, after the definitions that they refer to.

use kernscope_trace::file::Encoder;
use kernscope_trace::{HostEvent, Record, Sink, Thread, ThreadId};

use super::launches::Launches;
use super::threads::{CallKey, EventSink, thread_id};
use crate::clock::TickScale;
use crate::definitions::Defining;
use crate::platform;
use crate::thread::Identity;

/// The trace that is being recorded.
pub(super) struct Destination {
    pub out: Defining<Encoder>,
    pub launches: Launches,
    pub open_ns: i64,
    pub scale: TickScale,
}

impl EventSink for Destination {
    fn open_ns(&self) -> i64 {
        self.open_ns
    }

    #[inline(always)]
    fn time_ns(&self, ticks: u64) -> i64 {
        self.scale.ns(ticks)
    }

    fn define_thread(&mut self, identity: Identity) {
        let given = crate::thread_names::get(identity.os_id);
        let name = given.unwrap_or_else(|| platform::text_before_nul(&identity.name));
        let thread = Thread { os_id: identity.os_id, name };
        self.out.record(Record::Thread(thread_id(identity), thread));
    }

    #[inline(always)]
    fn event(
        &mut self,
        thread: ThreadId,
        time_ns: i64,
        event: HostEvent<'_>,
        call: Option<CallKey>,
    ) {
        match (event, call) {
            (
                HostEvent::Begin(scope, _)
                | HostEvent::Mark(scope)
                | HostEvent::SpanStart { scope, .. },
                _,
            ) => self.out.scope(scope),
            (HostEvent::Work(declaration), _) => self.out.scope(declaration.scope),
            (HostEvent::Counter(site, _), _) => self.out.site(site),
            (HostEvent::Arg(key, _), _) => self.out.string(key),
            (HostEvent::Call(call), _) => {
                self.out.call(&call);
                self.launches.begin(&call);
            }
            (HostEvent::CallStack(stack), _) => self.out.stack(stack),
            (HostEvent::CallAlias(alias), Some(call)) => self.launches.alias(call, alias),
            (HostEvent::CallEnd(outcome), Some(call)) => self.launches.end_call(call, outcome),
            _ => {}
        }
        self.out.sink.host(thread, time_ns, event);
    }
}
