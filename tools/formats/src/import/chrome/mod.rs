//! Chrome's JSON trace format. Any such trace gives host scopes, and those of PyTorch, ONNX Runtime
//! and Proton give device operations too.

mod args;
mod batch;
mod begin_end;
mod device;
mod event;
mod generic;
mod importer;
mod json;
mod kineto;
mod list;
mod memory;
mod metadata;
mod number;
mod onnx;
mod processes;
mod proton;
mod text;
mod token;
mod window;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use kernscope_trace::Producer;

use self::importer::Importer;
use self::json::{Scan, ScanError};
use self::list::{EventList, ListState, is_at_event};
use self::window::Window;
use super::content::Content;
use super::error::{Problem, Result};
use super::model::Trace;
use super::pipeline;

/// Succeeds if `content` is a Chrome trace, reading no further than its first event.
pub(super) fn recognize(content: &mut Content<'_>) -> Result<()> {
    Document::new(text::utf8(content)?).find_events().map(drop)
}

/// Whether `kernscope export` wrote this Chrome trace, which it says before the events.
pub(super) fn is_export(content: &mut Content<'_>) -> Result<bool> {
    let mut document = Document::new(text::utf8(content)?);
    document.find_events()?;
    Ok(document.importer.metadata.is_export)
}

/// What the first events of a Chrome trace show about it.
pub(super) struct Head {
    pub producer: Producer,
    pub rank: Option<u32>,
    /// Whether its processes have the labels of ranks.
    pub is_merged: bool,
    /// The process of the first host event.
    pub pid: u64,
    /// The thread and the time of that event.
    first_event: Option<(u64, i64)>,
}

impl Head {
    pub fn of(path: &Path) -> Option<Self> {
        const HEAD_BYTES: u64 = 128 << 10;
        let mut content = Content::new(File::open(path).ok()?).ok()?;
        let importer =
            Document::new(text::utf8(&mut content).ok()?.take(HEAD_BYTES)).read().ok()?;
        let is_merged = importer.processes.is_merged();
        let trace = importer.finish().ok()?;
        let thread = trace.threads.iter().find(|thread| !thread.events.is_empty());
        let process = thread.and_then(|thread| trace.processes.get(&thread.process));
        Some(Self {
            producer: trace.common.made_by(),
            rank: trace.common.rank,
            is_merged,
            pid: process.map_or(0, |process| process.pid),
            first_event: thread.map(|thread| (thread.info.os_id, thread.events[0].start_ns)),
        })
    }

    /// Whether this trace begins with the events of the single rank `part`.
    pub fn begins_with(&self, part: &Self) -> bool {
        !part.is_merged && (self.pid, self.first_event) == (part.pid, part.first_event)
    }
}

pub(super) fn read(content: &mut Content<'_>) -> Result<Trace> {
    let mut importer = Document::new(text::utf8(content)?).read()?;
    importer.trace.incomplete |= content.is_damaged();
    importer.finish()
}

/// Where the list of events is.
#[derive(PartialEq)]
enum Layout {
    BareArray,
    InObject,
}

struct Document<R> {
    window: Window<R>,
    importer: Importer,
}

impl<R: Read> Document<R> {
    fn new(input: R) -> Self {
        Self { window: Window::new(input), importer: Importer::new() }
    }

    fn read(mut self) -> Result<Importer> {
        let layout = self.find_events()?;
        let mut whole = self.rest_of_document(layout)?;
        // Proton writes one document for each stream.
        while whole
            && self.importer.metadata.producer == Producer::Proton
            && self.window.next_token()? == Some(b'{')
        {
            self.window.skip_byte();
            whole = self.members()? == Ok(true) && self.rest_of_document(Layout::InObject)?;
        }
        // Reading to the end is also what checks a gzip checksum.
        if whole && self.window.next_token()?.is_some() {
            let note = "Text after the end of the JSON was not read. Keep each trace in a file of its own.";
            self.importer.trace.note(note.into());
            whole = false;
        }
        if !whole && self.importer.events == 0 {
            return Err(Problem::CutOff);
        }
        self.importer.trace.incomplete = !whole;
        Ok(self.importer)
    }

    /// Reads the events and what follows them. False if the document has no end.
    fn rest_of_document(&mut self, layout: Layout) -> Result<bool> {
        Ok(self.events()? && (layout == Layout::BareArray || self.members()? == Ok(false)))
    }

    /// Moves to just inside the list of events.
    fn find_events(&mut self) -> Result<Layout> {
        match self.window.seek(|byte| !byte.is_ascii_whitespace())? {
            None => Err(Problem::Empty),
            Some(b'[') => {
                self.window.skip_byte();
                match is_at_event(&mut self.window)? {
                    Ok(true) => Ok(Layout::BareArray),
                    Err(ScanError::NeedMore) => Err(Problem::CutOff),
                    _ => Err(Problem::NoEvents),
                }
            }
            Some(b'{') => {
                self.window.skip_byte();
                match self.members()? {
                    Ok(true) => Ok(Layout::InObject),
                    Ok(false) => Err(Problem::NoEvents),
                    Err(ScanError::NeedMore) => Err(Problem::CutOff),
                    Err(_) => Err(Problem::Syntax(self.window.position())),
                }
            }
            Some(_) => Err(Problem::Unknown),
        }
    }

    /// Reads top-level members. True on entering the list of events, and false at the end.
    fn members(&mut self) -> Result<Scan<bool>> {
        loop {
            if self.window.next_token()? == Some(b'}') {
                self.window.skip_byte();
                return Ok(Ok(false));
            }
            let Importer { metadata, trace, .. } = &mut self.importer;
            let at_events = self.window.take(|cursor| {
                let key = cursor.key()?;
                if key == b"traceEvents" {
                    return cursor.expect(b'[').map(|()| true);
                }
                metadata.member(key, cursor.value()?, trace);
                Ok(false)
            })?;
            if at_events != Ok(false) {
                return Ok(at_events);
            }
        }
    }

    /// Reads the list of events. False if it has no end.
    fn events(&mut self) -> Result<bool> {
        let mut list = EventList { window: &mut self.window, damaged: 0 };
        let mut state = ListState::Continues;
        pipeline::run(
            |batch| {
                state = list.fill(batch)?;
                Ok(state == ListState::Continues)
            },
            |batch| batch.try_for_each(|event| self.importer.event(event)),
        )?;
        self.importer.trace.damaged += list.damaged;
        Ok(state == ListState::Closed)
    }
}
