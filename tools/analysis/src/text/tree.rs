//! The scope tree's table.

use kernscope_model::join::ScopeNode;

use super::format::{count, percent, plural, source, time};
use super::page::{DIM, Page};
use super::table::{Fit, Table};
use super::tree_lines::{Line, choose, lines, mergeable, weigh};
use super::{TimeBasis, hint_line};
use crate::stats::{ratio, sum};
use crate::{Report, ScopeRow};

const ROWS: usize = 16;
/// Many ranks need room of their own.
const ROWS_WITH_RANKS: usize = 9;
/// Deeper rows are indented no further, and say how deep they are.
const DEEPEST_INDENT: usize = 12;
/// In choosing rows, a share of wall time counts for this much of a share of device time.
const HOST_WEIGHT: f64 = 0.4;
/// Time outside every scope gets a row from this share of the wall time, or with `--all`.
const UNSCOPED_SHARE: f64 = 0.01;
/// Beside device times, the times of one call are shown only on a screen this wide, or with `--all`.
const WIDE_SCREEN: usize = 130;
/// The columns to leave out, in this order, when the screen is too narrow.
const SPARE_BESIDE_DEVICE: [&str; 8] =
    ["max", "p99", "median", "source", "alive", "self", "on path", "calls"];
const SPARE_ON_HOST: [&str; 9] =
    ["wall", "on path", "source", "self", "max", "p99", "median", "alive", "calls"];

/// Which figures the table has.
struct Layout {
    /// `None` if there is no device time. `self` is then host time, and `share` is of wall time.
    device: Option<TimeBasis>,
    wall_ns: u64,
    with_wall: bool,
    with_call_times: bool,
    with_path: bool,
}

pub(super) fn write(page: &mut Page, report: &Report, basis: TimeBasis, with_operators: bool) {
    let rows = if with_operators { &report.operators } else { &report.scopes };
    if rows.is_empty() {
        return page.paragraph(DIM, "The trace has no scopes.");
    }

    let limit = page.limit(if report.processes.len() > 4 { ROWS_WITH_RANKS } else { ROWS });
    let mergeable = if rows.len() > limit { mergeable(rows, report) } else { Vec::new() };
    let mut lines = lines(rows, &mergeable, report.is_from_framework());
    weigh(&mut lines, |row| {
        let device = ratio(basis.main_ns(row.device_ns, row.cpu_ns), basis.total_ns);
        let wall_ns = row.wall_ns.unwrap_or(row.host_ns).max(row.alive_ns);
        let host = ratio(wall_ns, report.wall_ns).min(1.0);
        let apart = ratio(basis.separate_cpu_ns(row.cpu_ns), report.totals.all.cpu_ns);
        device.max(host.max(apart) * if basis.total_ns > 0 { HOST_WEIGHT } else { 1.0 })
    });
    let chosen = choose(&lines, limit);

    let shows_all = page.options.rows == Some(usize::MAX);
    let layout = Layout::new(report, rows, basis, shows_all || page.options.width >= WIDE_SCREEN);
    let mut table: Vec<_> =
        chosen.iter().map(|line| layout.cells(indented_name(line), &line.row)).collect();
    let (name, rest) = rest_of_the_time(report, with_operators);
    let is_large = ratio(rest.host_ns, report.wall_ns) >= UNSCOPED_SHARE;
    if (is_large || shows_all) && (1..report.wall_ns).contains(&rest.host_ns) && !report.by_scope {
        table.push(layout.cells(name.into(), &rest));
    }
    let figures = [
        "calls", "host", "wall", "alive", "device", "self", "share", "on CPU", "backward",
        "on path", "median", "p99", "max",
    ];
    let title = if with_operators { "Scope or operator" } else { "Scope" };
    let figures = figures.map(|name| (name, Fit::Figure));
    let columns = [&[(title, Fit::Ends)], &figures[..], &[("source", Fit::Ends)]].concat();
    let spare = if layout.device.is_some() { &SPARE_BESIDE_DEVICE[..] } else { &SPARE_ON_HOST };
    page.table(&Table { columns: &columns, spare }, &table);

    let mut hints = Vec::new();
    let left_out = lines.len() - 1 - chosen.len();
    if left_out > 0 {
        hints.push(format!("{} (--all)", plural(left_out as u64, "smaller row")));
    } else if lines.iter().any(|line| line.is_family) {
        hints.push("each numbered scope apart (--all)".into());
    }
    if report.functions.iter().any(|row| !row.library) {
        hints.push("functions (--functions)".into());
    }
    if !report.operators.is_empty() && !with_operators {
        hints.push("the framework's operators (--operators)".into());
    }
    if !hints.is_empty() {
        page.paragraph(DIM, &hint_line(&hints));
    }
}

/// The name and the figures of the row for the wall time that is in no other.
fn rest_of_the_time(report: &Report, with_operators: bool) -> (&'static str, ScopeRow) {
    let row = |time_ns, critical_ns| ScopeRow {
        host_ns: time_ns,
        wall_ns: Some(time_ns),
        critical_ns,
        ..ScopeRow::default()
    };
    let outside_operators = report.processes.iter().map(|process| {
        let gaps = process.operator_gaps.as_ref().filter(|_| with_operators)?;
        Some(gaps.by_scope[ScopeNode::ROOT.index()].min(process.unscoped_host_ns))
    });
    match outside_operators.collect::<Option<Vec<_>>>() {
        Some(times_ns) => ("(in no scope or operator)", row(sum(times_ns), 0)),
        None => {
            let critical_ns = report.longest_path().map_or(0, |path| path.unscoped_ns);
            ("(outside every scope)", row(report.unscoped_host_ns, critical_ns))
        }
    }
}

fn indented_name(line: &Line) -> String {
    let mut name = "  ".repeat(line.depth.min(DEEPEST_INDENT));
    if line.depth > DEEPEST_INDENT {
        name += &format!("({}) ", line.depth + 1);
    }
    name += &line.name;
    if line.row.open > 0 {
        name += " (open)";
    }
    name
}

fn time_if_any(time_ns: u64) -> String {
    if time_ns > 0 { time(time_ns) } else { String::new() }
}

impl Layout {
    fn new(report: &Report, rows: &[ScopeRow], basis: TimeBasis, has_room: bool) -> Self {
        let device = rows.iter().any(|row| row.device_ops > 0).then_some(basis);
        // On one thread, wall time and the critical path would only repeat the host time.
        let differs =
            |row: &ScopeRow, time_ns: u64| time_ns.abs_diff(row.host_ns) > row.host_ns / 100;
        let is_parallel = |row: &ScopeRow| row.wall_ns.is_some_and(|wall_ns| differs(row, wall_ns));
        Self {
            device,
            wall_ns: report.wall_ns,
            with_wall: device.is_none() && rows.iter().any(is_parallel),
            with_call_times: device.is_none() || has_room,
            with_path: rows.iter().any(|row| row.critical_ns > 0)
                && rows.iter().any(|row| row.critical_ns != row.host_ns),
        }
    }

    fn cells(&self, name: String, row: &ScopeRow) -> Vec<String> {
        let mut cells = vec![
            name,
            if row.calls > 0 { count(row.calls) } else { String::new() },
            time_if_any(row.host_ns),
            time_if_any(row.wall_ns.filter(|_| self.with_wall).unwrap_or(0)),
            time_if_any(row.alive_ns),
        ];
        cells.extend(
            self.device.map_or_else(|| self.host_cells(row), |basis| device_cells(row, basis)),
        );
        let on_device = self.device.is_some();
        cells.push(time_if_any(if on_device { row.backward_ns } else { row.backward_host_ns }));
        cells.push(time_if_any(if self.with_path { row.critical_ns } else { 0 }));
        let times = &row.call_times;
        let is_shown = self.with_call_times && times.count() > 1;
        for time_ns in [times.median_ns(), times.percentile_ns(99), times.max_ns()] {
            cells.push(time_ns.filter(|_| is_shown).map(time).unwrap_or_default());
        }
        cells.push(source(&row.file, row.line));
        cells
    }

    /// The cells from `device` to `on CPU`, where there is no device time.
    fn host_cells(&self, row: &ScopeRow) -> [String; 4] {
        let wall_ns = row.wall_ns.unwrap_or(row.host_ns).min(self.wall_ns);
        let share = if wall_ns > 0 { percent(wall_ns, self.wall_ns) } else { String::new() };
        [String::new(), time_if_any(row.host_self_ns), share, String::new()]
    }
}

/// The cells from `device` to `on CPU`.
fn device_cells(row: &ScopeRow, basis: TimeBasis) -> [String; 4] {
    if row.device_ops > 0 && row.untimed_ops == row.device_ops {
        return ["untimed", "", "", ""].map(String::from);
    }
    let device_ns = basis.main_ns(row.device_ns, row.cpu_ns);
    let is_shown = if basis.mixed { device_ns > 0 } else { row.device_ops > 0 };
    let if_shown = |cell: String| if is_shown { cell } else { String::new() };
    [
        if_shown(time(device_ns)),
        time_if_any(basis.main_ns(row.device_self_ns, row.cpu_self_ns)),
        if_shown(percent(device_ns, basis.total_ns)),
        time_if_any(basis.separate_cpu_ns(row.cpu_ns)),
    ]
}
