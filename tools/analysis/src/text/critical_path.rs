//! The line that says what bounds the run.

use std::cmp::Reverse;

use super::format::{percent, time};
use super::page::{BOLD, Page};
use crate::stats::ratio;
use crate::{Bound, Causes, CriticalPath, Report};

/// A smaller part of the path is named only if it is unknown time.
const NAMED_SHARE: f64 = 0.005;
/// Another rank is named if the path runs through it for this much.
const RANK_SHARE: f64 = 0.1;
/// A run that is bound by the host is nearly bound by a device that computes for this much of it.
const BUSY_SHARE: f64 = 0.75;

pub(super) fn write(page: &mut Page, report: &Report) {
    let Some(path) = report.longest_path().filter(|path| path.total_ns > 0) else { return };
    page.paragraph(BOLD, &sentence(report, path));
}

pub(super) fn sentence(report: &Report, path: &CriticalPath) -> String {
    let bound = match path.bound_by {
        Bound::Device => "Bound by the device",
        Bound::Host => "Bound by the host",
        Bound::Copies => "Bound by copies",
        Bound::Communication => "Bound by communication",
        Bound::Unknown => "What bounds the run is unknown",
    };
    let whose = if report.names_processes() {
        format!("{}'s", report.label_of_rank(path.rank))
    } else {
        "the".to_owned()
    };
    let process = report.critical_paths.iter().position(|other| std::ptr::eq(other, path));
    let causes = process.map_or(path.causes, |at| report.processes[at].recorded(path.causes));
    let Causes { compute, copy, communication, launch, host, unknown } = causes;
    let total_ns = causes.total_ns();
    let mut parts = [
        (compute, "compute"),
        (copy, "copy"),
        (communication, "communication"),
        (launch, "launch"),
        (host, "host"),
        (unknown, "unknown"),
    ];
    parts.sort_by_key(|part| Reverse(part.0));
    let named = parts.iter().filter(|&&(time_ns, name)| {
        ratio(time_ns, total_ns) >= NAMED_SHARE || name == "unknown" && time_ns > 0
    });
    let parts: Vec<_> =
        named.map(|(ns, name)| format!("{} {name}", percent(*ns, total_ns))).collect();
    let mut line =
        format!("{bound}: {whose} critical path of {} is {}.", time(total_ns), parts.join(", "));
    if total_ns < path.total_ns {
        line += &format!(" That leaves out {} between captures.", time(path.total_ns - total_ns));
    }
    let devices = report.devices.iter().filter(|device| Some(device.process) == process);
    // Communication is left out, since it may be a wait for another rank's host.
    let busy_ns = devices.map(|device| device.compute_ns).max().unwrap_or(0).min(total_ns);
    if path.bound_by == Bound::Host && ratio(busy_ns, total_ns) >= BUSY_SHARE {
        line += &format!(
            " The device computes for {} of that time, so a faster host alone saves at most {}.",
            percent(busy_ns, total_ns),
            time(total_ns - busy_ns)
        );
    }
    if let Some(other) = path.other_ranks.first()
        && ratio(other.ns, total_ns) >= RANK_SHARE
    {
        let (share, whose) = (percent(other.ns, total_ns), report.label_of_rank(other.rank));
        line += &format!(" {share} of it is on {whose}");
        let start_ns =
            |rank| report.processes.iter().find(|p| p.rank == rank).map_or(0, |p| p.start_ns);
        let late_ns = start_ns(other.rank).saturating_sub(start_ns(path.rank));
        if ratio(late_ns.min(unknown), total_ns) >= RANK_SHARE {
            line += &format!(", whose trace begins {} later", time(late_ns));
        }
        line.push('.');
    }
    line
}
