//! The details of one selected event, with the way back to its launch.

use std::ops::Range;

use kernscope_model::dependencies::Cause;
use kernscope_trace::OpKind;
use serde::Serialize;

use crate::describe::Description;
use crate::index::{
    Line, OpLink, Process, Role, SegmentGroup, SegmentOwner, Timeline, TrackId, thread_name,
};
use crate::kind::Kind;
use crate::row::Event;

/// A launch's details name this many of its operations.
const MAX_LAUNCHED: usize = 8;

/// Where an event is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Place {
    // The order of these fields is the order of a search's hits.
    pub start: u64,
    pub line: usize,
    pub index: usize,
    pub end: u64,
}

/// Everything about one event.
#[derive(Debug, Serialize)]
pub(crate) struct Details<'a> {
    place: Place,
    kind: Description<'a>,
    links: Links<'a>,
}

/// What tells an event from others of its kind, apart from its place.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Links<'a> {
    /// As text, since JavaScript would round it.
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    launch: Option<LaunchLink<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    arguments: Vec<(&'a str, String)>,
    /// Of a part of a critical path: the operation, call or range whose time it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<Place>,
}

/// The call that launched an operation.
#[derive(Debug, Serialize)]
struct LaunchLink<'a> {
    api: &'a str,
    thread: String,
    operator: Option<&'a str>,
    /// From the call's return to the operation's start. It is negative if the clocks are skewed.
    queue_delay: i64,
    /// `None` if a filter hides the call.
    place: Option<Place>,
}

impl Timeline {
    pub(crate) fn place(&self, line: usize, index: usize) -> Place {
        let Event { start, end, .. } = self.lines[line].row.get(index);
        Place { start, line, index, end }
    }

    /// The event at a place that a request names, if there is one.
    fn event(&self, line: usize, index: usize) -> Option<(&Line, Event)> {
        let line = self.lines.get(line).filter(|it| !it.role.is_curve() && index < it.row.len())?;
        Some((line, line.row.get(index)))
    }

    /// `None` if there is no such event.
    pub(crate) fn details(&self, line: usize, index: usize) -> Option<Details<'_>> {
        let (&Line { process, .. }, event) = self.event(line, index)?;
        let kind = self.describe(process, self.processes[process].numbering.kind(event.kind));
        Some(Details { place: self.place(line, index), kind, links: self.links(line, index) })
    }

    /// The first few operations of the call at this place, by start.
    pub(crate) fn launched(&self, line: usize, index: usize) -> Vec<Details<'_>> {
        let Some((calls, call)) = self.event(line, index).filter(|it| it.0.role == Role::Calls)
        else {
            return Vec::new();
        };
        let mut places = Vec::new();
        for (number, ops) in self.lines.iter().enumerate() {
            if ops.role.has_ops() && ops.process == calls.process {
                let same_id = (0..ops.row.len())
                    .filter(|&at| self.correlation(ops, ops.row.get(at)) == Some(call.value));
                // Another back end may use the same ID.
                let own = same_id.filter(|&at| {
                    let launch = self.links(number, at).launch.and_then(|launch| launch.place);
                    launch.is_some_and(|place| (place.line, place.index) == (line, index))
                });
                places.extend(own.take(MAX_LAUNCHED).map(|at| self.place(number, at)));
            }
        }
        places.sort_unstable();
        places.truncate(MAX_LAUNCHED);
        places.iter().filter_map(|place| self.details(place.line, place.index)).collect()
    }

    /// `None` unless the event is an operation.
    #[inline]
    pub(crate) fn op_link(&self, line: &Line, event: Event) -> Option<OpLink> {
        let process = &self.processes[line.process];
        let Kind::Op(group) = process.numbering.kind(event.kind) else { return None };
        Some(process.op_links[process.op_group(group).device.index()].get(event))
    }

    /// The ID of a call, or of an operation's launch.
    #[inline]
    pub(crate) fn correlation(&self, line: &Line, event: Event) -> Option<u64> {
        match line.role {
            Role::Calls => Some(event.value),
            _ => self.op_link(line, event)?.correlation,
        }
    }

    pub(crate) fn links(&self, line: usize, index: usize) -> Links<'_> {
        let line = &self.lines[line];
        let (process, event) = (&self.processes[line.process], line.row.get(index));
        let link = self.op_link(line, event);
        let arguments = match line.role {
            Role::Ranges | Role::Marks => process.arguments.get(event.value, &process.names),
            _ => Vec::new(),
        };
        let owner = match process.numbering.kind(event.kind) {
            Kind::Segment(group) => self.owner_of(process.segment_groups[group], event),
            _ => None,
        };
        Links {
            correlation: self.correlation(line, event).map(|id| id.to_string()),
            step: link.and_then(|link| link.step).map(|number| number.to_string()),
            launch: link.and_then(|link| self.launch_link(process, link)),
            arguments,
            owner,
        }
    }

    fn launch_link<'a>(&self, process: &'a Process, link: OpLink) -> Option<LaunchLink<'a>> {
        let launch = link.launch?;
        let (names, call) = (&process.names, process.call_groups[launch.group]);
        let lines = process.lanes.get(&(TrackId::Thread(call.thread), Role::Calls));
        let place = lines.and_then(|lines| {
            let row = &self.lines[lines.start].row;
            let mut ties = row.count_before(launch.start)..row.count_until(launch.start);
            let index = ties.rfind(|&index| Some(row.get(index).value) == link.correlation)?;
            Some(self.place(lines.start, index))
        });
        Some(LaunchLink {
            api: names.string(call.api),
            thread: thread_name(names, call.thread),
            operator: call.operator.map(|node| names.operators.name(node)),
            queue_delay: launch.queue_delay,
            place,
        })
    }

    /// The lanes that a part of a critical path may run along, the likeliest first.
    fn lanes_under(&self, group: SegmentGroup) -> impl Iterator<Item = Range<usize>> {
        let (track, roles): (_, &[Role]) = match group.owner {
            SegmentOwner::Op(op) | SegmentOwner::Queued(op) => {
                let is_kernel = matches!(op.kind, OpKind::Kernel(_));
                let roles = if is_kernel { &[Role::Kernels] } else { &[Role::Copies] };
                (Some(TrackId::Stream(op.device, op.stream)), roles)
            }
            SegmentOwner::Thread(thread) if group.cause == Cause::Host => {
                (Some(TrackId::Thread(thread)), &[Role::Operators, Role::Ranges, Role::Calls])
            }
            SegmentOwner::Thread(thread) => {
                (Some(TrackId::Thread(thread)), &[Role::Calls, Role::Operators, Role::Ranges])
            }
            SegmentOwner::Nobody => (None, &[]),
        };
        let lanes = &self.processes[group.process].lanes;
        roles.iter().filter_map(move |&role| lanes.get(&(track?, role)).cloned())
    }

    /// The lines along which the page lights a part of a critical path.
    pub(crate) fn lane_under(&self, group: SegmentGroup) -> Option<Range<usize>> {
        self.lanes_under(group).next()
    }

    /// The operation that `segment` is of, or else the innermost event that holds all of it.
    fn owner_of(&self, group: SegmentGroup, segment: Event) -> Option<Place> {
        // An operation starts where its time in the queue ends.
        let is_queued = matches!(group.owner, SegmentOwner::Queued(_));
        let start = if is_queued { segment.end } else { segment.start };
        let process = &self.processes[group.process];
        let is_owner = |event: Event| match (group.owner, process.numbering.kind(event.kind)) {
            (SegmentOwner::Op(op) | SegmentOwner::Queued(op), Kind::Op(own)) => {
                process.op_group(own).name == op.name && (!is_queued || event.start == start)
            }
            _ => true,
        };
        self.lanes_under(group).flat_map(Iterator::rev).find_map(|line| {
            let row = &self.lines[line].row;
            let index = row.count_until(start).checked_sub(1)?;
            let event = row.get(index);
            (segment.end <= event.end && is_owner(event)).then(|| self.place(line, index))
        })
    }
}
