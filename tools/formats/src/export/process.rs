//! One process, with the names and figures that every format derives from it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use kernscope_model::join::{Job, Joined, JoinedOp, Launch, ScopeNode, ScopeWork};
use kernscope_model::roles;
use kernscope_model::text::demangle;
use kernscope_model::timeline::{Counter, CounterLevel};
use kernscope_trace::{DeviceId, Direction, HostMemory, OpKind, ThreadId, path_part};

pub(super) struct ProcessView<'a> {
    pub job: &'a Job,
    pub joined: &'a Joined,
    /// The process's place in the job.
    pub index: usize,
    is_rank: bool,
    /// By node. Empty if the process declared no work.
    scope_work: Vec<ScopeWork>,
    /// By node.
    paths: Vec<OnceCell<String>>,
    /// By group of operations.
    op_names: Vec<OnceCell<Cow<'a, str>>>,
    /// By call: how many of the kept operations were launched by earlier calls.
    launched_before: OnceCell<Vec<u32>>,
}

impl<'a> ProcessView<'a> {
    pub fn new(job: &'a Job, index: usize) -> Self {
        let joined = &job.processes[index];
        Self {
            job,
            joined,
            index,
            is_rank: roles::is_rank(joined, &job.processes),
            scope_work: joined.scope_work(),
            paths: vec![OnceCell::new(); joined.scopes.nodes().len()],
            op_names: vec![OnceCell::new(); joined.group_count()],
            launched_before: OnceCell::new(),
        }
    }

    /// A time of the process, on the job's clock.
    pub fn job_ns(&self, time_ns: i64) -> i64 {
        time_ns.saturating_add(self.joined.offset_ns)
    }

    /// How long after the job's start a time of the process is.
    pub fn since_start_ns(&self, time_ns: i64) -> u64 {
        self.job_ns(time_ns).saturating_sub(self.job.start_ns).max(0).cast_unsigned()
    }

    /// A scope's names, joined by `/`.
    pub fn path(&self, node: ScopeNode) -> Option<&str> {
        let join = || {
            let names = self.joined.scopes.path(node).into_iter();
            names.map(path_part).collect::<Vec<_>>().join("/")
        };
        (node != ScopeNode::ROOT).then(|| self.paths[node.index()].get_or_init(join).as_str())
    }

    /// A scope's work over all its calls, if it has any.
    pub fn work(&self, node: ScopeNode) -> Option<&ScopeWork> {
        self.scope_work.get(node.index()).filter(|work| !work.total.is_none())
    }

    /// An operation's name, demangled.
    pub fn op_name(&self, op: JoinedOp<'_>) -> &str {
        self.op_names[op.group()].get_or_init(|| demangle(self.joined.string(op.name_id())))
    }

    /// A number for each kept operation of a launch, which no other in the process has.
    pub fn arrows(&self, launch: &Launch) -> Range<u32> {
        let before = self.launched_before.get_or_init(|| {
            let mut counts = Vec::new();
            for launch in self.joined.ops().filter_map(JoinedOp::launch) {
                counts.resize(counts.len().max(launch.index + 2), 0);
                counts[launch.index + 1] += 1;
            }
            for index in 1..counts.len() {
                counts[index] += counts[index - 1];
            }
            counts
        });
        match before.get(launch.index..launch.index + 2) {
            Some(&[first, end]) if launch.has_ops => first..end,
            _ => 0..0,
        }
    }

    /// An ID for one of [`Self::arrows`], which is unique in the job and not 0.
    pub fn flow_id(&self, arrow: u32) -> u64 {
        (self.index as u64 + 1) << 32 | u64::from(arrow)
    }

    /// Where the times of a launch's operations come from.
    pub fn source(&self, launch: &Launch) -> &'a str {
        self.joined.backends.get(launch.backend.index()).map_or("", |backend| &backend.source)
    }

    /// `rank 3`, or else `train (pid 4242)`.
    pub fn label(&self) -> String {
        roles::label(self.joined, self.is_rank)
    }

    /// Such as `rank 3: train (pid 4242 on node7)`. A process that is no rank has its name alone.
    pub fn process_title(&self) -> String {
        let process = &self.joined.process;
        let title = match (self.is_rank, process.name.as_str()) {
            (_, "") => format!("rank {}", self.joined.rank),
            (true, name) => format!("rank {}: {name}", self.joined.rank),
            (false, name) => name.to_owned(),
        };
        match (process.pid, process.host.as_str()) {
            (0, "") => title,
            (0, host) => format!("{title} (on {host})"),
            (pid, "") => format!("{title} (pid {pid})"),
            (pid, host) => format!("{title} (pid {pid} on {host})"),
        }
    }

    pub fn thread_title(&self, id: ThreadId) -> String {
        match self.joined.threads.get(id.index()) {
            Some(thread) if !thread.name.is_empty() => thread.name.clone(),
            Some(thread) if thread.os_id != 0 => format!("thread {}", thread.os_id),
            _ => format!("thread {}", id.0),
        }
    }

    /// Such as `device 0: NVIDIA B200 (cupti)`.
    pub fn device_title(&self, id: DeviceId) -> String {
        let name = self.joined.devices.get(id.index()).map_or("", |device| &device.name);
        let separator = if name.is_empty() { "" } else { ": " };
        format!("device {}{separator}{name} ({})", self.ordinal(id), self.joined.source_of(id))
    }

    /// The back end's number for a device.
    pub fn ordinal(&self, id: DeviceId) -> u32 {
        self.joined.devices.get(id.index()).map_or(0, |device| device.ordinal)
    }

    /// The levels of the memories and the named counters, in the chosen times.
    pub fn counter_levels(&self) -> impl Iterator<Item = CounterLevel> + use<'a> {
        let joined = self.joined;
        joined.counter_levels().filter(|level| joined.selection.contains(level.time_ns))
    }

    pub fn counter_title(&self, counter: Counter) -> &str {
        match counter {
            Counter::Memory(_) | Counter::Named(_) => self.joined.counter_name(counter),
            Counter::Payload(scope) => self.path(scope).unwrap_or_default(),
        }
    }
}

/// A sentence for each way in which `joined`, a process of `job`, lacks something. Every format
/// carries them.
pub fn missing_data_notes(job: &Job, joined: &Joined) -> Vec<String> {
    let is_rank = roles::is_rank(joined, &job.processes);
    let whose = roles::label(joined, is_rank);
    let subject = if is_rank { format!("Rank {}", joined.rank) } else { whose.clone() };
    let cut = (!joined.complete).then(|| format!("The trace of {whose} has no clean end."));
    let losses = joined.losses.iter().filter(|(_, count)| **count > 0);
    let losses = losses.map(|(cause, count)| format!("{subject} lost records: {count} {cause}."));
    cut.into_iter().chain(losses).collect()
}

/// `value`, or the most that fits.
pub(super) fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

pub(super) fn kind_name(kind: OpKind) -> &'static str {
    match kind {
        OpKind::Kernel(_) => "kernel",
        OpKind::Copy { .. } => "copy",
        OpKind::Memset { .. } => "memset",
        OpKind::Envelope => "envelope",
    }
}

pub(super) fn direction_name(direction: Direction) -> Option<&'static str> {
    match direction {
        Direction::Unknown => None,
        Direction::HostToDevice => Some("host_to_device"),
        Direction::DeviceToHost => Some("device_to_host"),
        Direction::DeviceToDevice => Some("device_to_device"),
        Direction::HostToHost => Some("host_to_host"),
        Direction::Peer => Some("peer"),
    }
}

pub(super) fn host_memory_name(memory: HostMemory) -> Option<&'static str> {
    match memory {
        HostMemory::Unknown => None,
        HostMemory::Pageable => Some("pageable"),
        HostMemory::Pinned => Some("pinned"),
        HostMemory::Unified => Some("unified"),
    }
}
