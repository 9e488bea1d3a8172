//! A command between its enqueue and its report.

use kernscope_core::Name;
use kernscope_trace::{DeviceTime, Direction, HostMemory, OpKind};
use opencl3::event::{self, CL_COMPLETE, Event};

pub(crate) struct Command {
    pub correlation: u64,
    pub name: Name,
    pub kind: OpKind,
    /// `None` if there is nothing to read times from.
    pub events: Option<Events>,
}

pub(crate) struct Events {
    /// The command, or the marker before a library call.
    pub first: Event,
    /// The marker after a library call.
    pub last: Option<Event>,
    /// Our clock just before and just after `first` was enqueued.
    pub enqueued_ns: [i64; 2],
}

impl Command {
    /// Whether it has run, or has failed and never will.
    pub fn is_over(&self) -> bool {
        self.events.as_ref().is_none_or(|events| {
            let status = events.last.as_ref().unwrap_or(&events.first).command_execution_status();
            status.map_or(true, |status| status.0 <= CL_COMPLETE)
        })
    }

    /// When it ran. `shift_ns` is the device's last offset from our clock, and is brought up to date.
    pub fn time(&self, shift_ns: &mut Option<i64>) -> Option<DeviceTime> {
        let Events { first, last, enqueued_ns } = self.events.as_ref()?;
        let (start, end) = match last {
            Some(last) => (first.profiling_command_end(), last.profiling_command_end()),
            None => (first.profiling_command_start(), first.profiling_command_end()),
        };
        // Some drivers answer 0 where they have no time.
        let (start, end) = (start.ok().filter(|&start| start != 0)?, end.ok()?);
        let duration_ns = end.checked_sub(start)?;
        let queued = first.profiling_command_queued().ok().filter(|&queued| queued != 0);
        *shift_ns = align(*shift_ns, *enqueued_ns, queued.map(u64::cast_signed));
        let start_ns = start.cast_signed();
        let shift_ns = shift_ns.unwrap_or(enqueued_ns[0].saturating_sub(start_ns));
        Some(DeviceTime { start_ns, duration_ns, shift_ns })
    }
}

/// The offset from the device's clock to ours, moved no further than this command requires.
///
/// The device stamped the command `queued_ns` between our two readings, which bounds the offset on
/// both sides. Unlike `clGetDeviceAndHostTimer`, this works on every driver, and it follows drift.
fn align(shift_ns: Option<i64>, enqueued_ns: [i64; 2], queued_ns: Option<i64>) -> Option<i64> {
    let Some(queued_ns) = queued_ns else { return shift_ns };
    let [least, most] = enqueued_ns.map(|host_ns| host_ns.saturating_sub(queued_ns));
    Some(shift_ns.map_or(least, |shift_ns| shift_ns.min(most).max(least)))
}

/// The name and the kind of the command behind `event`, which moved or set `bytes`.
pub(crate) fn describe_transfer(event: &Event, bytes: u64) -> (&'static str, OpKind) {
    let copy =
        |direction| OpKind::Copy { bytes, direction, host_memory: HostMemory::Unknown, peer: None };
    match event.command_type().map_or(0, |command| command.0) {
        event::CL_COMMAND_WRITE_BUFFER
        | event::CL_COMMAND_WRITE_BUFFER_RECT
        | event::CL_COMMAND_WRITE_IMAGE => ("write", copy(Direction::HostToDevice)),
        event::CL_COMMAND_READ_BUFFER
        | event::CL_COMMAND_READ_BUFFER_RECT
        | event::CL_COMMAND_READ_IMAGE => ("read", copy(Direction::DeviceToHost)),
        event::CL_COMMAND_COPY_BUFFER
        | event::CL_COMMAND_COPY_BUFFER_RECT
        | event::CL_COMMAND_COPY_IMAGE
        | event::CL_COMMAND_COPY_IMAGE_TO_BUFFER
        | event::CL_COMMAND_COPY_BUFFER_TO_IMAGE => ("copy", copy(Direction::DeviceToDevice)),
        event::CL_COMMAND_FILL_BUFFER
        | event::CL_COMMAND_FILL_IMAGE
        | event::CL_COMMAND_SVM_MEMFILL => ("fill", OpKind::Memset { bytes }),
        _ => ("transfer", copy(Direction::Unknown)),
    }
}

#[cfg(test)]
mod tests {
    use super::align;

    #[test]
    fn the_offset_moves_only_when_a_command_rules_it_out() {
        let first = align(None, [1_000, 1_100], Some(50));
        assert_eq!(first, Some(950));
        assert_eq!(align(first, [1_900, 2_100], Some(1_000)), Some(950));
        assert_eq!(align(first, [2_000, 2_010], Some(1_000)), Some(1_000));
        assert_eq!(align(first, [1_800, 1_900], Some(1_000)), Some(900));
        assert_eq!(align(first, [0, 0], None), Some(950));
    }
}
