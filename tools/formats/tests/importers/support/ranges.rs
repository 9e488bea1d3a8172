//! Checks that a pass which wants only ranges gets those of a whole pass.

use kernscope_trace::{HostEvent, Record, Sink, Source, SourceError, ThreadId};

struct Ranges {
    is_selective: bool,
    events: Vec<String>,
}

impl Sink for Ranges {
    fn record(&mut self, _: Record) {}

    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        use HostEvent::{Begin, End, SpanEnd, SpanStart, Step};
        if matches!(event, Begin(..) | End | Step(_) | SpanStart { .. } | SpanEnd(_)) {
            self.events.push(format!("{thread:?} {time_ns} {event:?}"));
        }
    }

    fn wants_only_ranges(&self) -> bool {
        self.is_selective
    }
}

pub fn check(source: &dyn Source) -> Result<(), SourceError> {
    let read = |is_selective| {
        let mut sink = Ranges { is_selective, events: Vec::new() };
        source.read(&mut sink).map(|()| sink.events)
    };
    assert_eq!(read(false)?, read(true)?);
    Ok(())
}
