//! Turns the words in threads' queues into host events.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_trace::file::Encoder;
use kernscope_trace::*;
use rustc_hash::FxHashMap;

use super::launches::{Key, Launches};
use crate::buffer::word::{self, LOW_TICK_BITS};
use crate::clock::Line;
use crate::definitions::Defining;
use crate::os;
use crate::thread::frame::{self, Frame};
use crate::thread::lane::{Identity, Snapshot};

/// What the events of all lanes go into.
pub(super) struct Destination {
    pub out: Defining<Encoder>,
    pub launches: Launches,
    pub epoch: u32,
    pub open_ns: i64,
    pub line: Line,
    /// The stacks seen at the opening, of threads that have not stated their own, by serial number.
    pub quiet: FxHashMap<u64, Vec<(Frame, u64)>>,
}

impl Destination {
    /// A thread's ID follows from its serial number, so nothing is kept for it.
    pub fn thread_id(identity: Identity) -> ThreadId {
        ThreadId((identity[0] % u64::from(MAX_ID)) as u32)
    }

    /// Defines a thread.
    pub fn thread(&mut self, identity: Identity) -> ThreadId {
        let (id, [_, os_id, low, high]) = (Self::thread_id(identity), identity);
        let name = os::text_before_nul(&(u128::from(high) << 64 | u128::from(low)).to_le_bytes());
        self.out.record(Record::Thread(id, Thread { os_id, name }));
        id
    }

    /// Shows the stack of a thread that may never make an event.
    pub fn quiet_thread(&mut self, Snapshot { identity, frames }: Snapshot) {
        let thread = self.thread(identity);
        self.restate(thread, &[], &frames);
        self.quiet.insert(identity[0], frames);
    }

    /// Changes a thread's open ranges, as of the opening, from `shown` to `actual`.
    fn restate(&mut self, thread: ThreadId, shown: &[(Frame, u64)], actual: &[(Frame, u64)]) {
        let same = |(a, b): &(&(Frame, u64), &(Frame, u64))| a.0.scope() == b.0.scope();
        let kept = shown.iter().zip(actual).take_while(same).count();
        for _ in kept..shown.len() {
            self.out.sink.host(thread, self.open_ns, HostEvent::End);
        }
        for &(frame, value) in &actual[kept..] {
            self.out.scope(frame.scope());
            self.out.sink.host(
                thread,
                self.open_ns,
                HostEvent::Begin(frame.scope(), Entry::AlreadyOpen),
            );
            if frame.has(frame::STEP) {
                self.out.sink.host(thread, self.open_ns, HostEvent::Step(value));
            }
        }
    }
}

/// The reading end of one lane.
#[derive(Default)]
pub(super) struct LaneReader {
    /// The thread whose events these are, if they are of this recording.
    thread: Option<ThreadId>,
    high_ticks: u64,
    pub time_ns: i64,
    open_call: Option<Key>,
}

struct Words<'a>(std::slice::Iter<'a, AtomicU64>);

impl Words<'_> {
    fn take(&mut self) -> u64 {
        self.0.next().map_or(0, |word| word.load(Relaxed))
    }
}

impl LaneReader {
    pub fn read(&mut self, words: &[AtomicU64], to: &mut Destination) {
        let mut words = Words(words.iter());
        while let Some(word) = words.0.next() {
            let (kind, small, ticks) = word::unpack(word.load(Relaxed));
            match (kind, self.thread) {
                (word::END, Some(thread)) => {
                    let time_ns = self.advance(ticks, to.line);
                    to.out.sink.host(thread, time_ns, HostEvent::End);
                }
                (word::BEGIN_CALL, Some(thread)) => {
                    let time_ns = self.advance(ticks, to.line);
                    to.out.scope(ScopeId(small));
                    to.out.sink.host(
                        thread,
                        time_ns,
                        HostEvent::Begin(ScopeId(small), Entry::Call),
                    );
                }
                _ => self.other(kind, small, ticks, &mut words, to),
            }
        }
    }

    /// Counters are read out of order by a few cycles, and a thread's times must not go back.
    #[inline(always)]
    fn advance(&mut self, low_ticks: u64, line: Line) -> i64 {
        self.time_ns = self.time_ns.max(line.ns(self.high_ticks | low_ticks));
        self.time_ns
    }

    #[inline(never)]
    fn other(
        &mut self,
        kind: u64,
        small: u32,
        ticks: u64,
        words: &mut Words<'_>,
        to: &mut Destination,
    ) {
        let scope = ScopeId(small);
        let text;
        let event = match kind {
            word::HIGH_TICKS => return self.high_ticks = ticks << LOW_TICK_BITS,
            word::ATTACH => return self.attach(small, words, to),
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
            word::SPAN_END => HostEvent::SpanEnd(words.take()),
            word::CALL => HostEvent::Call(call(scope, words.take(), words.take())),
            word::CALL_ALIAS => HostEvent::CallAlias(words.take()),
            word::CALL_END => HostEvent::CallEnd(Outcome::from_code(small.into())),
            _ => return,
        };
        let Some(thread) = self.thread else { return };
        if !matches!(event, HostEvent::Step(_) | HostEvent::Arg(..)) {
            self.advance(ticks, to.line);
        }
        self.prepare(&event, to);
        to.out.sink.host(thread, self.time_ns, event);
    }

    /// Defines what `event` refers to, and keeps track of launches.
    fn prepare(&mut self, event: &HostEvent<'_>, to: &mut Destination) {
        match (*event, self.open_call) {
            (
                HostEvent::Begin(scope, _)
                | HostEvent::Mark(scope)
                | HostEvent::SpanStart { scope, .. },
                _,
            ) => to.out.scope(scope),
            (HostEvent::Arg(key, _), _) => to.out.string(key),
            (HostEvent::Call(call), _) => {
                to.out.call(&call);
                to.launches.begin(&call);
                self.open_call = Some((call.backend, call.correlation));
            }
            (HostEvent::CallAlias(alias), Some(key)) => to.launches.alias(key, alias),
            (HostEvent::CallEnd(outcome), Some(key)) if outcome != Outcome::Done => {
                to.launches.answer_program(key);
                to.launches.settle(key);
            }
            _ => {}
        }
    }

    fn attach(&mut self, depth: u32, words: &mut Words<'_>, to: &mut Destination) {
        let epoch = words.take();
        let identity = [(); 4].map(|()| words.take());
        let frames: Vec<_> =
            (0..depth).map(|_| (Frame(words.take() as u32), words.take())).collect();
        self.open_call = None;
        self.thread = (epoch == u64::from(to.epoch)).then(|| {
            let thread = to.thread(identity);
            let shown = to.quiet.remove(&identity[0]).unwrap_or_default();
            to.restate(thread, &shown, &frames);
            self.time_ns = self.time_ns.max(to.open_ns);
            thread
        });
    }
}

fn call(scope: ScopeId, correlation: u64, fields: u64) -> Call {
    Call {
        backend: BackendId((fields >> 8) as u8 as u32),
        correlation,
        api: StringId((fields >> 16) as u32 & 0xFF_FFFF),
        kind: CallKind::from_code(fields & 0xFF),
        scope,
        operator: None,
        origin: ((fields >> 40) as u32).checked_sub(1).map(OriginId),
    }
}
