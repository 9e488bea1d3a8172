//! Predicting a run in which some scopes or kernels are faster.

mod caveats;
mod steps;
mod targets;

use std::str::FromStr;

use kernscope_model::dependencies::Graph;
use kernscope_model::join::{Job, ScopePath};
use kernscope_model::roles;
use kernscope_trace::{Source, SourceError};
use serde::Serialize;

use crate::SCHEMA;
use crate::names::is_communication;
use crate::stats::length;

/// Asks for the scopes and kernels of one name to be faster.
#[derive(Debug, Clone, PartialEq)]
pub struct Speedup {
    /// The end of a scope's path, or a kernel's name.
    pub name: String,
    /// The old time over the new. It is above 0: below 1 is slower, and infinity is no time at all.
    pub factor: f64,
}

/// Parses `NAME=FACTOR`.
impl FromStr for Speedup {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, factor) = (text.rsplit_once('=').filter(|(name, _)| !name.is_empty()))
            .ok_or("expected NAME=FACTOR, such as attention=2")?;
        let factor = factor.strip_suffix('x').unwrap_or(factor).parse().ok();
        let factor = (factor.filter(|&factor: &f64| factor > 0.0 && factor.recip().is_finite()))
            .ok_or("the factor must be a number above 0, such as 2, 1.25 or inf")?;
        Ok(Self { name: name.to_owned(), factor })
    }
}

/// A prediction, from a replay of the job's dependencies.
#[derive(Debug, Clone, Serialize)]
pub struct WhatIf {
    /// The version of the JSON form.
    pub schema: u32,
    /// How long the job took, from its first rank's start to its last one's end. Like
    /// the other times here, it leaves out the time between captures.
    pub base_ns: u64,
    /// How long it would take.
    pub predicted_ns: u64,
    /// What each name stands for, in the order given.
    pub changes: Vec<Target>,
    /// Each series of steps, the longest first.
    pub steps: Vec<PredictedSteps>,
    /// By rank.
    pub ranks: Vec<PredictedRank>,
    /// The time on the critical path whose cause wasn't recorded, on the rank that has the most. It
    /// keeps its length in the prediction.
    pub unknown_ns: u64,
    /// What the prediction can't know, in sentences.
    pub caveats: Vec<String>,
}

/// The work that one [`Speedup`] applies to.
#[derive(Debug, Clone, Serialize)]
pub struct Target {
    /// The name.
    pub name: String,
    /// The factor. JSON has null for infinity.
    pub factor: f64,
    /// Whether it names a scope.
    pub is_scope: bool,
    /// Whether it names a source function, whose operations change and whose host time doesn't. If
    /// it names neither, it names kernels.
    pub is_function: bool,
    /// The host time in those scopes, waits included.
    pub host_ns: u64,
    /// The operations of that name, or in those scopes.
    pub device_ops: u64,
    /// Their time.
    pub device_ns: u64,
}

/// The median time that a step of one series accounts for, with the time between steps.
#[derive(Debug, Clone, Serialize)]
pub struct PredictedSteps {
    /// The scope that marks them.
    pub path: ScopePath,
    /// As recorded.
    pub base_ns: u64,
    /// As predicted.
    pub predicted_ns: u64,
}

/// The length of one rank's trace.
#[derive(Debug, Clone, Serialize)]
pub struct PredictedRank {
    /// The rank.
    pub rank: u32,
    /// What the text calls the process, if it is no rank.
    #[serde(skip)]
    pub(crate) label: Option<String>,
    /// As recorded.
    pub base_ns: u64,
    /// As predicted.
    pub predicted_ns: u64,
}

impl WhatIf {
    /// Predicts `job` with these speedups. Where several apply to the same work, they multiply. A
    /// filter by scope limits where they apply. A name that stands for nothing is an error.
    pub fn new(
        job: &Job,
        sources: &[&dyn Source],
        speedups: &[Speedup],
    ) -> Result<Self, SourceError> {
        let graph = Graph::new(job, sources, is_communication)?;
        let (changes, targets) = targets::resolve(job, sources, &graph, speedups)?;
        let mut prediction = graph.replay(changes);

        let processes = || job.processes.iter().enumerate();
        let start_ns = processes().map(|(_, p)| p.start_ns.saturating_add(p.offset_ns)).min();
        let pauses_ns: Vec<_> =
            processes().map(|(_, p)| p.unrecorded_ns(p.start_ns, p.end_ns)).collect();
        // The job was being recorded while any of its processes was.
        let job_pauses_ns = pauses_ns.iter().copied().min().unwrap_or(0);
        let job_length = |end_ns: &dyn Fn(usize) -> i64| {
            let last = processes().map(|(at, p)| end_ns(at).saturating_add(p.offset_ns)).max();
            let length_ns = start_ns.zip(last).map_or(0, |(start, end)| length(start, end));
            length_ns.saturating_sub(job_pauses_ns)
        };
        let base_ns = job_length(&|process| job.processes[process].end_ns);
        let predicted_ns = job_length(&|process| prediction.end_ns(process));
        let rank_length = |process: usize, end_ns| {
            length(job.processes[process].start_ns, end_ns).saturating_sub(pauses_ns[process])
        };
        let ranks = processes().map(|(process, joined)| PredictedRank {
            rank: joined.rank,
            label: (!roles::is_rank(joined, &job.processes)).then(|| roles::label(joined, false)),
            base_ns: rank_length(process, joined.end_ns),
            predicted_ns: rank_length(process, prediction.end_ns(process)),
        });
        let ranks = ranks.collect();
        let unknown_ns = caveats::unknown_ns(job, &graph);
        Ok(Self {
            schema: SCHEMA,
            base_ns,
            predicted_ns,
            changes: targets,
            steps: steps::predict(job, &mut prediction),
            ranks,
            unknown_ns,
            caveats: caveats::list(job, &graph, unknown_ns),
        })
    }

    /// The JSON form.
    pub fn to_json(&self) -> String {
        crate::to_json(self)
    }
}
