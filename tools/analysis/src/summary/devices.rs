//! How each device spent its time, on its own clock.

use std::collections::{BTreeMap, VecDeque};

use kernscope_model::join::ScopeNode;
use kernscope_trace::DeviceId;
use serde::Serialize;

use super::overlong::Overlong;
use crate::Tally;
use crate::job_summary::{JobSummary, ProcessSummary, Work};
use crate::stats::{add, length, sum};

/// One device of one process, with one timing source.
#[derive(Debug, Clone, Serialize)]
pub struct DeviceRow {
    /// Its process.
    pub rank: u32,
    /// Where its times come from.
    pub source: String,
    /// The source's number for it.
    pub ordinal: u32,
    /// May be empty.
    pub name: String,
    /// Its operations.
    #[serde(flatten)]
    pub total: Tally,
    /// From its first start to its last end.
    pub span_ns: u64,
    /// When anything ran.
    pub busy_ns: u64,
    /// The rest of the span.
    pub idle_ns: u64,
    /// When a kernel ran that is not communication.
    pub compute_ns: u64,
    /// When a copy or a memset ran.
    pub copy_ns: u64,
    /// When a communication kernel ran.
    pub communication_ns: u64,
    /// The part of that during which compute ran too.
    pub hidden_communication_ns: u64,
    /// Those that ran anything.
    pub streams: Vec<StreamRow>,
    /// The part of `idle_ns` that lies between two captures of its process.
    #[serde(skip)]
    pub(crate) unrecorded_ns: u64,
    #[serde(skip)]
    pub(crate) process: usize,
    #[serde(skip)]
    pub(crate) id: DeviceId,
    /// Communication that compute didn't hide, by the process's nodes.
    #[serde(skip)]
    pub(crate) exposed_ns: Vec<u64>,
    #[serde(skip)]
    pub(crate) overlong: Option<Overlong>,
}

/// One stream of a device.
#[derive(Debug, Clone, Serialize)]
pub struct StreamRow {
    /// The source's number for it.
    pub id: u64,
    /// May be empty.
    pub name: String,
    /// How many operations it ran.
    pub ops: u64,
    /// Their durations, added.
    pub sum_ns: u64,
}

/// The union of intervals that come by start.
struct IntervalUnion {
    end: i64,
    length: u64,
}

impl IntervalUnion {
    const EMPTY: Self = Self { end: i64::MIN, length: 0 };

    /// Adds an interval, and gives the part of it that is new, which may be empty.
    #[inline]
    fn add(&mut self, start: i64, end: i64) -> (i64, i64) {
        let new = (start.max(self.end), end);
        add(&mut self.length, length(new.0, new.1));
        self.end = self.end.max(end);
        new
    }
}

/// Communication that no compute has covered so far.
struct ExposedCommunication {
    by_scope: Vec<u64>,
    /// The stretches that later compute may yet cover, in order.
    recent: VecDeque<(i64, i64, ScopeNode)>,
}

impl ExposedCommunication {
    fn expose(&mut self, start: i64, end: i64, scope: ScopeNode) {
        if start < end {
            self.by_scope[scope.index()] += length(start, end);
            self.recent.push_back((start, end, scope));
        }
    }

    #[inline]
    fn forget_before(&mut self, time: i64) {
        while self.recent.pop_front_if(|stretch| stretch.1 <= time).is_some() {}
    }

    #[inline]
    fn cover(&mut self, start: i64, end: i64) {
        self.forget_before(start);
        for &(from, until, scope) in self.recent.iter().take_while(|stretch| stretch.0 < end) {
            self.by_scope[scope.index()] -= length(from.max(start), until.min(end));
        }
    }
}

pub(crate) fn rows(summary: &JobSummary<'_>) -> Vec<DeviceRow> {
    let mut rows = Vec::new();
    for (process, member) in summary.processes.iter().enumerate() {
        let mut devices = BTreeMap::<_, BTreeMap<_, Tally>>::new();
        for group in member.groups() {
            let streams = devices.entry(group.op.device()).or_default();
            *streams.entry(group.op.stream()).or_default() += group.tally;
        }
        let first = rows.len();
        rows.extend(devices.iter().map(|(&id, streams)| row(process, member, id, streams)));
        rows[first..].sort_by(|a, b| (&a.source, a.ordinal).cmp(&(&b.source, b.ordinal)));
    }
    rows
}

fn row(
    process: usize,
    member: &ProcessSummary<'_>,
    id: DeviceId,
    streams: &BTreeMap<u64, Tally>,
) -> DeviceRow {
    let [mut busy, mut compute, mut copy, mut communication] = [IntervalUnion::EMPTY; 4];
    let mut exposure =
        ExposedCommunication { by_scope: member.by_scope(), recent: VecDeque::new() };
    let mut first = i64::MAX;
    for (op, group) in member.device_ops(id) {
        let (Some(start), Some(duration)) = (op.device_start_ns(), op.duration_ns()) else {
            continue;
        };
        let end = start.saturating_add_unsigned(duration);
        first = first.min(start);
        busy.add(start, end);
        match group.work {
            Work::Compute => {
                let (start, end) = compute.add(start, end);
                exposure.cover(start, end);
            }
            Work::Communication => {
                exposure.forget_before(start);
                let (start, end) = communication.add(start, end);
                exposure.expose(start.max(compute.end), end, op.scope());
            }
            Work::Copy | Work::Envelope => {
                copy.add(start, end);
            }
        }
    }

    let joined = member.joined;
    let mut total = Tally::default();
    let stream_row = |(&stream, &tally): (&u64, &Tally)| {
        total += tally;
        let name = joined.streams.get(&(id, stream)).cloned().unwrap_or_default();
        StreamRow { id: stream, name, ops: tally.ops, sum_ns: tally.sum_ns }
    };
    let span_ns = length(first, busy.end);
    DeviceRow {
        rank: joined.rank,
        source: joined.source_of(id).to_owned(),
        ordinal: joined.devices[id.index()].ordinal,
        name: joined.devices[id.index()].name.clone(),
        streams: streams.iter().map(stream_row).collect(),
        total,
        span_ns,
        busy_ns: busy.length,
        idle_ns: span_ns - busy.length,
        unrecorded_ns: joined.unrecorded_ns(first, busy.end).min(span_ns - busy.length),
        compute_ns: compute.length,
        copy_ns: copy.length,
        communication_ns: communication.length,
        hidden_communication_ns: communication.length - sum(exposure.by_scope.iter().copied()),
        process,
        id,
        exposed_ns: exposure.by_scope,
        overlong: if total.sum_ns > busy.length { Overlong::find(member, id) } else { None },
    }
}
