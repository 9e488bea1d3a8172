//! The text form's sentences, for a reader that lays them out itself.

use super::page::{PLAIN, Page};
use super::{TextOptions, TimeBasis, critical_path, overview, sections, work};
use crate::Report;

/// Wide enough that no paragraph wraps.
const UNLIMITED_WIDTH: usize = 1 << 24;

/// What the text form says outside its tables, its findings and its notes. Each string is one paragraph.
#[derive(Debug, Clone)]
pub struct Sentences {
    /// What the trace lacks, and what it has that is in no sum.
    pub missing: Vec<String>,
    /// The verdict with all of its reasons. Empty if the findings are the verdict.
    pub verdict: String,
    /// What bounds each of [`Report::critical_paths`].
    pub paths: Vec<String>,
    /// The attribution, the steps, the work, the counters, the copies, the memory and the ranks.
    pub overview: Vec<String>,
}

impl Report {
    /// The text form's sentences, unwrapped.
    pub fn sentences(&self) -> Sentences {
        let overview = unwrapped(None, |page| {
            page.paragraph(PLAIN, &overview::attribution(self, TimeBasis::new(self.totals.all)));
            overview::steps(page, self);
            work::sentences(page, self);
            overview::counters(page, self);
            overview::transfers(page, self);
            overview::memory(page, self);
            overview::ranks(page, self);
        });
        let paths = self.critical_paths.iter().map(|path| critical_path::sentence(self, path));
        Sentences {
            missing: self.losses().into_iter().chain(overview::unsummed(self)).collect(),
            verdict: unwrapped(Some(usize::MAX), |page| sections::verdict(page, self)).join(" "),
            paths: paths.collect(),
            overview,
        }
    }
}

/// The paragraphs that `write` gives, with lists cut at `rows`.
fn unwrapped(rows: Option<usize>, write: impl FnOnce(&mut Page)) -> Vec<String> {
    let mut page =
        Page::new(&TextOptions { width: UNLIMITED_WIDTH, rows, ..TextOptions::default() });
    write(&mut page);
    page.finish().lines().map(str::trim).filter(|line| !line.is_empty()).map(Into::into).collect()
}
