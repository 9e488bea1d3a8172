//! The page as one file, with its data inside.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use kernscope_model::join::Job;
use kernscope_trace::{Source, SourceError};
use serde::Serialize;

use crate::describe::Description;
use crate::details::Links;
use crate::frame::{Frame, Marks};
use crate::index::Timeline;
use crate::overview::Overview;
use crate::page;
use crate::row::Window;

/// Small enough to attach to a mail or a bug report.
const BUDGET_BYTES: usize = 10_000_000;

/// What a mark is first assumed to take, compressed and in Base64.
const ESTIMATED_BYTES_PER_MARK: usize = 20;

#[derive(Serialize)]
struct Embedded<'a> {
    overview: &'a Overview<'a>,
    frame: Frame,
    /// By label.
    kinds: Vec<Description<'a>>,
    /// By line, and then by mark. A merged mark has none.
    links: Vec<Vec<Option<Links<'a>>>>,
}

/// Writes the page of `job` as one file. If events had to be merged to fit its budget, gives the
/// sentence in which the page says so.
pub fn write_html(
    job: &Job,
    sources: &[&dyn Source],
    title: &str,
    output: &mut dyn Write,
) -> Result<Option<String>, SourceError> {
    let (html, note) = Timeline::new(job, sources, title)?.to_html(BUDGET_BYTES)?;
    output.write_all(html.as_bytes())?;
    Ok(note)
}

impl Timeline {
    /// The page with its data, and a note if events had to be merged. The page exceeds
    /// `budget_bytes` only if the lanes and the scope tree alone do, and then the note says so.
    pub fn to_html(&self, budget_bytes: usize) -> io::Result<(String, Option<String>)> {
        let mut overview = self.overview();
        let (warnings, length) = (overview.warnings.len(), overview.extent.1 - overview.extent.0);
        let mut limit = budget_bytes / ESTIMATED_BYTES_PER_MARK;
        let mut resolution = 0;
        loop {
            let is_coarsest = resolution > length || resolution == u64::MAX;
            let window = Window { from: 0, to: u64::MAX, resolution };
            let allowed = if is_coarsest { usize::MAX } else { limit };
            if let Some(marks) = self.all_marks(window, allowed) {
                let mut note = self.merge_note(&marks, resolution, budget_bytes);
                overview.warnings.truncate(warnings);
                overview.warnings.extend(note.clone());
                let html = page::with_data(&self.pack(&overview, &marks, resolution)?);
                if html.len() <= budget_bytes {
                    return Ok((html, note));
                } else if is_coarsest {
                    let over = "The lanes and the scope tree alone are over the budget.";
                    note = Some(note.map_or(over.into(), |note| format!("{note} {over}")));
                    return Ok((html, note));
                }
                let count: usize = marks.iter().map(|(_, marks)| marks.len()).sum();
                limit = (count as f64 * 0.9 * budget_bytes as f64 / html.len() as f64) as usize;
            }
            // Events crowd into parts of a trace, so the first try is far finer than an even share.
            let first = length / (limit as u64 + 1) / 64 + 1;
            resolution = first.max(resolution.saturating_mul(2));
        }
    }

    fn merge_note(&self, marks: &Marks, resolution: u64, budget_bytes: usize) -> Option<String> {
        let of_events = marks.iter().filter(|(line, _)| self.lines[*line].role.has_events());
        let counts = of_events.flat_map(|(_, marks)| marks).map(|mark| mark.count);
        let merged: usize = counts.filter(|&count| count > 1).sum();
        (resolution > 0).then(|| {
            format!(
                "To fit in {} MB, this file merges {merged} of {} events into density, at a \
                 resolution of {:?}. Merged events can't be selected or searched; the findings and \
                 the scope tree count them all. `kernscope view` or a filter shows every event.",
                budget_bytes as f64 / 1e6,
                self.event_count(),
                std::time::Duration::from_nanos(resolution),
            )
        })
    }

    /// JSON, in gzip, in Base64: text that no name in a trace can break out of.
    fn pack(&self, overview: &Overview<'_>, marks: &Marks, resolution: u64) -> io::Result<String> {
        let frame = Frame::new(self, marks, resolution);
        let kinds = frame.kinds.iter();
        let kinds = kinds.map(|&(process, kind)| self.describe(process, kind)).collect();
        let links = marks.iter().map(|(line, marks)| {
            let marks = if self.lines[*line].role.is_curve() { &[] } else { &marks[..] };
            marks.iter().map(|m| (m.count == 1).then(|| self.links(*line, m.first))).collect()
        });
        let embedded = Embedded { overview, frame, kinds, links: links.collect() };
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(&crate::to_json(&embedded))?;
        Ok(STANDARD.encode(gzip.finish()?))
    }
}
