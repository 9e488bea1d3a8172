//! The text forms, which are cut to fit about one screen.

mod choice;
mod critical_path;
pub(crate) mod diff;
mod diff_rates;
pub(crate) mod format;
mod functions;
mod overview;
mod page;
mod sampled;
mod sections;
mod sentences;
mod table;
mod traceback;
mod tree;
mod tree_lines;
mod what_if;
pub(crate) mod work;

use std::fmt;

use self::choice::Tree;
use self::page::{DIM, Page};
pub use self::sentences::Sentences;
use crate::{Report, Tally};

/// How to lay text out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TextOptions {
    /// The columns to fit.
    pub width: usize,
    /// The most rows that a table may have. `None` gives each table its own few.
    pub rows: Option<usize>,
    /// Whether to show a framework's operators among the scopes.
    pub operators: bool,
    /// Whether to show the source functions in place of the scopes.
    pub functions: bool,
    /// Whether to show the scopes even where another tree says more.
    pub scopes: bool,
    /// Whether to show the work of operators by shape.
    pub work: bool,
    /// Whether to use a terminal's styles.
    pub color: bool,
}

impl Default for TextOptions {
    fn default() -> Self {
        Self {
            width: 100,
            rows: None,
            operators: false,
            functions: false,
            scopes: false,
            work: false,
            color: false,
        }
    }
}

/// Which device time the figures are of. Where a job has both, a GPU's time is never added to that
/// of the host's streams, which is shown apart.
#[derive(Clone, Copy)]
struct TimeBasis {
    mixed: bool,
    total_ns: u64,
}

impl TimeBasis {
    fn new(all: Tally) -> Self {
        let mixed = all.cpu_ns > 0 && all.cpu_ns < all.sum_ns;
        Self { mixed, total_ns: if mixed { all.sum_ns - all.cpu_ns } else { all.sum_ns } }
    }

    fn separate_cpu_ns(self, cpu_ns: u64) -> u64 {
        if self.mixed { cpu_ns } else { 0 }
    }

    fn main_ns(self, sum_ns: u64, cpu_ns: u64) -> u64 {
        sum_ns.saturating_sub(self.separate_cpu_ns(cpu_ns))
    }
}

impl Report {
    /// The text form.
    pub fn to_text(&self, options: &TextOptions) -> String {
        let mut page = Page::new(options);
        let basis = TimeBasis::new(self.totals.all);
        overview::write(&mut page, self, basis);
        critical_path::write(&mut page, self);
        page.gap();
        let (tree, reason) = self.tree_for(options);
        if let Some(reason) = reason {
            page.paragraph(DIM, reason);
        }
        match tree {
            Tree::Functions => functions::write(&mut page, self, basis),
            Tree::Scopes => tree::write(&mut page, self, basis, false),
            Tree::Operators => tree::write(&mut page, self, basis, true),
        }
        sampled::write(&mut page, self);
        sections::kernels(&mut page, self, basis, tree);
        work::tables(&mut page, self);
        sections::devices(&mut page, self);
        page.gap();
        overview::steps(&mut page, self);
        work::sentences(&mut page, self);
        overview::counters(&mut page, self);
        overview::transfers(&mut page, self);
        overview::memory(&mut page, self);
        overview::ranks(&mut page, self);
        sections::findings(&mut page, self);
        sections::verdict(&mut page, self);
        page.finish()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text(&TextOptions::default()))
    }
}

/// The line under a tree that says what else there is to see.
fn hint_line(hints: &[String]) -> String {
    format!("… and {}", hints.join(if hints.len() > 2 { ", " } else { ", and " }))
}

/// The first few of `items`, joined by commas, and how many more there are.
fn join_first(items: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {} more", format::count(more as u64)),
    }
}
