//! Turns the words in threads' queues, and the snapshots of quiet threads, into host events.
//!
//! [`crate::thread`] describes the protocol that this is the reading end of.

use std::sync::atomic::Ordering::Relaxed;

use kernscope_trace::*;

use super::gate::Gate;
use crate::buffer::word::{self, LOW_TICK_BITS};
use crate::sync::AtomicU64;
use crate::thread::{self, Identity, OpenRange, Snapshot};

/// The back end and the correlation ID of an API call.
pub(super) type CallKey = (BackendId, u64);

/// What takes the events of all threads.
pub(super) trait EventSink {
    /// When the gate opened.
    fn open_ns(&self) -> i64;
    /// The time at which the clock read `ticks`.
    fn time_ns(&self, ticks: u64) -> i64;
    /// Is called before a thread's first event.
    fn define_thread(&mut self, identity: Identity);
    /// Takes an event of a thread whose latest API call is `call`.
    fn event(
        &mut self,
        thread: ThreadId,
        time_ns: i64,
        event: HostEvent<'_>,
        call: Option<CallKey>,
    );
}

/// A thread's ID follows from its serial number, so nothing is kept for it.
pub(super) fn thread_id(identity: Identity) -> ThreadId {
    ThreadId((identity.serial % u64::from(MAX_ID)) as u32)
}

/// Changes a thread's open ranges, as of the gate's opening, from `shown` to `actual`.
fn restate(to: &mut impl EventSink, thread: ThreadId, shown: &[OpenRange], actual: &[OpenRange]) {
    let kept = shown.iter().zip(actual).take_while(|(shown, actual)| shown == actual).count();
    let open_ns = to.open_ns();
    let mut send = |event| to.event(thread, open_ns, event, None);
    for _ in kept..shown.len() {
        send(HostEvent::End);
    }
    for range in &actual[kept..] {
        send(HostEvent::Begin(range.scope, Entry::AlreadyOpen));
        if let Some(number) = range.step {
            send(HostEvent::Step(number));
        }
    }
}

/// A reader for each thread state, in the order of [`thread::all`].
pub(super) struct ThreadReaders(Vec<ThreadReader>);

impl ThreadReaders {
    /// Discards the events that an earlier recording left behind as it stopped.
    pub fn new() -> Self {
        thread::all().for_each(|state| state.queue.drain(|_| ()));
        Self(Vec::new())
    }

    /// Moves what the threads have done since the last call into `to`, once the gate has opened. It
    /// calls `progress` after each block, so that the encoded chunks can be sent on.
    pub fn read<S: EventSink>(
        &mut self,
        gate: &Gate,
        to: &mut S,
        mut progress: impl FnMut(&mut S, &Self),
    ) {
        let mut snapshots = gate.snapshots().into_iter();
        for (at, state) in thread::all().enumerate() {
            if at == self.0.len() {
                self.0.push(ThreadReader { epoch: gate.epoch(), ..ThreadReader::default() });
            }
            let reader = &mut self.0[at];
            // The gate's last snapshot may be older than an attach that an earlier call has read.
            if let Some(snapshot) = snapshots.next().flatten().filter(|_| reader.thread.is_none()) {
                reader.show(snapshot, to);
            }
            state.queue.drain(|words| {
                self.0[at].read(words, to);
                progress(to, self);
            });
        }
    }

    /// The threads that the readers last had, which are all that may go on without a definition.
    pub fn identities(&self) -> impl Iterator<Item = Identity> {
        self.0.iter().filter_map(|reader| reader.identity)
    }

    /// The time of the latest event that has been read.
    pub fn latest_ns(&self) -> i64 {
        self.0.iter().map(|reader| reader.time_ns).max().unwrap_or(0)
    }
}

/// The reading end of one thread state, which several threads may own in turn.
#[derive(Default)]
struct ThreadReader {
    epoch: u32,
    /// The thread whose events these are, once it has attached to this recording.
    thread: Option<ThreadId>,
    /// The last thread that was defined, attached or quiet.
    identity: Option<Identity>,
    /// The stack that the trace shows for a thread that is still quiet.
    shown: Option<Snapshot>,
    high_ticks: u64,
    time_ns: i64,
    open_call: Option<CallKey>,
}

struct Words<'a>(std::slice::Iter<'a, AtomicU64>);

impl Words<'_> {
    fn take(&mut self) -> u64 {
        self.0.next().map_or(0, |word| word.load(Relaxed))
    }

    fn take_array<const N: usize>(&mut self) -> [u64; N] {
        [(); N].map(|()| self.take())
    }
}

impl ThreadReader {
    /// Brings what the trace shows of a quiet thread's stack into line with `actual`.
    fn show(&mut self, actual: Snapshot, to: &mut impl EventSink) {
        if self.shown.is_some() || !actual.ranges.is_empty() {
            self.restate(&actual, to);
            self.shown = Some(actual);
        }
    }

    fn restate(&mut self, actual: &Snapshot, to: &mut impl EventSink) -> ThreadId {
        let mut shown = self.shown.take();
        if let Some(exited) = shown.take_if(|shown| shown.identity != actual.identity) {
            restate(to, thread_id(exited.identity), &exited.ranges, &[]);
        }
        let (thread, shown) = match shown {
            Some(shown) => (thread_id(shown.identity), shown.ranges),
            None => {
                to.define_thread(actual.identity);
                (thread_id(actual.identity), Vec::new())
            }
        };
        restate(to, thread, &shown, &actual.ranges);
        self.identity = Some(actual.identity);
        thread
    }

    fn read(&mut self, words: &[AtomicU64], to: &mut impl EventSink) {
        let mut words = Words(words.iter());
        while let Some(word) = words.0.next() {
            let (kind, small, ticks) = word::unpack(word.load(Relaxed));
            match (kind, self.thread) {
                (word::END, Some(thread)) => {
                    to.event(thread, self.advance(ticks, to), HostEvent::End, None);
                }
                (word::BEGIN_CALL, Some(thread)) => {
                    let begin = HostEvent::Begin(ScopeId(small), Entry::Call);
                    to.event(thread, self.advance(ticks, to), begin, None);
                }
                _ => self.read_rare(kind, small, ticks, &mut words, to),
            }
        }
    }

    /// Counters are read out of order by a few cycles, and a thread's times must not go back.
    #[inline(always)]
    fn advance(&mut self, low_ticks: u64, to: &impl EventSink) -> i64 {
        self.time_ns = self.time_ns.max(to.time_ns(self.high_ticks | low_ticks));
        self.time_ns
    }

    /// Reads any event but the begin or end of a plain range.
    #[inline(never)]
    fn read_rare(
        &mut self,
        kind: u64,
        small: u32,
        ticks: u64,
        words: &mut Words<'_>,
        to: &mut impl EventSink,
    ) {
        let scope = ScopeId(small);
        let text;
        let event = match kind {
            word::HIGH_TICKS => {
                self.high_ticks = ticks << LOW_TICK_BITS;
                return;
            }
            word::ATTACH => {
                self.attach(small, words, to);
                return;
            }
            word::BEGIN_RESUME => HostEvent::Begin(scope, Entry::Resume),
            word::STEP => HostEvent::Step(words.take()),
            word::MARK => HostEvent::Mark(scope),
            word::ARG => {
                let bits = words.take();
                let value = match ticks {
                    word::ARG_INT => Value::Int(bits as i64),
                    word::ARG_UINT => Value::Uint(bits),
                    word::ARG_FLOAT => Value::Float(f64::from_bits(bits)),
                    word::ARG_BOOL => Value::Bool(bits != 0),
                    _ => {
                        let bytes = (0..bits.div_ceil(8)).flat_map(|_| words.take().to_le_bytes());
                        text = String::from_utf8(bytes.take(bits as usize).collect())
                            .unwrap_or_default();
                        Value::Text(&text)
                    }
                };
                HostEvent::Arg(StringId(small), value)
            }
            word::SPAN_START => HostEvent::SpanStart {
                id: words.take(),
                scope,
                kind: SpanKind::from_code(words.take()),
            },
            word::WORK => HostEvent::Work(Declaration {
                work: Work::from_words(words.take_array()),
                scope: ScopeId(small & !word::WITHDRAWN),
                withdrawn: small & word::WITHDRAWN != 0,
            }),
            word::COUNTER => HostEvent::Counter(SiteId(small), f64::from_bits(words.take())),
            word::SPAN_END => HostEvent::SpanEnd(words.take()),
            word::CALL => HostEvent::Call(word::unpack_call(scope, words.take_array())),
            word::CALL_ALIAS => HostEvent::CallAlias(words.take()),
            word::CALL_STACK => HostEvent::CallStack(StackId(small)),
            word::CALL_END => HostEvent::CallEnd(Outcome::from_code(small.into())),
            _ => return,
        };
        let Some(thread) = self.thread else { return };
        if !matches!(event, HostEvent::Step(_) | HostEvent::Arg(..)) {
            self.advance(ticks, to);
        }
        if let HostEvent::Call(call) = event {
            self.open_call = Some((call.backend, call.correlation));
        }
        to.event(thread, self.time_ns, event, self.open_call);
    }

    fn attach(&mut self, depth: u32, words: &mut Words<'_>, to: &mut impl EventSink) {
        let epoch = words.take();
        let identity = Identity::from_words(words.take_array());
        let ranges = (0..depth).map(|_| OpenRange::from_words(words.take_array())).collect();
        self.open_call = None;
        self.thread = None;
        // A slow thread may attach to a recording that has already ended.
        if epoch == u64::from(self.epoch) {
            self.thread = Some(self.restate(&Snapshot { identity, ranges }, to));
            self.time_ns = self.time_ns.max(to.open_ns());
        }
    }
}
