//! Each thread's calls into a back end's API.

use kernscope_model::join::{Joined, Launch};
use rustc_hash::FxHashMap;

use super::RowEncoding;
use crate::kind::{CallGroup, Kind};
use crate::row::{Event, Row, slot};

pub(super) struct CallRows {
    /// By thread, sealed. Calls on one thread never nest, so one row holds them.
    pub rows: Vec<Row>,
    pub groups: CallGroups,
}

/// Numbers the groups of calls in the order in which they come.
#[derive(Default)]
pub(super) struct CallGroups {
    list: Vec<CallGroup>,
    numbers: FxHashMap<CallGroup, usize>,
}

impl CallGroups {
    #[inline]
    pub fn number(&mut self, joined: &Joined, call: &Launch) -> usize {
        *self.numbers.entry(CallGroup::of(joined, call)).or_insert_with_key(|&group| {
            self.list.push(group);
            self.list.len() - 1
        })
    }

    pub fn into_list(self) -> Vec<CallGroup> {
        self.list
    }
}

pub(super) fn index(joined: &Joined, encoding: RowEncoding) -> CallRows {
    let (mut rows, mut groups) = (Vec::<Row>::new(), CallGroups::default());
    for call in joined.calls() {
        let kind = Kind::Call(groups.number(joined, &call));
        let event = encoding.event(kind, call.start_ns, call.end_ns());
        slot(&mut rows, call.thread.index()).push(Event { value: call.correlation, ..event });
    }
    rows.iter_mut().for_each(Row::seal);
    CallRows { rows, groups }
}
