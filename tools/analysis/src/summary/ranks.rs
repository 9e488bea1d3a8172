//! How the processes of a job compare.

use kernscope_model::roles;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::rank_scopes::{ScopeTable, TimeAndCount};
use crate::job_summary::{JobSummary, ProcessSummary};
use crate::stats::{add, length, median_of, ratio};
use crate::{DeviceRow, ScopePath, Spread, StepSeries};

/// A straggler takes this many times what the other ranks do, at least...
const STRAGGLER_RATIO: f64 = 1.25;
/// ...and costs them this share of its trace...
const STRAGGLER_SHARE: f64 = 0.05;
/// ...and this long.
const STRAGGLER_NS: u64 = 1_000_000;

/// The comparison of a job's processes.
#[derive(Debug, Clone, Serialize)]
pub struct Ranks {
    /// By rank.
    pub each: Vec<RankRow>,
    /// The rank that holds the others up, if one stands out.
    pub straggler: Option<Straggler>,
    /// How each scope's time varies between ranks.
    pub scopes: Vec<ScopeSpread>,
}

/// One process beside the others.
#[derive(Debug, Clone, Serialize)]
pub struct RankRow {
    /// Its rank.
    pub rank: u32,
    /// The median time of its steps in the main series, if it has any.
    pub step_ns: Option<u64>,
    /// Its device time, communication apart.
    pub work_ns: u64,
    /// Its time in communication kernels.
    pub communication_ns: u64,
    /// How long it waited for the straggler.
    pub wait_ns: u64,
}

/// The rank that holds the others up.
#[derive(Debug, Clone, Serialize)]
pub struct Straggler {
    /// Its rank.
    pub rank: u32,
    /// What gives it away.
    pub by: Lag,
    /// Its figure for that.
    pub own_ns: u64,
    /// The median of the other ranks' figures.
    pub others_ns: u64,
    /// The median time that another rank waits for it.
    pub wait_ns: u64,
    /// The scope in which it loses the most against the others.
    pub scope: ScopePath,
}

/// What a straggler is known by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Lag {
    /// It comes last to collectives, so it spends the least time in them.
    Communication,
    /// Its median step is the longest.
    Step,
    /// Its mean device operation is the longest.
    Operation,
    /// Its mean call of the job's longest outermost scope is the longest.
    Call,
}

/// One scope's time, children included, on each rank.
#[derive(Debug, Clone, Serialize)]
pub struct ScopeSpread {
    /// The scope.
    pub path: ScopePath,
    /// Of its host time.
    pub host: Spread,
    /// The rank with the most host time.
    pub host_max_rank: u32,
    /// Of its device time.
    pub device: Spread,
    /// The rank with the most device time.
    pub device_max_rank: u32,
}

/// The processes of a job that count as ranks.
struct RankSet<'a> {
    ranks: Vec<&'a ProcessSummary<'a>>,
    /// By process, its index in `ranks`.
    places: Vec<Option<usize>>,
}

impl<'a> RankSet<'a> {
    /// Besides what `roles::is_rank` asks, a process that ran nothing on a device is no rank if it
    /// shares its file with one that did: it is a data loader or the like.
    fn of(summary: &'a JobSummary<'a>) -> Self {
        let works = |member: &ProcessSummary<'_>| member.groups().next().is_some();
        let busy: FxHashSet<_> =
            summary.processes.iter().filter(|m| works(m)).map(|m| m.joined.source).collect();
        let (mut ranks, mut places) = (Vec::new(), Vec::new());
        for member in &summary.processes {
            let is_rank = (works(member) || !busy.contains(&member.joined.source))
                && roles::is_rank(member.joined, &summary.job.processes);
            places.push(is_rank.then_some(ranks.len()));
            if is_rank {
                ranks.push(member);
            }
        }
        Self { ranks, places }
    }
}

fn median_of_others(values: impl Iterator<Item = u64>, skipped: usize) -> u64 {
    median_of(values.enumerate().filter(|&(index, _)| index != skipped).map(|(_, value)| value))
}

pub(crate) fn compare(
    summary: &JobSummary<'_>,
    devices: &[DeviceRow],
    steps: &[StepSeries],
) -> Option<Ranks> {
    let set = &RankSet::of(summary);
    if set.ranks.len() < 2 {
        return None;
    }
    let table = ScopeTable::new(&summary.scopes, &set.ranks);
    let mut communication = vec![0; set.ranks.len()];
    for device in devices {
        if let Some(place) = set.places[device.process] {
            add(&mut communication[place], device.communication_ns);
        }
    }
    let mut step_times = vec![TimeAndCount::default(); set.ranks.len()];
    for rows in steps.iter().take(1).flat_map(|s| s.each.chunk_by(|a, b| a.process == b.process)) {
        let whole: Vec<_> = rows.iter().filter(|row| row.is_whole()).map(|r| r.time_ns).collect();
        let count = whole.len() as u64;
        if let Some(place) = set.places[rows[0].process as usize] {
            step_times[place] = TimeAndCount { ns: median_of(whole).saturating_mul(count), count };
        }
    }

    let work = table.work();
    let candidates = if communication.contains(&0) {
        let calls = if steps.is_empty() { table.main_scope_calls() } else { Vec::new() };
        [(Lag::Step, &step_times), (Lag::Operation, &work), (Lag::Call, &calls)]
            .into_iter()
            .filter_map(|(by, times)| Candidate::slowest(by, times))
            .collect()
    } else {
        vec![Candidate::least_waiting(&communication)]
    };
    // A cut-off file lacks some of its rank's work, which makes that rank seem early or late.
    let is_cut = set.ranks.iter().any(|rank| rank.joined.process.truncated_file.is_some());
    let straggler =
        (candidates.into_iter().filter(|candidate| !is_cut && candidate.stands_out(set)))
            .max_by(|a, b| a.ratio().total_cmp(&b.ratio()));

    let row = |(index, member): (usize, &&ProcessSummary<'_>)| RankRow {
        rank: member.joined.rank,
        step_ns: (step_times[index].count > 0).then(|| step_times[index].mean_ns()),
        work_ns: work[index].ns,
        communication_ns: communication[index],
        wait_ns: straggler.as_ref().map_or(0, |straggler| straggler.waits[index]),
    };
    Some(Ranks {
        each: set.ranks.iter().enumerate().map(row).collect(),
        straggler: straggler.map(|straggler| Straggler {
            rank: set.ranks[straggler.process].joined.rank,
            by: straggler.by,
            own_ns: straggler.own_ns,
            others_ns: straggler.others_ns,
            wait_ns: straggler.wait_ns(),
            scope: table.lagging_scope(straggler.process),
        }),
        scopes: table.spreads(),
    })
}

/// The rank that is worst by one measure, and so may be the straggler.
struct Candidate {
    process: usize,
    by: Lag,
    own_ns: u64,
    others_ns: u64,
    /// By process.
    waits: Vec<u64>,
}

impl Candidate {
    /// The rank with the longest mean. `None` unless every rank has one.
    fn slowest(by: Lag, times: &[TimeAndCount]) -> Option<Self> {
        let process = (0..times.len()).max_by_key(|&index| times[index].mean_ns())?;
        let (own_ns, count) = (times[process].mean_ns(), times[process].count);
        let means = || times.iter().map(|time| time.mean_ns());
        times.iter().all(|time| time.count > 0).then(|| Self {
            process,
            by,
            own_ns,
            others_ns: median_of_others(means(), process),
            waits: means().map(|mean| (own_ns - mean).saturating_mul(count)).collect(),
        })
    }

    fn least_waiting(communication: &[u64]) -> Self {
        let process = (0..communication.len()).min_by_key(|&i| communication[i]).unwrap_or(0);
        let own_ns = communication[process];
        Self {
            process,
            by: Lag::Communication,
            own_ns,
            others_ns: median_of_others(communication.iter().copied(), process),
            waits: communication.iter().map(|time_ns| time_ns - own_ns).collect(),
        }
    }

    fn ratio(&self) -> f64 {
        ratio(self.own_ns.max(self.others_ns), self.own_ns.min(self.others_ns).max(1))
    }

    fn wait_ns(&self) -> u64 {
        median_of_others(self.waits.iter().copied(), self.process)
    }

    fn stands_out(&self, set: &RankSet<'_>) -> bool {
        let joined = set.ranks[self.process].joined;
        self.ratio() >= STRAGGLER_RATIO
            && self.wait_ns() >= STRAGGLER_NS
            && ratio(self.wait_ns(), length(joined.start_ns, joined.end_ns)) >= STRAGGLER_SHARE
    }
}
