//! Takes any bytes at all through the readers, the join and the report.

use kernscope_analysis::{CsvTable, Report, TextOptions, TraceBack};
use kernscope_trace::file::{Chunk, ChunkClass, header};
use kernscope_trace::join::{Job, Options};

/// Panics unless a file of these bytes gives a report or a one-line error.
pub fn survive(bytes: &[u8]) {
    let reported = super::with_sources(super::file(bytes).path(), |sources| {
        let job = Job::read(sources, &Options { infer: Some(true), ..Options::default() })?;
        let report = Report::new(&job, sources)?;
        assert!(report.to_json().starts_with('{') && !report.to_csv(CsvTable::Scopes).is_empty());
        let options = TextOptions { operators: true, ..TextOptions::default() };
        Ok(report.to_text(&options) + &TraceBack::to_text(&TraceBack::find(&job, 1), &options))
    });
    match reported {
        Ok(text) => assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}"),
        Err(message) => assert!(!message.contains(char::is_control), "{message:?}"),
    }
}

/// Like [`survive`], for the records of a `.kscope` chunk, which is given the right checksums.
pub fn survive_as_chunk(payload: &[u8]) {
    survive(&[&header()[..], &Chunk::new(ChunkClass::Events, 1, payload).bytes].concat());
}
