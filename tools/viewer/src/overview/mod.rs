//! What the page shows whatever the window: its lanes, and what the report says.

mod filter;
mod kernels;
mod roofline;
mod trees;

use kernscope_analysis::{Causes, Finding, Totals, Verdict};
use serde::Serialize;

use self::kernels::{Kernel, MAX_KERNELS};
use self::roofline::Roofline;
use self::trees::{MAX_SCOPES, Scope};
use crate::index::{Process, Timeline, Track};

#[derive(Serialize)]
pub(crate) struct Overview<'a> {
    title: &'a str,
    /// The first and the last time that there is anything to draw.
    pub extent: (u64, u64),
    totals: &'a Totals,
    /// Busy time and span, added over the GPUs or, if there are none, over the other devices.
    busy: (u64, u64),
    /// The flags of the filter. Empty if there is none.
    filter: String,
    /// What is missing from the picture.
    pub warnings: Vec<String>,
    notes: Vec<String>,
    verdict: Verdict,
    /// The report's words for the verdict. Empty if the findings are the verdict.
    conclusion: &'a str,
    /// The report's other sentences.
    summary: &'a [String],
    findings: &'a [Finding],
    groups: Vec<Group<'a>>,
    /// The group whose critical path the report leads with.
    longest_path: Option<usize>,
    scopes: Vec<Scope<'a>>,
    operators: Vec<Scope<'a>>,
    functions: Vec<Scope<'a>>,
    /// Whether the report's text shows the functions, because they say more than the scopes.
    leads_with_functions: bool,
    kernels: Vec<Kernel<'a>>,
    roofline: Roofline<'a>,
}

#[derive(Serialize)]
struct Group<'a> {
    rank: u32,
    /// Its name, if it is no rank and so goes by that.
    program: Option<&'a str>,
    subtitle: String,
    tracks: &'a [Track],
    path: Option<Path<'a>>,
}

/// What the report says of one rank's critical path.
#[derive(Serialize)]
struct Path<'a> {
    sentence: &'a str,
    causes: Causes,
}

impl Timeline {
    pub(crate) fn overview(&self) -> Overview<'_> {
        let report = &self.report;
        let has_gpu = report.totals.all.sum_ns > report.totals.all.cpu_ns;
        let devices = report.devices.iter().filter(|row| !has_gpu || row.total.cpu_ns == 0);
        let busy = devices.fold((0_u64, 0_u64), |(busy, span), row| {
            (busy.saturating_add(row.busy_ns), span.saturating_add(row.span_ns))
        });
        let longest_path = report.longest_path().and_then(|longest| {
            report.critical_paths.iter().position(|path| std::ptr::eq(path, longest))
        });
        Overview {
            title: &self.title,
            extent: self.extent(),
            totals: &report.totals,
            busy,
            filter: filter::flags(&self.filter),
            warnings: self.warnings(),
            notes: report.remarks(),
            verdict: report.verdict,
            conclusion: &self.sentences.verdict,
            summary: &self.sentences.overview,
            findings: &report.findings,
            groups: self.processes.iter().enumerate().map(|(at, it)| self.group(at, it)).collect(),
            longest_path,
            scopes: trees::of_scopes(&report.scopes),
            operators: trees::of_scopes(&report.operators),
            functions: trees::of_functions(&report.functions),
            leads_with_functions: report.leads_with_functions(),
            kernels: kernels::table(&report.kernels, &self.distributions),
            roofline: roofline::of(report),
        }
    }

    fn warnings(&self) -> Vec<String> {
        let Self { report, sentences, .. } = self;
        let tables = [
            (
                "tree",
                report.scopes.len().max(report.operators.len()).max(report.functions.len()),
                MAX_SCOPES,
            ),
            ("table of kernels", report.kernels.len(), MAX_KERNELS),
        ];
        let cut =
            tables.into_iter().filter(|(_, rows, most)| rows > most).map(|(what, rows, most)| {
                format!(
                    "The {what} leaves out its {} lightest rows. \
                 `kernscope report --format csv` has them all.",
                    rows - most
                )
            });
        sentences.missing.iter().cloned().chain(cut).collect()
    }

    fn group<'a>(&'a self, index: usize, process: &'a Process) -> Group<'a> {
        let about = &process.names.process;
        let pid = if about.pid == 0 { String::new() } else { format!("pid {}", about.pid) };
        let is_rank = self.report.processes.get(index).is_none_or(|row| row.is_rank);
        let pieces = [if is_rank { &about.name } else { "" }, &about.host, &pid];
        let pieces: Vec<_> = pieces.into_iter().filter(|piece| !piece.is_empty()).collect();
        let path = self.report.critical_paths.get(index).filter(|path| path.total_ns > 0);
        Group {
            rank: process.names.rank,
            program: (!is_rank).then_some(&about.name),
            subtitle: pieces.join(" · "),
            tracks: &process.tracks,
            path: path.map(|it| Path { sentence: &self.sentences.paths[index], causes: it.causes }),
        }
    }

    fn extent(&self) -> (u64, u64) {
        // A curve's last level and a critical path last to the end of the trace, even if a filter
        // ends sooner.
        let has_events = self.event_count() > 0;
        let lines = self.lines.iter().filter(|line| !has_events || line.role.has_events());
        let extents = lines.filter_map(|line| line.row.extent());
        extents.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0, self.report.duration_ns))
    }
}
