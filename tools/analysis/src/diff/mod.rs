//! What changed between two versions of a program, each run once or several times.
//!
//! Each job is reduced to a [`Run`]: its times for one step of each series, for one gap between
//! steps, and for the whole run. Each time is then compared on the one basis that suits it, against
//! the noise that the spread between steps or between runs implies.

mod basis;
mod batches;
mod breakdown;
mod comparable;
mod noise;
mod rates;
mod row_times;
mod run;
mod windows;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::basis::Basis;
pub use self::breakdown::DiffBy;
use self::noise::Estimate;
pub(crate) use self::noise::are_paired;
pub use self::rates::{RateChange, Worker};
pub use self::run::Run;
use self::run::SeriesTimes;
use crate::stats::{add, median_of};
use crate::{SCHEMA, ScopePath};

type Key = (Subject, Measure);
type Times = BTreeMap<Key, Estimate>;

/// What is compared.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Subject {
    /// All device operations, or with [`Measure::Host`] the mean step.
    Total,
    /// The time from the start of one step to the start of the next.
    Period,
    /// The length of a run that has no steps.
    Wall,
    /// The time in which no thread had a scope open.
    Unscoped,
    /// A scope, with its children.
    Scope {
        /// Its names.
        path: ScopePath,
    },
    /// The kernels of one name.
    Kernel {
        /// Demangled, as one trace may have it mangled and the other not.
        name: String,
    },
    /// A framework's operator, with those that it calls.
    Operator {
        /// Its name.
        name: String,
    },
    /// A source function, with those that it calls.
    Function {
        /// The functions from the outermost to this one.
        path: ScopePath,
    },
    /// The operations of one kind.
    KernelKind {
        /// What [`KernelKind::name`](crate::KernelKind::name) gives.
        name: String,
    },
}

impl Subject {
    /// The kind of diff that has a row for it. `None` for the totals, which all have.
    fn listed_by(&self) -> Option<DiffBy> {
        match self {
            Self::Total | Self::Period | Self::Wall | Self::Unscoped => None,
            Self::Scope { .. } | Self::Kernel { .. } => Some(DiffBy::Scope),
            Self::Operator { .. } => Some(DiffBy::Operator),
            Self::Function { .. } => Some(DiffBy::Function),
            Self::KernelKind { .. } => Some(DiffBy::Kind),
        }
    }

    fn is_wall_time(&self) -> bool {
        matches!(self, Self::Period | Self::Wall | Self::Unscoped)
    }
}

/// Which time is compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// Device time.
    Device,
    /// Time on the host's clock. A scope's leaves out waits for a device, which grow when the
    /// host's own work gets quicker.
    Host,
}

/// One time on both sides. With several runs, the figures are those of the pair with the median
/// change, or each side's median if the runs aren't paired.
#[derive(Debug, Clone, Serialize)]
pub struct Change {
    /// Whose time it is.
    #[serde(flatten)]
    pub subject: Subject,
    /// Which of its times.
    pub measure: Measure,
    /// Whether the times are means for one step, and not totals for one rank.
    pub per_step: bool,
    /// The series whose steps they are means for.
    pub series: Option<ScopePath>,
    /// `None` if it appeared.
    pub base_ns: Option<u64>,
    /// `None` if it vanished.
    pub new_ns: Option<u64>,
    /// The largest difference that the spread between steps or runs explains.
    pub noise_ns: u64,
    /// Whether the change is larger than noise, and large enough to matter.
    pub significant: bool,
    /// Whether it is significant and grew by more than the limit.
    pub regressed: bool,
    /// Whether it would be a regression if there were less noise.
    pub hidden_by_noise: bool,
}

impl Change {
    /// How far apart the two times are.
    pub fn size_ns(&self) -> u64 {
        self.base_ns.unwrap_or(0).abs_diff(self.new_ns.unwrap_or(0))
    }
}

/// What one side's times rest on.
#[derive(Debug, Clone, Serialize)]
pub struct Compared {
    /// How many runs it has.
    pub runs: u64,
    /// Whether every process's trace ended cleanly.
    pub complete: bool,
    /// Missing records, by cause.
    pub lost: BTreeMap<String, u64>,
    /// How many ranks a run's means are over.
    pub ranks: u64,
    /// How many steps of the main series a run's means are over, if there is one.
    pub steps: Option<u64>,
}

impl Compared {
    fn new(runs: &[Run], main: Option<&[&SeriesTimes]>) -> Self {
        let mut lost = BTreeMap::new();
        for (cause, &count) in runs.iter().flat_map(|run| &run.lost) {
            add(lost.entry(cause.clone()).or_default(), count);
        }
        Self {
            runs: runs.len() as u64,
            complete: runs.iter().all(|run| run.complete),
            lost,
            ranks: median_of(runs.iter().map(|run| run.ranks)),
            steps: main.map(|series| median_of(series.iter().map(|series| series.steps))),
        }
    }
}

/// Two versions of a program side by side.
#[derive(Debug, Clone, Serialize)]
pub struct Diff {
    /// The version of the JSON form.
    pub schema: u32,
    /// What its rows are.
    pub by: DiffBy,
    /// The side that is compared against.
    pub base: Compared,
    /// The side that is judged.
    pub new: Compared,
    /// The main series: of those that every run has, the longest in the base.
    pub series: Option<ScopePath>,
    /// The growth, in percent, above which a change is a regression.
    pub fail_above: Option<f64>,
    /// Whether any change is one.
    pub regressed: bool,
    /// Why the sides can't be compared, so that `changes` proves nothing. Empty if they can.
    pub inconclusive: Vec<String>,
    /// Differences between the sides that may explain a change.
    pub notes: Vec<String>,
    /// Every time that either side has, the largest change first.
    pub changes: Vec<Change>,
    /// The rates of work over the whole runs.
    pub rates: Vec<RateChange>,
}

impl Diff {
    /// Compares two sides. With `fail_above`, a time that grew by more than that many percent, and
    /// by more than noise, is a regression. What only appeared counts through the totals above it.
    pub fn new(base: &[Run], new: &[Run], fail_above: Option<f64>) -> Self {
        let series = match_series(base, new);
        let mut bases = Vec::new();
        let mut gaps = Vec::new();
        for sides in &series {
            let repeats = sides.iter().flatten().map(|series| series.steps).min().unwrap_or(1);
            let times = |of: fn(&SeriesTimes) -> &Times| {
                sides.each_ref().map(|runs| runs.iter().map(|series| of(series)).collect())
            };
            let steps = Basis::new(times(|s| &s.within), Some(&sides[0][0].path), repeats);
            gaps.push(steps.with_times(times(|s| &s.between)));
            bases.push(steps);
        }
        let times = |of: fn(&Run) -> &Times| [base, new].map(|runs| runs.iter().map(of).collect());
        let whole = Basis::new(times(|run| &run.whole), None, 1);

        let mut changes = Vec::new();
        for gaps in &gaps {
            changes.extend(wall_changes(gaps, Subject::Period, fail_above));
        }
        if series.is_empty() {
            changes.extend(wall_changes(&whole, Subject::Wall, fail_above));
        } else if whole.all_have(&(Subject::Wall, Measure::Host)) {
            let wall_ns = whole.change(&(Subject::Wall, Measure::Host), None, None).base_ns;
            let outside = whole.with_times(times(|run| &run.outside_steps));
            changes.push(outside.change(&(Subject::Unscoped, Measure::Host), fail_above, wall_ns));
        }
        bases.extend(gaps);
        bases.push(whole);
        changes.extend(work_changes(&bases, fail_above));
        let by = base.first().map_or(DiffBy::Scope, |run| run.by);
        changes.retain(|change| change.subject.listed_by().is_none_or(|listed| listed == by));
        changes.sort_by_key(|change| Reverse(change.size_ns()));

        let main = series.first();
        Self {
            schema: SCHEMA,
            by,
            base: Compared::new(base, main.map(|sides| &sides[0][..])),
            new: Compared::new(new, main.map(|sides| &sides[1][..])),
            series: main.map(|sides| sides[0][0].path.clone()),
            fail_above,
            regressed: changes.iter().any(|change| change.regressed),
            inconclusive: comparable::obstacles(base, new),
            notes: comparable::caveats(base, new, main.is_some()),
            changes,
            rates: rates::compare(base, new),
        }
    }

    /// The JSON form, with nothing cut.
    pub fn to_json(&self) -> String {
        crate::to_json(self)
    }
}

/// The series that every run has, in the base's order, each with its times by side and run. If the
/// runs share none, as after a rename, the longest of each stand for one another.
fn match_series<'a>(base: &'a [Run], new: &'a [Run]) -> Vec<[Vec<&'a SeriesTimes>; 2]> {
    let in_every_run = |find: &dyn Fn(&'a Run) -> Option<&'a SeriesTimes>| {
        let [base, new] = [base, new].map(|runs| runs.iter().map(find).collect::<Option<Vec<_>>>());
        Some([base.filter(|runs| !runs.is_empty())?, new?])
    };
    let candidates = base.iter().take(1).flat_map(|run| &run.series);
    let shared: Vec<_> = candidates
        .filter_map(|wanted| in_every_run(&|run| run.series.iter().find(|s| s.path == wanted.path)))
        .collect();
    if shared.is_empty() { Vec::from_iter(in_every_run(&|run| run.series.first())) } else { shared }
}

/// The change in a period or in a run's length, and in the part of it outside every scope.
fn wall_changes(basis: &Basis<'_>, whole: Subject, fail_above: Option<f64>) -> Vec<Change> {
    let key = (whole, Measure::Host);
    if !basis.all_have(&key) {
        return Vec::new();
    }
    let whole = basis.change(&key, fail_above, None);
    // Time can leave a scope without any being added, as when the host waits longer for the device.
    let fail_above = fail_above.filter(|_| whole.regressed);
    let unscoped = basis.change(&(Subject::Unscoped, Measure::Host), fail_above, whole.base_ns);
    // With no scopes on the host, it is the whole over again.
    let is_all = (unscoped.base_ns, unscoped.new_ns) == (whole.base_ns, whole.new_ns);
    if is_all { vec![whole] } else { vec![whole, unscoped] }
}

/// The changes in totals and rows. A scope is compared for one step of the innermost
/// series that it is in. Anything else is compared on the first of `bases` in which it recurs.
fn work_changes(bases: &[Basis<'_>], fail_above: Option<f64>) -> Vec<Change> {
    let keys: BTreeSet<_> = bases.iter().flat_map(Basis::keys).collect();
    let change = |key: &Key| {
        let suitable = bases.iter().filter(|basis| basis.suits(key));
        let best = suitable.min_by_key(|basis| Reverse(basis.depth_around(&key.0)))?;
        Some(best.change(key, fail_above, None))
    };
    keys.into_iter().filter(|key| !key.0.is_wall_time()).filter_map(change).collect()
}
