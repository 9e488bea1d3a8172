//! Each stream's operations, and when each device was busy.

use std::collections::BTreeMap;

use kernscope_model::join::Joined;
use kernscope_model::parallel::side_by_side;
use kernscope_trace::{DeviceId, OpKind};

use super::calls::CallGroups;
use super::{OpLinks, RowEncoding};
use crate::kind::{Kind, OpGroup};
use crate::row::{Event, Row, RowPacker};

/// Operations on one stream overlap a little, or a lot if the stream is out of order.
const MAX_ROWS: usize = 8;

pub(super) struct Devices {
    /// By device.
    pub rows: Vec<DeviceRows>,
    /// By device.
    pub links: Vec<OpLinks>,
    /// By group. `None` if it has no timed operation.
    pub groups: Vec<Option<OpGroup>>,
}

/// One device's rows, sealed.
#[derive(Default)]
pub(super) struct DeviceRows {
    /// The union of its operations.
    pub busy: Row,
    pub streams: BTreeMap<u64, StreamRows>,
}

pub(super) struct StreamRows {
    pub envelopes: RowPacker,
    pub kernels: RowPacker,
    /// Copies and memsets.
    pub copies: RowPacker,
}

impl Default for StreamRows {
    fn default() -> Self {
        let [envelopes, kernels, copies] = [MAX_ROWS; 3].map(RowPacker::new);
        Self { envelopes, kernels, copies }
    }
}

pub(super) fn index(joined: &Joined, encoding: RowEncoding, calls: &mut CallGroups) -> Devices {
    let timed_ops = |device| joined.device_ops(device).filter(|op| op.duration_ns().is_some());
    let mut groups = vec![None; joined.group_count()];
    let index_device = |device: DeviceId| {
        let mut rows = DeviceRows::default();
        for (value, op) in (0..).zip(timed_ops(device)) {
            groups[op.group()].get_or_insert_with(|| OpGroup::of(op));
            let start = encoding.time(op.start_ns().unwrap_or(0));
            let end = start.saturating_add(op.duration_ns().unwrap_or(0));
            let stream = rows.streams.entry(op.stream()).or_default();
            let packer = match op.kind() {
                OpKind::Kernel(_) => &mut stream.kernels,
                OpKind::Copy { .. } | OpKind::Memset { .. } => &mut stream.copies,
                OpKind::Envelope => &mut stream.envelopes,
            };
            let kind = encoding.numbering.number(Kind::Op(op.group()));
            packer.push(Event { start, end, kind, value });
            match rows.busy.last_end() {
                _ if op.kind() == OpKind::Envelope => {}
                Some(last_end) if start <= last_end => rows.busy.set_last_end(end.max(last_end)),
                _ => rows.busy.push(Event { start, end, ..Event::default() }),
            }
        }
        let lanes = rows.streams.values_mut();
        let lanes = lanes.flat_map(|s| [&mut s.envelopes, &mut s.kernels, &mut s.copies]);
        lanes.flat_map(|lane| &mut lane.rows).chain([&mut rows.busy]).for_each(Row::seal);
        rows
    };
    let link_device = |device| OpLinks::new(joined, timed_ops(device), encoding, calls);
    let (links, rows) = side_by_side(
        || joined.device_ids().map(link_device).collect(),
        || joined.device_ids().map(index_device).collect(),
    );
    Devices { rows, links, groups }
}
