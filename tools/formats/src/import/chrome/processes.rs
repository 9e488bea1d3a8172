//! Works out a file's processes, and which of them each device belongs to.
//!
//! The `pid` of one of Kineto's device events is only its device. Nearly always the file has one
//! process, which owns them all. A file that was merged from several ranks has more, and their
//! correlation IDs repeat. SGLang's merger puts a rank's label before each `pid`: `[TP01] 4242`.
//! Others renumber the `pid`s, and keep each rank's events together.

use std::collections::BTreeMap;
use std::mem;

use kernscope_trace::{BackendId, DeviceId, ThreadId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::event::{self, RawEvent};
use crate::import::error::Result;
use crate::import::model::{EventKind, Trace};

/// Keeps the key of a device's `pid` apart from a process with the same number.
const DEVICE_KEY: u64 = 1 << 63;

#[derive(Default)]
pub struct Processes {
    /// The first process with each label.
    by_label: FxHashMap<String, u64>,
    /// The labels, in the order of the file.
    labels: Vec<String>,
    /// The process of the latest host event.
    latest: Option<u64>,
    /// The `pid` and the `tid` of that event as they were written, and its thread.
    latest_track: (Vec<u8>, Vec<u8>, Option<ThreadId>),
    unowned: Vec<UnownedDevice>,
}

/// A device that is filed under its own `pid` until its process is known.
struct UnownedDevice {
    device: DeviceId,
    label: Option<String>,
    /// The process of the host event before its first event in the file.
    preceding: Option<u64>,
}

impl Processes {
    /// Whether the file's `pid`s have the labels of ranks.
    pub fn is_merged(&self) -> bool {
        !self.labels.is_empty()
    }

    /// The thread of a host event.
    pub fn thread(&mut self, event: &RawEvent<'_>, trace: &mut Trace) -> Result<ThreadId> {
        let (latest_pid, latest_tid, latest_thread) = &mut self.latest_track;
        if let Some(thread) = *latest_thread
            && latest_pid == event.pid.raw()
            && latest_tid == event.tid.raw()
        {
            return Ok(thread);
        }
        let (process, tid) = event.track();
        self.latest = Some(process);
        let known = trace.threads.len();
        let thread = trace.thread(process, tid)?;
        event.pid.raw().clone_into(latest_pid);
        event.tid.raw().clone_into(latest_tid);
        *latest_thread = Some(thread);
        if trace.threads.len() > known {
            self.describe(event, thread, trace);
        }
        Ok(thread)
    }

    /// IDs are unsigned, so one that is negative or is text becomes a name.
    fn describe(&mut self, event: &RawEvent<'_>, thread: ThreadId, trace: &mut Trace) {
        let thread = &mut trace.threads[thread.index()];
        if event.tid.int::<u64>().is_none() {
            let prefix = if event.tid.int::<i128>().is_some() { "thread " } else { "" };
            thread.info.name = format!("{prefix}{}", event.tid.text());
        }
        let process = trace.processes.entry(thread.process).or_default();
        let text = event.pid.text();
        if let Some(pid) = event.pid.int() {
            process.pid = pid;
        } else if let Some((label, pid)) = split_label(&text) {
            process.pid = pid;
            if !self.by_label.contains_key(label) {
                self.by_label.insert(label.into(), thread.process);
                self.labels.push(label.into());
            }
        } else if process.name.is_empty() {
            process.name = text.into();
        }
    }

    /// The device of one of Kineto's device events. [`Self::finish`] gives it a process.
    pub fn device(
        &mut self,
        event: &RawEvent<'_>,
        backend: BackendId,
        ordinal: u32,
        trace: &mut Trace,
    ) -> Result<DeviceId> {
        let known = trace.devices.len();
        let device = trace.device(event::id(event.pid) ^ DEVICE_KEY, backend, ordinal)?;
        if trace.devices.len() > known {
            let label = split_label(&event.pid.text()).map(|(label, _)| label.into());
            self.unowned.push(UnownedDevice { device, label, preceding: self.latest });
        }
        Ok(device)
    }

    pub fn finish(self, trace: &mut Trace) -> Result<()> {
        let launches = Launches::new(trace);
        let mut owners = FxHashSet::default();
        for unowned in &self.unowned {
            let labelled = unowned.label.as_ref().and_then(|label| self.by_label.get(label));
            let owner = labelled.copied().unwrap_or_else(|| launches.owner(unowned, trace));
            move_device(unowned.device, owner, labelled.is_none().then_some(&launches), trace)?;
            owners.insert(owner);
        }
        // A merged file keeps the `distributedInfo` of its first rank only.
        if owners.len() > 1 || self.labels.len() > 1 {
            trace.common.rank = None;
        }
        for (label, rank) in self.labels.iter().zip(ranks(&self.labels)) {
            trace.processes.entry(self.by_label[label]).or_default().rank = Some(rank);
        }
        Ok(())
    }
}

/// Splits `[TP01] 4242` or `rank1_4242`. A label has a number of its own, unlike `Process 7`.
fn split_label(pid: &str) -> Option<(&str, u64)> {
    event::split_number(pid).filter(|(label, _)| label.contains(|c: char| c.is_ascii_digit()))
}

/// The last numbers in the labels if those are distinct, and otherwise their places in the file.
fn ranks(labels: &[String]) -> Vec<u32> {
    let number = |label: &String| {
        let digits = label.rsplit(|c: char| !c.is_ascii_digit()).find(|part| !part.is_empty())?;
        digits.parse::<u32>().ok()
    };
    let numbers: Vec<u32> = labels.iter().filter_map(number).collect();
    if numbers.iter().collect::<FxHashSet<_>>().len() == labels.len() {
        numbers
    } else {
        (0..labels.len() as u32).collect()
    }
}

/// Which processes made calls with each correlation ID. Both tables are empty if only one did.
#[derive(Default)]
struct Launches {
    /// The process that made the most calls, or else has the most events.
    main: u64,
    all: FxHashSet<(u64, u64)>,
    first_process: FxHashMap<u64, u64>,
}

impl Launches {
    fn new(trace: &Trace) -> Self {
        let mut activity: BTreeMap<u64, (usize, usize)> = BTreeMap::new();
        for thread in trace.threads.iter().filter(|thread| !thread.events.is_empty()) {
            let (calls, events) = activity.entry(thread.process).or_default();
            *calls +=
                thread.events.iter().filter(|e| matches!(e.kind, EventKind::Call { .. })).count();
            *events += thread.events.len();
        }
        let busiest = activity.iter().max_by_key(|(_, counts)| *counts);
        let mut launches = Self { main: busiest.map_or(0, |(&key, _)| key), ..Self::default() };
        if activity.values().filter(|(calls, _)| *calls > 0).count() < 2 {
            return launches;
        }
        for thread in &trace.threads {
            for event in &thread.events {
                if let EventKind::Call { correlation, .. } = event.kind {
                    launches.all.insert((thread.process, correlation));
                    launches.first_process.entry(correlation).or_insert(thread.process);
                }
            }
        }
        launches
    }

    /// Of the likely owners, the one that launched the most. In a tie, the file's order decides.
    fn owner(&self, unowned: &UnownedDevice, trace: &Trace) -> u64 {
        if self.all.is_empty() {
            return self.main;
        }
        let ids =
            || trace.devices[unowned.device.index()].ops.iter().filter_map(|op| op.correlation);
        let launcher = ids().find_map(|id| self.first_process.get(&id).copied());
        let launched =
            |&process: &u64| ids().filter(|&id| self.all.contains(&(process, id))).count();
        let least_likely_first = [launcher, Some(self.main), unowned.preceding];
        least_likely_first.into_iter().flatten().max_by_key(launched).unwrap_or(self.main)
    }

    /// The process that made a call, if it wasn't `owner`. Processes may share a device.
    fn other_launcher(&self, owner: u64, correlation: Option<u64>) -> Option<u64> {
        let id = correlation.filter(|&id| !self.all.contains(&(owner, id)))?;
        self.first_process.get(&id).copied()
    }
}

/// Moves the events of `from` to `owner`, except those that `launches` shows to be another's.
fn move_device(
    from: DeviceId,
    owner: u64,
    launches: Option<&Launches>,
    trace: &mut Trace,
) -> Result<()> {
    let from = &mut trace.devices[from.index()];
    let (backend, ordinal) = (from.info.backend, from.info.ordinal);
    let (mut ops, mut syncs) = (mem::take(&mut from.ops), mem::take(&mut from.syncs));
    let to = trace.device(owner, backend, ordinal)?;
    let mut device_of = |correlation| {
        let other = launches.and_then(|launches| launches.other_launcher(owner, correlation));
        other.map_or(Ok(to), |process| trace.device(process, backend, ordinal))
    };
    for op in &mut ops {
        op.device = device_of(op.correlation)?;
    }
    for sync in &mut syncs {
        sync.device = device_of(Some(sync.correlation))?;
    }
    for op in ops.extract_if(.., |op| op.device != to) {
        trace.push_op(op);
    }
    for sync in syncs {
        trace.push_sync(sync);
    }
    // The operations are most of a trace's memory, so they are not copied if that can be helped.
    let earlier = mem::replace(&mut trace.devices[to.index()].ops, ops);
    trace.devices[to.index()].ops.extend(earlier);
    Ok(())
}
