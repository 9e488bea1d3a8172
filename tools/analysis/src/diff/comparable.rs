//! Whether two sides can be compared, and what a reader should know if they can.

use std::collections::BTreeSet;

use super::breakdown::NO_OPERATOR;
use super::{DiffBy, Measure, Run, Subject};
use crate::stats::{ratio, sum};
use crate::text::format::plural;

/// Runs are of different programs if what they share is less than this part of the time of each.
const COMMON_SHARE: f64 = 0.10;

/// A sentence for each reason why the sides can't be compared.
pub(super) fn obstacles(base: &[Run], new: &[Run]) -> Vec<String> {
    let mut reasons = Vec::new();
    for (side, runs) in [("Base", base), ("New", new)] {
        for (number, run) in (1..).zip(runs) {
            let which = if runs.len() > 1 { format!(" {number}") } else { String::new() };
            reasons.extend(run.faults.iter().map(|why| format!("{side} run{which}: {why}")));
        }
    }
    let (Some(base), Some(new)) = (base.first(), new.first()) else {
        return vec!["Each side needs at least one run.".into()];
    };
    if !reasons.is_empty() {
        return reasons;
    }
    if let Some(reason) = lack_of_common_rows(base, new) {
        reasons.push(reason);
    } else if base.devices.is_empty() != new.devices.is_empty() {
        let side = if base.devices.is_empty() { "base" } else { "new" };
        reasons.push(format!("The {side} run has no device operations, and the other has."));
    }
    reasons
}

fn lack_of_common_rows(base: &Run, new: &Run) -> Option<String> {
    let (things, belongs): (_, fn(&Subject) -> bool) = match base.by {
        DiffBy::Scope if is_same_program(base, new) => return None,
        DiffBy::Scope => {
            let reason = "The runs have no scopes or kernels in common, or next to none.";
            let both_ran = !base.devices.is_empty() && !new.devices.is_empty();
            let hint = if both_ran { " To compare different programs, use --by kind." } else { "" };
            return Some(format!("{reason}{hint}"));
        }
        DiffBy::Kind => {
            ("device operations", |subject| matches!(subject, Subject::KernelKind { .. }))
        }
        DiffBy::Operator => (
            "operators",
            |subject| matches!(subject, Subject::Operator { name } if name != NO_OPERATOR),
        ),
        DiffBy::Function => ("functions", |subject| matches!(subject, Subject::Function { .. })),
    };
    let share = |run, other| shared_part(run, other, &|subject, _| belongs(subject));
    match [share(base, new), share(new, base)] {
        [None, None] => Some(format!("Neither run has any {things}.")),
        [None, _] => Some(format!("The base run has no {things}.")),
        [_, None] => Some(format!("The new run has no {things}.")),
        [Some(a), Some(b)] if a.max(b) < COMMON_SHARE && base.by != DiffBy::Kind => {
            Some(format!("The runs have no {things} in common, or next to none."))
        }
        _ => None,
    }
}

fn is_same_program(base: &Run, new: &Run) -> bool {
    match [common_share(base, new), common_share(new, base)] {
        [None, None] => !base.operators.is_disjoint(&new.operators),
        shares => shares.into_iter().flatten().any(|share| share >= COMMON_SHARE),
    }
}

/// The part of a run's time that lies in scopes or kernels that `other` has too, by whichever
/// measure gives most. `None` if it has neither scopes nor kernels.
fn common_share(run: &Run, other: &Run) -> Option<f64> {
    let share = |belongs: &dyn Fn(&Subject, Measure) -> bool| shared_part(run, other, belongs);
    let outermost =
        |subject: &Subject| matches!(subject, Subject::Scope { path } if path.len() == 1);
    [
        share(&|subject, _| matches!(subject, Subject::Kernel { .. })),
        share(&|subject, measure| outermost(subject) && measure == Measure::Device),
        share(&|subject, measure| outermost(subject) && measure == Measure::Host),
    ]
    .into_iter()
    .flatten()
    .reduce(f64::max)
}

/// Of the times of `run` that `belongs` accepts, the part that `other` has too. `None` if it accepts none.
fn shared_part(run: &Run, other: &Run, belongs: &dyn Fn(&Subject, Measure) -> bool) -> Option<f64> {
    let times = || run.whole.iter().filter(|((subject, measure), _)| belongs(subject, *measure));
    times().next()?;
    // A nanosecond more for each keeps scopes that took no time in the count.
    let weight = |(_, estimate): (_, &super::Estimate)| estimate.mean_ns.saturating_add(1);
    let common = times().filter(|(key, _)| other.whole.contains_key(key));
    Some(ratio(sum(common.map(weight)), sum(times().map(weight))))
}

/// A sentence for each difference that may explain a change, and doesn't prevent the comparison.
pub(super) fn caveats(base: &[Run], new: &[Run], by_step: bool) -> Vec<String> {
    let mut caveats = Vec::new();
    for (side, runs) in [("base", base), ("new", new)] {
        let lost = sum(runs.iter().flat_map(|run| run.lost.values().copied()));
        if lost > 0 && runs.iter().all(|run| run.faults.is_empty()) {
            caveats.push(format!("The {side} side lost {}.", plural(lost, "record")));
        }
    }
    let [before, after] = [base, new].map(|runs| {
        let names = runs.iter().flat_map(|run| &run.devices).filter(|name| !name.is_empty());
        Vec::from_iter(names.map(String::as_str).collect::<BTreeSet<_>>()).join(", ")
    });
    if before != after && !before.is_empty() && !after.is_empty() {
        caveats.push(format!("The devices differ: {before} before, and {after} after."));
    }
    if !by_step && base.iter().chain(new).any(|run| !run.series.is_empty()) {
        caveats.push("Only some of the runs have whole steps, so totals are compared.".into());
    }
    caveats
}
