//! The parts of a report that are sentences.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::format::{bytes, count, head, number, percent, plural, tail, time};
use super::page::{ALERT, DIM, PLAIN, Page};
use super::{TimeBasis, join_first};
use crate::stats::{median_of, ratio, sum};
use crate::{Holder, Report, ScopeSpread, SetApart, Spread, StepSeries};

impl Report {
    /// A sentence for each way in which the trace lacks records.
    pub fn losses(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        let unfinished =
            self.processes.iter().filter(|p| !p.complete && p.truncated_file.is_none());
        if unfinished.clone().next().is_some() {
            let whose = if self.processes.len() == 1 {
                "the trace".into()
            } else if unfinished.clone().all(|process| process.is_rank) {
                let cut = unfinished.map(|process| process.rank.to_string());
                format!("the trace of rank {}", join_first(cut, 8))
            } else {
                format!("the trace of {}", join_first(unfinished.map(|it| it.label.clone()), 8))
            };
            sentences.push(format!("Incomplete: {whose} has no clean end. This is what it holds."));
        }
        let cut_files = self.processes.iter().filter_map(|process| process.truncated_file.clone());
        let cut_files = join_first(cut_files.collect::<BTreeSet<_>>(), 8);
        if !cut_files.is_empty() {
            sentences.push(format!("Incomplete, with no clean end: {cut_files}."));
        }
        if !self.lost.is_empty() {
            let causes = self.lost.iter().map(|(cause, &lost)| format!("{cause}: {}", count(lost)));
            let lost = plural(sum(self.lost.values().copied()), "record");
            sentences.push(format!("Lost {lost} ({}).", join_first(causes, usize::MAX)));
        }
        sentences
    }

    /// Why each back end that the program may have needed could not start, and then the notes.
    pub fn remarks(&self) -> Vec<String> {
        let backends = self.processes.iter().flat_map(|process| &process.backends);
        let absent =
            backends.filter_map(|b| Some(format!("No {}: {}", b.source, b.relevant_failure()?)));
        absent.collect::<BTreeSet<_>>().into_iter().chain(self.notes.clone()).collect()
    }
}

/// What is missing, and then how the rest was attributed.
pub(super) fn write(page: &mut Page, report: &Report, basis: TimeBasis) {
    report.losses().iter().for_each(|sentence| page.paragraph(ALERT, sentence));
    if let Some(sentence) = unsummed(report) {
        page.paragraph(PLAIN, &sentence);
    }
    page.paragraph(PLAIN, &attribution(report, basis));

    let notes = report.remarks();
    let shown = page.limit(4).min(notes.len());
    for note in &notes[..shown] {
        page.paragraph(DIM, note);
    }
    if shown < notes.len() {
        page.paragraph(
            DIM,
            &format!("… {} (--all)", plural((notes.len() - shown) as u64, "more note")),
        );
    }
}

pub(super) fn unsummed(report: &Report) -> Option<String> {
    let totals = &report.totals;
    let counts =
        [(totals.untimed_ops, "untimed operation"), (totals.pending_launches, "pending launch")];
    let counts: Vec<_> = counts.iter().filter(|u| u.0 > 0).map(|u| plural(u.0, u.1)).collect();
    (!counts.is_empty()).then(|| format!("In no sum: {}.", counts.join(", ")))
}

pub(super) fn attribution(report: &Report, basis: TimeBasis) -> String {
    let (all, classes) = (report.totals.all, &report.attribution);
    if all.ops == 0 {
        return format!("No device operations in {} of trace.", time(report.duration_ns));
    }
    let sources: BTreeSet<_> = report.devices.iter().map(|device| device.source.clone()).collect();
    let shares = [
        (classes.launch, "by launch"),
        (classes.program, "by program"),
        (classes.inferred, "inferred"),
        (classes.no_scope, "with no scope"),
        (classes.no_launch, "with no launch"),
    ];
    let shares =
        shares.iter().filter(|(tally, _)| tally.ops > 0).map(|(tally, class)| match tally.sum_ns {
            0 => format!("{} {class}", plural(tally.ops, "operation")),
            _ => format!(
                "{} {class}",
                percent(basis.main_ns(tally.sum_ns, tally.cpu_ns), basis.total_ns)
            ),
        });
    let apart = match basis.separate_cpu_ns(all.cpu_ns) {
        0 => String::new(),
        cpu_ns => format!(", and apart from it {} on the CPU,", time(cpu_ns)),
    };
    format!(
        "Device time {}{apart} in {} ({}). Attribution: {}.",
        time(basis.total_ns),
        plural(all.ops, "operation"),
        join_first(sources, usize::MAX),
        join_first(shares, usize::MAX),
    )
}

pub(super) fn steps(page: &mut Page, report: &Report) {
    for series in report.steps.iter().take(page.limit(3)) {
        let Spread { min_ns, median_ns, max_ns } = series.spread;
        let mut line = format!("Steps: {}", count(series.count));
        if !series.path.is_empty() {
            line += &format!(" of {}", tail(&series.path.names(), 40));
        }
        line += match (series.each.len() as u64 > series.count, &report.ranks) {
            (true, Some(_)) => " on each rank, ",
            (true, None) => " in each process, ",
            (false, _) => ", ",
        };
        line += &match series.each.len() {
            1 => time(median_ns),
            _ => format!("median {}, from {} to {}", time(median_ns), time(min_ns), time(max_ns)),
        };
        let usual = series.each.iter().filter(|row| row.set_apart.is_none());
        let between_ns =
            median_of(usual.filter_map(|r| Some(r.period_ns?.saturating_sub(r.time_ns))));
        if let Some(period_ns) = series.period_ns.filter(|&period_ns| between_ns > period_ns / 20) {
            line +=
                &format!(". Period {}, with {} between steps", time(period_ns), time(between_ns));
        }
        let apart = set_apart(series);
        if !apart.is_empty() {
            line += &format!(". Set apart: {}", join_first(apart, 3));
        }
        page.paragraph(PLAIN, &(line + "."));
    }
}

/// The steps that are set apart on any rank, the longest first.
fn set_apart(series: &StepSeries) -> Vec<String> {
    let mut rows: Vec<_> =
        series.each.iter().filter_map(|row| Some((row, row.set_apart?))).collect();
    rows.sort_by_key(|(row, _)| std::cmp::Reverse(row.time_ns));
    let mut seen = BTreeSet::new();
    rows.retain(|(row, _)| seen.insert(row.number));
    let describe = |(row, why): (&crate::StepRow, SetApart)| match why {
        SetApart::Partial => format!("step {} (partial)", row.number),
        SetApart::WarmUp => format!("step {} ({}, warm-up)", row.number, time(row.time_ns)),
        SetApart::Slow => format!("step {} ({})", row.number, time(row.time_ns)),
    };
    rows.into_iter().map(describe).collect()
}

pub(super) fn counters(page: &mut Page, report: &Report) {
    let counters = report.counters.iter().filter(|row| !row.is_memory).map(|row| {
        let [min, max, last] = [row.min, row.max, row.last].map(|value| match row.unit.as_str() {
            "" => number(value),
            "bytes" if value >= 0.0 => bytes(value as u64),
            unit => format!("{} {}", number(value), head(unit, 12)),
        });
        let (name, values) = (head(&row.name, 40), plural(row.count, "value"));
        let device = row.device.map_or(String::new(), |ordinal| format!(" of device {ordinal}"));
        format!("{name}{device} from {min} to {max} ({values}, the last {last})")
    });
    let counters = join_first(counters, page.limit(3));
    if !counters.is_empty() {
        page.paragraph(PLAIN, &format!("Counters: {counters}."));
    }
}

pub(super) fn transfers(page: &mut Page, report: &Report) {
    let is_shown =
        |sum_ns: u64| page.options.rows.is_some() || sum_ns > report.totals.all.sum_ns / 100;
    let rows = report.transfers.iter().filter(|row| is_shown(row.sum_ns)).map(|row| {
        let memory = row.host_memory.map_or(String::new(), |memory| format!(", {memory}"));
        let kind = row.kind.replace('_', " ");
        let size = if row.bytes > 0 { format!(" for {}", bytes(row.bytes)) } else { String::new() };
        format!("{}{size} ({kind}{memory})", time(row.sum_ns))
    });
    let copies = join_first(rows, page.limit(2));
    if !copies.is_empty() {
        page.paragraph(PLAIN, &format!("Copies: {copies}."));
    }
    let envelopes = report
        .envelopes
        .iter()
        .map(|row| format!("{} ({}, {})", row.name, plural(row.count, "run"), time(row.sum_ns)));
    if !report.envelopes.is_empty() {
        page.paragraph(
            PLAIN,
            &format!("Envelopes, in no sum: {}.", join_first(envelopes, page.limit(3))),
        );
    }
}

fn holders(holders: &[Holder], earlier_bytes: u64) -> String {
    let mut parts: Vec<_> = (holders.iter())
        .map(|holder| match &holder.path.names()[..] {
            [] => (holder.bytes, "outside every scope".to_owned()),
            path => (holder.bytes, format!("in {}", tail(path, 40))),
        })
        .chain((earlier_bytes > 0).then(|| (earlier_bytes, "from before the capture".to_owned())))
        .collect();
    parts.sort_by_key(|part| std::cmp::Reverse(part.0));
    match join_first(parts.iter().map(|(held, whose)| format!("{} {whose}", bytes(*held))), 3) {
        parts if parts.is_empty() => parts,
        parts => format!(": {parts}"),
    }
}

pub(super) fn memory(page: &mut Page, report: &Report) {
    let used = report.memory.iter().filter(|row| row.peak_bytes > 0 || row.failed_allocations > 0);
    for (index, row) in used.enumerate() {
        if index >= page.limit(1) && row.failures.is_empty() {
            continue;
        }
        let mut whose = row.device.map_or("the host".into(), |device| format!("device {device}"));
        if report.names_processes() {
            whose += &format!(" of {}", report.label_of_rank(row.rank));
        }
        let capacity =
            row.capacity_bytes.map_or(String::new(), |all| format!(" of {}", bytes(all)));
        let (peak, at) = (bytes(row.peak_bytes), time(row.peak_at_ns));
        let held = holders(&row.holders, row.earlier_bytes);
        page.paragraph(
            PLAIN,
            &format!("Memory: {whose} peaked at {peak}{capacity}, at {at}{held}."),
        );
        for failure in row.failures.iter().take(page.limit(1)) {
            let (asked, at, used) =
                (bytes(failure.bytes), time(failure.at_ns), bytes(failure.in_use_bytes));
            let held = holders(&failure.holders, 0);
            page.paragraph(
                ALERT,
                &format!("Failed to allocate {asked} at {at}, with {used} in use{held}."),
            );
        }
    }
}

/// The processes that aren't ranks, by name.
fn other_processes(page: &mut Page, report: &Report) {
    let mut by_name = BTreeMap::<&str, u64>::new();
    for process in report.processes.iter().filter(|process| !process.is_rank) {
        *by_name.entry(&process.name).or_default() += 1;
    }
    if by_name.is_empty() || report.processes.len() == 1 {
        return;
    }
    let others = sum(by_name.values().copied());
    let title =
        if others == report.processes.len() as u64 { "Processes" } else { "Other processes" };
    let names = by_name.into_iter().map(|(name, copies)| match copies {
        1 => name.to_owned(),
        _ => format!("{copies} of {name}"),
    });
    let line = format!("{title}: {} ({}).", count(others), join_first(names, page.limit(4)));
    page.paragraph(PLAIN, &line);
}

pub(super) fn ranks(page: &mut Page, report: &Report) {
    other_processes(page, report);
    let Some(ranks) = &report.ranks else { return };
    let mut line = format!("Ranks: {}", ranks.each.len());
    let world = report.processes.iter().filter_map(|process| process.world_size).max();
    if let Some(world) = world.filter(|&world| world as usize > ranks.each.len()) {
        line += &format!(" of {world}");
    }
    let streams = sum(report.devices.iter().map(|device| device.streams.len() as u64));
    line += &format!(", with {}. ", plural(streams, "stream"));
    line += &match &ranks.straggler {
        Some(slow) => format!(
            "Rank {} is the straggler: the others wait {} for it.",
            slow.rank,
            time(slow.wait_ns)
        ),
        None if report.processes.iter().any(|process| process.truncated_file.is_some()) => {
            "With a file cut off, there is no telling whether one is late.".into()
        }
        None => "None is a straggler.".into(),
    };
    if let Some(error_ns) = report.processes.iter().filter_map(|p| p.clock_error_ns).max() {
        let offsets = || report.processes.iter().map(|process| process.clock_offset_ns);
        let apart = offsets().max().zip(offsets().min()).map_or(0, |(a, b)| a.abs_diff(b));
        line += &format!(
            " Clocks were up to {} apart, and are aligned to ±{}.",
            time(apart),
            time(error_ns)
        );
    }
    page.paragraph(PLAIN, &line);

    // Of a scope and its parent that vary alike, the deeper says more.
    let typical_ns =
        median_of(report.processes.iter().map(|p| p.end_ns.saturating_sub(p.start_ns)));
    let sides = |scope: &'_ ScopeSpread| {
        [("device", scope.device, scope.device_max_rank), ("host", scope.host, scope.host_max_rank)]
    };
    let mut varied: Vec<_> = (ranks.scopes.iter())
        .flat_map(|scope| sides(scope).map(|side| (side.1.max_ns - side.1.min_ns, scope, side)))
        .filter(|(range_ns, ..)| ratio(*range_ns, typical_ns) >= 0.05)
        .collect();
    // By side and scope: the widest range among the scopes under it.
    let mut widest_below = FxHashMap::<_, u64>::default();
    for (range_ns, scope, (side, ..)) in &varied {
        let mut above = scope.path.parent();
        while !above.is_empty() {
            let widest_ns = widest_below.entry((*side, above.node_index())).or_default();
            *widest_ns = (*widest_ns).max(*range_ns);
            above = above.parent();
        }
    }
    varied.retain(|(range_ns, scope, (side, ..))| {
        let below = widest_below.get(&(*side, scope.path.node_index()));
        below.is_none_or(|&inner_ns| inner_ns < range_ns / 3 * 2)
    });
    varied.sort_by_key(|(range_ns, ..)| std::cmp::Reverse(*range_ns));
    for (_, scope, (side, spread, rank)) in varied.into_iter().take(page.limit(2)) {
        let line = format!(
            "{}: {side} {} to {} (rank {rank}), median {}.",
            tail(&scope.path.names(), page.options.width.saturating_sub(58).max(20)),
            time(spread.min_ns),
            time(spread.max_ns),
            time(spread.median_ns),
        );
        page.wrap(PLAIN, "  ", "    ", &line);
    }
}
