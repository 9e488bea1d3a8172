//! Joins repeated captures of one process, which would otherwise count as ranks.
//!
//! PyTorch's `schedule(repeat=...)`, Nsight's `--capture-range-end=repeat` and each call of
//! `jax.profiler.trace` write a file for each capture. [`process_key`] groups files that may be such
//! from their names and beginnings. [`Captures`] decides once they have been read.

use std::collections::BTreeSet;
use std::path::Path;

use rustc_hash::FxHashSet;

use super::append::append;
use super::error::Result;
use super::format::Format;
use super::model::{self, EventKind, OPEN, Trace};

/// What captures of one process have in common. `None` if the file can't be one of several.
pub(super) fn process_key(path: &Path, format: Format) -> Option<String> {
    match format {
        Format::Kscope => None,
        #[cfg(feature = "chrome-import")]
        Format::Chrome => {
            let head = super::chrome::Head::of(path)?;
            (head.producer == kernscope_trace::Producer::PyTorch && head.pid != 0)
                .then(|| format!("kineto {:?} {}", head.rank, head.pid))
        }
        // `report.1.sqlite`, `report.2.sqlite`.
        #[cfg(feature = "nsight")]
        Format::Nsight => {
            let path = path.to_string_lossy();
            let (stem, number) = path.rsplit_once(".sqlite")?.0.rsplit_once('.')?;
            number.parse::<u32>().ok().map(|_| format!("nsight {stem}"))
        }
        // `plugins/profile/TIME/HOST.xplane.pb`.
        #[cfg(feature = "xspace-import")]
        Format::XSpace => Some(format!("xspace {}", path.file_name()?.to_string_lossy())),
    }
}

/// One or more captures of the same processes, as one trace.
pub(super) struct Captures {
    trace: Trace,
    /// The first and last Unix time of each capture, once a second file has been offered.
    windows: Vec<(i64, i64)>,
    /// The process and the correlation ID of each call, once there is a second capture.
    calls: FxHashSet<(u64, u64)>,
}

impl Captures {
    pub fn new(trace: Trace) -> Self {
        Self { trace, windows: Vec::new(), calls: FxHashSet::default() }
    }

    /// Whether `next` is of the same processes, at another time.
    pub fn accepts(&mut self, next: &Trace) -> bool {
        if self.windows.is_empty() {
            self.windows.extend(window(&self.trace));
        }
        let Some((start_ns, end_ns)) = window(next) else { return false };
        let (ours, theirs) = (&self.trace.common, &next.common);
        (&ours.host, ours.rank, &ours.producer) == (&theirs.host, theirs.rank, &theirs.producer)
            && process_ids(&self.trace) == process_ids(next)
            && self.windows.iter().all(|window| window.1 <= start_ns || end_ns <= window.0)
    }

    /// Adds a trace that it [`accepts`](Self::accepts).
    pub fn add(&mut self, mut next: Trace) -> Result<()> {
        if self.windows.len() == 1 {
            close_open_ranges(&mut self.trace);
            self.calls.extend(calls(&self.trace));
        }
        close_open_ranges(&mut next);
        // IDs usually go on counting in the next capture, and are then kept.
        let ids_repeat = calls(&next).any(|call| self.calls.contains(&call));
        let id_offset = if ids_repeat { (self.windows.len() as u64) << 40 } else { 0 };
        self.calls.extend(calls(&next).map(|(process, id)| (process, id.wrapping_add(id_offset))));
        self.windows.extend(window(&next));
        append(&mut self.trace, next, id_offset)
    }

    pub fn finish(mut self) -> Trace {
        if self.windows.len() > 1 {
            self.windows.sort_unstable();
            let gaps = self.windows.windows(2).map(|pair| (pair[0].1, pair[1].0));
            self.trace.common.unrecorded = gaps.collect();
            self.trace.notes.push(format!(
                "{} files are captures of one process, and were read as one rank. Nothing was \
                 recorded between them.",
                self.windows.len()
            ));
        }
        self.trace
    }
}

fn window(trace: &Trace) -> Option<(i64, i64)> {
    let (start_ns, end_ns) = model::extent(&trace.threads, &trace.devices)?;
    Some((start_ns.saturating_add(trace.epoch_ns), end_ns.saturating_add(trace.epoch_ns)))
}

/// The key and the `pid` of each process that has host events.
fn process_ids(trace: &Trace) -> BTreeSet<(u64, Option<u64>)> {
    let keys = trace.threads.iter().filter(|thread| !thread.events.is_empty()).map(|t| t.process);
    keys.map(|key| (key, trace.processes.get(&key).map(|process| process.pid))).collect()
}

fn calls(trace: &Trace) -> impl Iterator<Item = (u64, u64)> {
    trace.threads.iter().flat_map(|thread| {
        thread.events.iter().filter_map(|event| match event.kind {
            EventKind::Call { correlation, .. } => Some((thread.process, correlation)),
            _ => None,
        })
    })
}

/// A range that was never closed ends with its own capture.
fn close_open_ranges(trace: &mut Trace) {
    let Some((_, end_ns)) = model::extent(&trace.threads, &trace.devices) else { return };
    let events = trace.threads.iter_mut().flat_map(|thread| &mut thread.events);
    for event in events.filter(|event| event.end_ns == OPEN) {
        event.end_ns = end_ns;
    }
}
