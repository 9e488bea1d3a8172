//! The kernels, the devices and the findings.

use rustc_hash::FxHashSet;

use super::choice::Tree;
use super::format::{count, kernel, percent, plural, source, tail, time};
use super::page::{ALERT, BOLD, DIM, PLAIN, Page};
use super::table::{Fit, Table, number_duplicates};
use super::{TimeBasis, join_first};
use crate::automatic::without_loop_structure;
use crate::stats::sum;
use crate::{DeviceRow, KernelRow, LaunchShape, Report, ScopePath, Verdict};

const KERNELS: usize = 6;
/// Many ranks need room of their own.
const KERNELS_WITH_RANKS: usize = 4;
const DEVICES: usize = 8;

/// Blocks by threads a block. Empty if unknown.
pub(super) fn shape(shape: &LaunchShape) -> String {
    let size = |dims: [u32; 3]| dims.iter().map(|&n| u128::from(n.max(1))).product::<u128>();
    if shape.grid[0] == 0 || shape.block[0] == 0 {
        return String::new();
    }
    format!("{}×{}", size(shape.grid), size(shape.block))
}

pub(super) fn kernels(page: &mut Page, report: &Report, basis: TimeBasis, tree: Tree) {
    if report.kernels.is_empty() {
        return;
    }
    let mut kernels: Vec<_> = report.kernels.iter().collect();
    kernels.sort_by_key(|row| std::cmp::Reverse(basis.main_ns(row.sum_ns, row.cpu_ns)));
    let usual = if report.processes.len() > 4 { KERNELS_WITH_RANKS } else { KERNELS };
    // One more row takes no more room than saying that there is one more.
    let limit = page.limit(usual + usize::from(kernels.len() == usual + 1));
    let (shown, rest) = kernels.split_at(limit.min(kernels.len()));
    let scope_width = page.options.width.saturating_sub(64).max(32) / 2;
    let by_function = tree == Tree::Functions;
    let owner = if by_function { "function" } else { "scope" };
    let cells = |row: &&KernelRow| {
        let more = |all: usize| if all > 1 { format!(" +{}", all - 1) } else { String::new() };
        let shares = if by_function { &row.functions } else { &row.scopes };
        let more = more(shares.len());
        let scope = shares.first().filter(|_| by_function || !report.scopes.is_empty());
        let scope =
            scope.map(|share| scope_name(&share.path, scope_width - more.len().min(4)) + &more);
        let main_ns = basis.main_ns(row.sum_ns, row.cpu_ns);
        let if_timed =
            |cell: String| if row.untimed_ops < row.count { cell } else { String::new() };
        vec![
            row.short_name.clone(),
            count(row.count),
            if row.untimed_ops < row.count { time(row.sum_ns) } else { "untimed".into() },
            if_timed(time(row.median_ns)),
            if_timed(time(row.p99_ns)),
            if_timed(if basis.mixed && main_ns == 0 {
                "CPU".into()
            } else {
                percent(main_ns, basis.total_ns)
            }),
            row.shapes.first().map(shape).unwrap_or_default(),
            scope.unwrap_or_default(),
        ]
    };
    let columns = [
        ("Kernel", Fit::Name),
        ("count", Fit::Figure),
        ("total", Fit::Figure),
        ("median", Fit::Figure),
        ("p99", Fit::Figure),
        ("share", Fit::Figure),
        ("shape", Fit::Figure),
        (owner, Fit::Ends),
    ];
    let mut rows: Vec<_> = shown.iter().map(cells).collect();
    number_duplicates(&mut rows);
    page.gap();
    page.table(&Table { columns: &columns, spare: &["shape", "p99", "median", owner] }, &rows);
    if !rest.is_empty() {
        let share = percent(
            sum(rest.iter().map(|row| basis.main_ns(row.sum_ns, row.cpu_ns))),
            basis.total_ns,
        );
        page.paragraph(
            DIM,
            &format!(
                "… and {}, {share} in all (--all)",
                plural(rest.len() as u64, "smaller kernel")
            ),
        );
    }

    fused_kernels(page, &kernels, basis);
}

/// One line for all the kernels that are fused from several scopes, or a line each if the user has
/// asked for a number of rows.
fn fused_kernels(page: &mut Page, kernels: &[&KernelRow], basis: TimeBasis) {
    let sources = |row: &KernelRow| -> Vec<_> {
        let mut seen = FxHashSet::default();
        let paths = row.fused_from.iter().map(without_loop_structure);
        paths.filter(|path| seen.insert(path.clone())).map(|path| path_name(&path, 40)).collect()
    };
    let fused = kernels.iter().map(|&row| (row, sources(row)));
    let fused: Vec<(_, Vec<_>)> = fused.filter(|(_, sources)| sources.len() > 1).collect();
    let limit = page.options.rows.unwrap_or(usize::from(fused.len() == 1));
    let (shown, rest) = fused.split_at(limit.min(fused.len()));
    for (row, sources) in shown {
        let scopes = join_first(sources.iter().cloned(), page.limit(6));
        page.paragraph(PLAIN, &format!("{} is fused from {scopes}.", kernel(&row.short_name, 40)));
    }
    if !rest.is_empty() {
        let time_ns = sum(rest.iter().map(|(row, _)| basis.main_ns(row.sum_ns, row.cpu_ns)));
        let kernels =
            plural(rest.len() as u64, if shown.is_empty() { "kernel" } else { "more kernel" });
        let share = match time_ns {
            0 => String::new(),
            _ => format!(", {} in all", percent(time_ns, basis.total_ns)),
        };
        page.paragraph(DIM, &format!("Fused from several scopes: {kernels}{share} (--all)"));
    }
}

fn scope_name(path: &ScopePath, width: usize) -> String {
    path_name(&without_loop_structure(path), width)
}

fn path_name(names: &[&str], width: usize) -> String {
    if names.is_empty() { "(none)".into() } else { tail(names, width) }
}

pub(super) fn devices(page: &mut Page, report: &Report) {
    if report.devices.is_empty() {
        return;
    }
    let (shown, rest) = report.devices.split_at(page.limit(DEVICES).min(report.devices.len()));
    let splits = report.devices.iter().any(|row| row.compute_ns != row.busy_ns);
    let cells = |row: &DeviceRow| {
        let rank = if report.names_processes() {
            format!("{}: ", report.processes[row.process].label)
        } else {
            String::new()
        };
        let name = if row.name.is_empty() { &row.source } else { &row.name };
        let if_any =
            |time_ns: u64, cell: String| if time_ns > 0 && splits { cell } else { String::new() };
        let span_ns = row.span_ns - row.unrecorded_ns;
        vec![
            format!("{rank}{name} #{}", row.ordinal),
            count(row.streams.len() as u64),
            time(span_ns),
            if span_ns > 0 { percent(row.busy_ns, span_ns) } else { String::new() },
            time(row.idle_ns - row.unrecorded_ns),
            if_any(row.compute_ns, time(row.compute_ns)),
            if_any(row.copy_ns, time(row.copy_ns)),
            if_any(row.communication_ns, time(row.communication_ns)),
            if_any(
                row.communication_ns,
                percent(row.hidden_communication_ns, row.communication_ns),
            ),
        ]
    };
    let figures = ["streams", "span", "busy", "idle", "compute", "copy", "comm", "hidden"];
    let columns = [&[("Device", Fit::Ends)], &figures.map(|name| (name, Fit::Figure))[..]].concat();
    page.gap();
    let spare = &["streams", "copy", "compute", "idle", "hidden"];
    page.table(&Table { columns: &columns, spare }, &shown.iter().map(cells).collect::<Vec<_>>());
    if !rest.is_empty() {
        page.paragraph(DIM, &format!("… and {} (--all)", plural(rest.len() as u64, "more device")));
    }
}

pub(super) fn findings(page: &mut Page, report: &Report) {
    if report.findings.is_empty() {
        return;
    }
    page.gap();
    page.paragraph(BOLD, "Findings, by the time at stake");
    for finding in &report.findings {
        let mut title = format!("{}, {}", finding.rule.name(), time(finding.cost_ns));
        if report.names_processes() {
            title += &format!(" on {}", report.label_of_rank(finding.window.rank));
            if finding.ranks.len() > 1 {
                title += &format!(", the worst of {}", finding.ranks.len());
            }
        }
        if !finding.file.is_empty() {
            title += &format!(" ({})", source(&finding.file, finding.line));
        }
        page.paragraph(ALERT, &title);
        page.wrap(PLAIN, "  ", "  ", &format!("{} {}", finding.message, finding.remedy));
    }
}

pub(super) fn verdict(page: &mut Page, report: &Report) {
    page.gap();
    match report.verdict {
        Verdict::Healthy => page.paragraph(PLAIN, "No findings: this run looks healthy."),
        Verdict::Findings => {}
        Verdict::Inconclusive => {
            let (shown, rest) =
                report.inconclusive.split_at(page.limit(3).min(report.inconclusive.len()));
            let mut text = format!("Verdict: inconclusive. {}", shown.join(" "));
            if !rest.is_empty() {
                text +=
                    &format!(" There are {} (--all).", plural(rest.len() as u64, "more reason"));
            }
            if report.processes.iter().any(|process| process.truncated_file.is_some()) {
                text += " Findings that a missing record could cause are withheld.";
            }
            page.paragraph(ALERT, &text);
        }
    }
}
