//! Records to a file, on the caller's thread.

use std::io::{self, Write};

use super::{Encoder, header};
use crate::{HostEvent, Record, Sink, ThreadId};

/// A [`Sink`] that writes a `.kscope` file. [`Writer::finish`] reports the first I/O error.
pub struct Writer<W> {
    encoder: Encoder,
    output: io::Result<W>,
}

impl<W: Write> Writer<W> {
    /// Begins a file.
    pub fn new(mut output: W) -> Self {
        Self { encoder: Encoder::default(), output: output.write_all(&header()).map(|()| output) }
    }

    /// Ends the chunks in progress and writes them.
    pub fn flush(&mut self) {
        self.encoder.flush();
        self.write_ready();
    }

    /// Writes what is left. It adds no [`Record::End`].
    pub fn finish(mut self) -> io::Result<W> {
        self.flush();
        self.output.and_then(|mut output| output.flush().map(|()| output))
    }

    #[inline]
    fn write_ready(&mut self) {
        while let Some(chunk) = self.encoder.pop() {
            if let Ok(output) = &mut self.output
                && let Err(error) = output.write_all(&chunk.bytes)
            {
                self.output = Err(error);
            }
        }
    }
}

impl<W: Write> Sink for Writer<W> {
    fn record(&mut self, record: Record) {
        self.encoder.record(record);
        self.write_ready();
    }

    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        self.encoder.host(thread, time_ns, event);
        self.write_ready();
    }
}
