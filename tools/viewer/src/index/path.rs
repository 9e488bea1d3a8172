//! One rank's critical path, as a row of segments. The cause of each is the one before it.

use kernscope_model::dependencies::{Cause, Owner, Segment};
use kernscope_model::packed::PackedTable;
use kernscope_trace::ThreadId;
use rustc_hash::FxHashMap;

use super::RowEncoding;
use crate::kind::{Kind, OpGroup};
use crate::row::{Event, Row};

/// What segments of one kind share.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SegmentGroup {
    /// The process that they lie in. It is another rank's where a collective waited for that.
    pub process: usize,
    pub cause: Cause,
    pub owner: SegmentOwner,
}

/// An [`Owner`] that outlives the job.
#[derive(Debug, Clone, Copy)]
pub(crate) enum SegmentOwner {
    Op(OpGroup),
    Queued(OpGroup),
    Thread(ThreadId),
    Nobody,
}

pub(super) struct PathRow {
    /// Sealed.
    pub row: Row,
    pub groups: Vec<SegmentGroup>,
}

/// Takes a path's segments as the walk finds them, the latest first.
pub(super) struct PathBuilder {
    encoding: RowEncoding,
    /// Each segment's length, its kind, and how long before the next one it ends. That is nearly always
    /// 0, so this takes half as much as a row, while the report's tables are at their largest.
    backward: PackedTable<3>,
    /// The start of the earliest segment so far.
    start: Option<u64>,
    groups: Vec<SegmentGroup>,
    /// By process, cause, variant of the owner, and the owner's group or thread.
    numbers: FxHashMap<(usize, u8, u8, usize), usize>,
}

impl PathBuilder {
    pub fn new(encoding: RowEncoding) -> Self {
        let (backward, start, groups, numbers) = Default::default();
        Self { encoding, backward, start, groups, numbers }
    }

    #[inline]
    pub fn add(&mut self, segment: &Segment<'_>) {
        let &Segment { process, cause, owner, start_ns, end_ns, .. } = segment;
        let (variant, id) = match owner {
            Owner::Op(op) => (0, op.group()),
            Owner::Queued(op) => (1, op.group()),
            Owner::Thread(thread) => (2, thread.index()),
            Owner::Nobody => (3, 0),
        };
        let group = *self.numbers.entry((process, cause as u8, variant, id)).or_insert_with(|| {
            let owner = match owner {
                Owner::Op(op) => SegmentOwner::Op(OpGroup::of(op)),
                Owner::Queued(op) => SegmentOwner::Queued(OpGroup::of(op)),
                Owner::Thread(thread) => SegmentOwner::Thread(thread),
                Owner::Nobody => SegmentOwner::Nobody,
            };
            self.groups.push(SegmentGroup { process, cause, owner });
            self.groups.len() - 1
        });
        let Event { start, end, kind, .. } =
            self.encoding.event(Kind::Segment(group), start_ns, end_ns);
        let gap = self.start.replace(start).map_or(0, |next| next.wrapping_sub(end));
        self.backward.push([end - start, kind.into(), gap]);
    }

    pub fn finish(self) -> PathRow {
        let (mut row, mut start) = (Row::default(), self.start.unwrap_or(0));
        for [length, kind, gap] in self.backward.iter().rev() {
            row.push(Event { start, end: start + length, kind: kind as u32, value: 0 });
            start = (start + length).wrapping_add(gap);
        }
        row.seal();
        PathRow { row, groups: self.groups }
    }
}
