//! The tasks of XLA's thread pools.
//!
//! Three instant events describe a task: `Record` on the thread that schedules it, and
//! `StartRegion` and `StopRegion` on the thread that runs it. The first two share an ID.

use kernscope_trace::ThreadId;
use rustc_hash::FxHashMap;

use super::events::Event;
use super::stats::Key;

/// A time on a thread. Moments sort by thread first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment {
    pub thread: ThreadId,
    pub time_ns: i64,
}

#[derive(Default)]
pub struct PoolTasks {
    scheduled: FxHashMap<u64, Moment>,
    /// From each moment on, its thread runs this task, or none.
    running: Vec<(Moment, Option<u64>)>,
}

impl PoolTasks {
    pub fn observe(&mut self, event: &Event<'_>, moment: Moment) {
        match event.metadata.name.strip_prefix("ThreadpoolListener::") {
            Some("Record") => {
                self.scheduled.extend(event.stats.int(Key::ProducerId).map(|id| (id, moment)))
            }
            Some("StartRegion") => self.running.push((moment, event.stats.int(Key::ConsumerId))),
            Some("StopRegion") => self.running.push((moment, None)),
            _ => {}
        }
    }

    /// Call this after the last event, and before any query.
    pub fn sort(&mut self) {
        self.running.sort_unstable();
    }

    /// The start and the ID of the task that is running at `moment`.
    fn task_at(&self, moment: Moment) -> Option<(i64, u64)> {
        let count = self.running.partition_point(|&(since, _)| since <= moment);
        let &(since, task) = self.running[..count].last()?;
        Some((since.time_ns, task.filter(|_| since.thread == moment.thread)?))
    }

    pub fn start_of_task_at(&self, moment: Moment) -> Option<i64> {
        Some(self.task_at(moment)?.0)
    }

    pub fn scheduling_of_task_at(&self, moment: Moment) -> Option<Moment> {
        self.scheduled.get(&self.task_at(moment)?.1).copied()
    }
}
