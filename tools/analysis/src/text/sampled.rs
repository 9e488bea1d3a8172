//! What the samples say of scopes' self time, of unannotated code and of the device's idle time,
//! or else the suggestion to take some.

use kernscope_trace::{Producer, SiteKind};

use super::format::{percent, plural, tail, time};
use super::page::{DIM, PLAIN, Page};
use crate::stats::ratio;
use crate::{Breakdown, Report, SampledFunction};

const SCOPES: usize = 4;
const FUNCTIONS: usize = 3;
/// A scope, or the device's idle time, gets a line from this share of the samples.
const LEAST_SHARE: f64 = 0.02;
/// Sampling is suggested for host time that no child scope explains, from this share of the wall time.
const SUGGESTED_SHARE: f64 = 0.25;
/// Less time than this would get too few samples to say anything.
const LEAST_SUGGESTED_NS: u64 = 25_000_000;

pub(super) fn write(page: &mut Page, report: &Report) {
    let Some(sampled) = &report.sampled else { return suggest_sampling(page, report) };
    page.gap();
    let mut text = format!(
        "Times with ~ are estimates of CPU time, from {} ({} in all).",
        plural(sampled.samples, "sample"),
        time(sampled.total_ns),
    );
    if sampled.inferred_ns > 0 {
        let share = percent(sampled.inferred_ns, sampled.total_ns);
        text += &format!(
            " {share} ran in thread pools, and counts for the function that was calling a library."
        );
    }
    if sampled.samples > 0 && report.functions.is_empty() {
        text += " None has a function's name. `kernscope run` adds names when the program has ended, \
                 and only to the trace at its -o path, so give it the path of the program's own session.";
    }
    page.paragraph(DIM, &text);

    let is_large = |part: &Breakdown| ratio(part.sampled_ns, sampled.total_ns) >= LEAST_SHARE;
    // With no scopes, the table of functions has said the same.
    if !report.scopes.is_empty() {
        let large = sampled.scopes.iter().filter(|scope| is_large(&scope.breakdown));
        for scope in large.take(page.limit(SCOPES)) {
            let title = match scope.path.is_empty() {
                true => "Outside every scope".into(),
                false => format!("In {} itself", scope.path),
            };
            write_breakdown(page, &title, &scope.breakdown);
        }
    }
    if is_large(&sampled.device_idle) {
        write_breakdown(page, "While the device was idle", &sampled.device_idle);
    }
}

/// Names the largest part of the host's own work that the scopes don't divide further.
fn suggest_sampling(page: &mut Page, report: &Report) {
    let is_ours = report
        .processes
        .iter()
        .all(|process| process.producer.starts_with(Producer::Kernscope.name()));
    let Some(path) = report.longest_path().filter(|_| is_ours) else { return };
    let scopes = path.scopes.iter().map(|scope| (scope.self_ns, Some(&scope.path)));
    let Some((own_ns, scope)) = scopes.chain([(path.unscoped_ns, None)]).max_by_key(|part| part.0)
    else {
        return;
    };
    let own_ns = own_ns.min(path.causes.host);
    if own_ns < LEAST_SUGGESTED_NS || ratio(own_ns, path.total_ns) < SUGGESTED_SHARE {
        return;
    }
    let place = scope.map_or("outside every scope".into(), |path| {
        format!("in {} itself", tail(&path.names(), 40))
    });
    page.paragraph(
        DIM,
        &format!("To see what runs {place}, record with `kernscope run --sample`."),
    );
}

fn write_breakdown(page: &mut Page, title: &str, breakdown: &Breakdown) {
    let share = |function: &SampledFunction| {
        format!("{} {}", name(function), percent(function.sampled_ns, breakdown.sampled_ns))
    };
    let functions = super::join_first(breakdown.functions.iter().map(share), FUNCTIONS);
    page.paragraph(PLAIN, &format!("{title}, ~{}: {functions}", time(breakdown.sampled_ns)));
}

/// The function, and for a library's also the user's function that called it.
fn name(function: &SampledFunction) -> String {
    let is_library = function.path.site().is_some_and(|site| site.kind != SiteKind::User);
    match (function.path.last(), function.path.parent().last()) {
        (Some(name), Some(caller)) if is_library => format!("{name} in {caller}"),
        (Some(name), _) => name.into(),
        (None, _) => "no named function".into(),
    }
}
