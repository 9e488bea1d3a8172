//! Taking ordinary ranges as steps, by their names.
//!
//! Programs that have no step marker often number a range instead: `training_step_7`. Whether such
//! names are steps shows only once a source has been read. If they are, it is read again through
//! [`WithSteps`], which drops the numbers from the names and marks each range as a step.

use std::collections::{BTreeMap, BTreeSet};

use kernscope_trace::{
    Entry, HostEvent, Record, ScopeId, Sink, Site, SiteId, SiteKind, Source, SourceError, ThreadId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::join::{Joined, ScopeNode};

/// A numbered name is a step's if its last word is one of these.
const STEP_WORDS: [&str; 4] = ["step", "timestep", "iter", "iteration"];
/// The number after one of these may be a size, so it takes two numbers to make steps.
const WEAK_STEP_WORDS: [&str; 6] =
    ["batch", "minibatch", "microbatch", "epoch", "episode", "frame"];

/// The names of the ranges that are steps in one source.
#[derive(Debug, Default, Clone)]
pub(super) struct StepNames {
    /// Names that are followed by a step's number, without it.
    stems: FxHashSet<String>,
    /// Whole names. A step's number is the range's index, or else counts from 0.
    whole: FxHashSet<String>,
}

impl StepNames {
    /// Finds the ranges of `processes` that are not steps yet, and either are `requested` or look
    /// like steps: a name such as `step_7`, with consecutive numbers, each of which ran once.
    pub fn find<'a>(processes: impl Iterator<Item = &'a Joined>, requested: &[String]) -> Self {
        let mut found = Self::default();
        for joined in processes {
            let series: FxHashSet<ScopeNode> = joined.steps.iter().map(|step| step.scope).collect();
            // For each stem, its numbers, or `None` if one of its ranges ran more than once.
            let mut numbered: BTreeMap<&str, Option<BTreeSet<u64>>> = BTreeMap::new();
            for node in joined.scopes.nodes().skip(1).filter(|node| !series.contains(node)) {
                let site = joined.scopes.site(node);
                let calls = joined.host.get(node.index()).map_or(0, |totals| totals.calls);
                if requested.contains(&site.name) {
                    found.whole.insert(site.name.clone());
                } else if let Some((stem, number)) = split_number(site) {
                    if requested.iter().any(|name| is_stem(name, stem)) {
                        found.stems.insert(stem.into());
                    }
                    match numbered.entry(stem).or_insert_with(|| Some(BTreeSet::new())) {
                        numbers if calls > 1 => *numbers = None,
                        Some(numbers) if calls == 1 => _ = numbers.insert(number),
                        _ => {}
                    }
                }
            }
            for (stem, numbers) in numbered {
                if numbers.is_some_and(|numbers| looks_like_steps(stem, &numbers)) {
                    found.stems.insert(stem.into());
                }
            }
        }
        found
    }

    pub fn is_empty(&self) -> bool {
        self.stems.is_empty() && self.whole.is_empty()
    }
}

/// Fails unless each of the `requested` names marks steps in one of the `processes`.
pub(super) fn check_requested(
    processes: &[Joined],
    requested: &[String],
) -> Result<(), SourceError> {
    for name in requested {
        let marks_steps = |joined: &Joined| {
            joined.steps.iter().any(|step| is_stem(name, &joined.scopes.site(step.scope).name))
        };
        if !processes.iter().any(marks_steps) {
            return Err(format!(
                "the job has no range named {name:?} to take as steps; a report lists its scopes"
            )
            .into());
        }
    }
    Ok(())
}

fn is_separator(c: char) -> bool {
    matches!(c, ' ' | '_' | '-' | '#' | ':' | '=' | '.' | '/' | '[' | '(')
}

/// Whether the user's `name` means `stem`. It may keep the separator: `step_`.
fn is_stem(name: &str, stem: &str) -> bool {
    name == stem || name.trim_end_matches(is_separator) == stem
}

/// Splits a name such as `step_7`, `Step 7` or `step[7]` into its stem and its number.
fn split_number(site: &Site) -> Option<(&str, u64)> {
    if site.index.is_some() || site.kind != SiteKind::User {
        return None;
    }
    let name = site.name.strip_suffix([']', ')']).unwrap_or(&site.name);
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let number = name[stem.len()..].parse().ok()?;
    let stem = stem.trim_end_matches(is_separator);
    (!stem.is_empty()).then_some((stem, number))
}

fn looks_like_steps(stem: &str, numbers: &BTreeSet<u64>) -> bool {
    let Some((first, last)) = numbers.first().zip(numbers.last()) else { return false };
    let ends_with_word = |word: &&str| {
        let Some((before, end)) =
            stem.len().checked_sub(word.len()).and_then(|at| stem.split_at_checked(at))
        else {
            return false;
        };
        // `TrainStep` and `train_step` end with the word, and `waiter` doesn't end with `iter`.
        let begins_word = !before.ends_with(char::is_alphabetic)
            || before.ends_with(char::is_lowercase) && end.starts_with(char::is_uppercase);
        begins_word && end.eq_ignore_ascii_case(word)
    };
    last - first == numbers.len() as u64 - 1
        && (STEP_WORDS.iter().any(ends_with_word)
            || numbers.len() > 1 && WEAK_STEP_WORDS.iter().any(ends_with_word))
}

/// A source in which the ranges with these names are steps.
pub(super) struct WithSteps<'a>(pub &'a dyn Source, pub Option<&'a StepNames>);

impl Source for WithSteps<'_> {
    fn read(&self, sink: &mut dyn Sink) -> Result<(), SourceError> {
        let Some(names) = self.1.filter(|names| !names.is_empty()) else {
            return self.0.read(sink);
        };
        self.0.read(&mut StepMarker { sink, names, process: ProcessSteps::default() })
    }
}

struct StepMarker<'a> {
    sink: &'a mut dyn Sink,
    names: &'a StepNames,
    process: ProcessSteps<'a>,
}

#[derive(Default)]
struct ProcessSteps<'a> {
    sites: FxHashMap<SiteId, Numbering<'a>>,
    scopes: FxHashMap<ScopeId, Numbering<'a>>,
    /// For each name, the number after its last step. Indices past a site's budget are lost, so
    /// counting may take over from them.
    next_numbers: FxHashMap<&'a str, u64>,
}

/// How the ranges of one site are numbered.
#[derive(Clone, Copy)]
struct Numbering<'a> {
    /// The name of the steps.
    name: &'a str,
    /// The number in the site's name or index. Without one, each call takes the next number.
    number: Option<u64>,
}

impl<'a> StepMarker<'a> {
    /// If `site` marks steps, this removes its number and says how they are numbered.
    fn rename(&self, site: &mut Site) -> Option<Numbering<'a>> {
        if let Some(name) = self.names.whole.get(&site.name).filter(|_| site.kind == SiteKind::User)
        {
            let number = site.index.take().and_then(|index| index.parse().ok());
            return Some(Numbering { name, number });
        }
        let (stem, number) = split_number(site)?;
        let name = self.names.stems.get(stem)?;
        site.name.clone_from(name);
        Some(Numbering { name, number: Some(number) })
    }
}

impl Sink for StepMarker<'_> {
    fn record(&mut self, mut record: Record) {
        match &mut record {
            Record::Process(_) => self.process = ProcessSteps::default(),
            Record::Site(id, site) => {
                if let Some(numbering) = self.rename(site) {
                    self.process.sites.insert(*id, numbering);
                }
            }
            Record::Scope { id, site, .. } => {
                if let Some(&numbering) = self.process.sites.get(site) {
                    self.process.scopes.insert(*id, numbering);
                }
            }
            _ => {}
        }
        self.sink.record(record);
    }

    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        self.sink.host(thread, time_ns, event);
        let HostEvent::Begin(scope, entry) = event else { return };
        let Some(&Numbering { name, number }) = self.process.scopes.get(&scope) else { return };
        // A range that is resumed is not a new call, and without a number its step isn't known.
        if number.is_none() && entry == Entry::Resume {
            return;
        }
        let next = self.process.next_numbers.entry(name).or_default();
        let number = number.unwrap_or(*next);
        *next = number.saturating_add(1).max(*next);
        self.sink.host(thread, time_ns, HostEvent::Step(number));
    }

    fn wants_device_work(&self) -> bool {
        self.sink.wants_device_work()
    }

    fn wants_only_ranges(&self) -> bool {
        self.sink.wants_only_ranges()
    }
}
