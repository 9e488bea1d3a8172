//! Summaries, findings and diffs, and their text form.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
//!
//! It starts from a joined [`Job`](kernscope_model::join::Job) and does no I/O of its own. A
//! [`Report`] is plain data: its JSON is its fields, and the text and CSV forms read nothing else.
//! Times in it are integer nanoseconds, and instants count from the job's start.

#![forbid(unsafe_code)]

mod automatic;
mod critical_path;
mod diff;
mod families;
mod findings;
mod job_summary;
mod markdown;
mod names;
mod report;
mod spreadsheet;
mod stats;
mod summary;
mod text;
mod traceback;
mod verdict;
mod wall_time;
mod what_if;
mod work;

pub use critical_path::{
    Bound, Causes, CriticalPath, KernelOnPath, RankOnPath, ScopeOnPath, StepOnPath,
};
pub use diff::{Change, Compared, Diff, DiffBy, Measure, RateChange, Run, Subject, Worker};
pub use findings::{Finding, Rule, Window};
pub use kernscope_model::join::ScopePath;
pub use kernscope_model::text::{demangle, printable};
pub use names::short_name;
pub use report::Report;
pub use spreadsheet::CsvTable;
pub use stats::{Spread, Tally};
pub use summary::*;
pub use text::{Sentences, TextOptions};
pub use traceback::{TraceBack, TracedCall, TracedOp, Wait, WaitReason};
pub use verdict::Verdict;
pub use what_if::{PredictedRank, PredictedSteps, Speedup, Target, WhatIf};
pub use work::{CollectiveRow, PeakRate, PeakRow, Rates, Roof, ShapeRow, WorkRow};

/// The value of `schema` in every JSON document. It changes only if a key changes its meaning.
const SCHEMA: u32 = 1;

fn to_json(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("every map here has strings for keys");
    kernscope_model::text::escape_json_controls(json)
}
