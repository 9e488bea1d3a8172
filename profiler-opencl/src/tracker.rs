//! The back end: keeps each queue's unfinished commands, and reports them once they are over.
//!
//! It polls rather than set event callbacks, which drivers deliver late or from inside their locks.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex};

use kernscope_core::backend::{self, Backend, Port};
use kernscope_core::fork::PerProcess;
use kernscope_core::lock;
use opencl3::command_queue::CommandQueue;
use opencl3::device::Device;

use crate::Error;
use crate::command::Command;

/// The most unfinished commands that one queue keeps.
const CAPACITY: usize = 1 << 16;
/// How many unfinished commands an enqueue checks when the queue is full. Checking them all would
/// make every enqueue behind a stuck out-of-order queue take milliseconds.
const CHECKS_WHEN_FULL: usize = 16;

pub(crate) static PORT: LazyLock<Port> = LazyLock::new(|| backend::register("opencl", OpenCl));

/// The queues that have unfinished commands, which outlive their `Queue` here. A forked child must
/// neither report its parent's commands nor call the driver about them.
static BUSY: PerProcess<Mutex<Vec<Arc<Tracker>>>> = PerProcess::new();

/// What the queues of one device share.
struct DeviceState {
    handle: usize,
    device: backend::Device,
    /// The last offset from the device's clock to ours.
    shift_ns: Mutex<Option<i64>>,
}

impl DeviceState {
    fn of(device: Device) -> Arc<Self> {
        static DEVICES: Mutex<Vec<Arc<DeviceState>>> = Mutex::new(Vec::new());
        let (port, handle) = (*PORT, device.id().addr());
        let mut devices = lock(&DEVICES);
        if let Some(known) = devices.iter().find(|known| known.handle == handle) {
            return Arc::clone(known);
        }
        let (name, memory_bytes) =
            (device.name().unwrap_or_default(), device.global_mem_size().ok());
        let device = port.device_with(devices.len() as u32, &name, memory_bytes, &[]);
        let state = Arc::new(Self { handle, device, shift_ns: Mutex::default() });
        devices.push(Arc::clone(&state));
        state
    }
}

/// The stream number for a new queue.
pub(crate) fn new_stream() -> u64 {
    static STREAMS: AtomicU64 = AtomicU64::new(0);
    STREAMS.fetch_add(1, Relaxed)
}

/// A queue and its unfinished commands.
pub(crate) struct Tracker {
    pub queue: CommandQueue,
    pub in_order: bool,
    pub stream: u64,
    device_state: Arc<DeviceState>,
    commands: Mutex<VecDeque<Command>>,
    /// Held while reporting, so that one flush never returns ahead of another's reports.
    reporting: Mutex<()>,
}

impl Tracker {
    pub fn new(queue: CommandQueue, in_order: bool, stream: u64) -> Result<Arc<Self>, Error> {
        let device_state = DeviceState::of(Device::new(queue.device()?));
        let (commands, reporting) = Default::default();
        Ok(Arc::new(Self { queue, in_order, stream, device_state, commands, reporting }))
    }

    pub fn device(&self) -> backend::Device {
        self.device_state.device
    }

    pub fn push(self: &Arc<Self>, command: Command) {
        if lock(&self.commands).len() >= CAPACITY {
            self.report_finished(CHECKS_WHEN_FULL);
        }
        let mut commands = lock(&self.commands);
        if commands.len() >= CAPACITY {
            PORT.lost("opencl_queue_full", 1);
            return;
        }
        commands.push_back(command);
        let was_idle = commands.len() == 1;
        drop(commands);
        if was_idle {
            let mut busy = lock(BUSY.get());
            if !busy.iter().any(|other| Arc::ptr_eq(other, self)) {
                busy.push(Arc::clone(self));
            }
        }
    }

    /// Reports finished commands until it has passed `max_unfinished` others, and returns whether
    /// any command is left.
    fn report_finished(&self, max_unfinished: usize) -> bool {
        let _reporting = lock(&self.reporting);
        let mut commands = lock(&self.commands);
        let finished = if self.in_order {
            std::iter::from_fn(|| commands.pop_front_if(|command| command.is_over())).collect()
        } else {
            take_finished(&mut commands, max_unfinished, Command::is_over)
        };
        let any_left = !commands.is_empty();
        drop(commands);
        for command in finished {
            let timed = command.timed(&mut lock(&self.device_state.shift_ns));
            PORT.report(timed.unwrap_or(command.operation).stream(self.stream, None));
        }
        any_left
    }
}

/// Takes the finished commands of an out-of-order queue, until it has passed `max_unfinished`
/// others. Those move to the back, so that the next call continues where this one stopped.
fn take_finished<T>(
    commands: &mut VecDeque<T>,
    max_unfinished: usize,
    mut is_over: impl FnMut(&T) -> bool,
) -> Vec<T> {
    let (mut finished, mut unfinished) = (Vec::new(), 0);
    for _ in 0..commands.len() {
        if let Some(command) = commands.pop_front_if(|command| is_over(command)) {
            finished.push(command);
            continue;
        }
        commands.rotate_left(1);
        unfinished += 1;
        if unfinished == max_unfinished {
            break;
        }
    }
    finished
}

struct OpenCl;

impl Backend for OpenCl {
    fn flush(&self, _: Port) {
        let busy = lock(BUSY.get()).clone();
        for tracker in &busy {
            if tracker.report_finished(CAPACITY) {
                // A driver may hold commands back until this, and `measure` would never see them.
                let _ = tracker.queue.flush();
            }
        }
        lock(BUSY.get()).retain(|tracker| !lock(&tracker.commands).is_empty());
    }

    fn stop(&self, _: Port) {
        let busy = mem::take(&mut *lock(BUSY.get()));
        for tracker in busy {
            tracker.report_finished(CAPACITY);
            lock(&tracker.commands).clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_out_of_order_queue_is_checked_a_few_commands_at_a_time_and_none_is_missed() {
        let mut commands: VecDeque<_> = (0..CAPACITY).collect();
        let mut found = Vec::new();
        for _ in 0..CAPACITY / CHECKS_WHEN_FULL {
            let mut checks = 0;
            found.extend(take_finished(&mut commands, CHECKS_WHEN_FULL, |&number| {
                checks += 1;
                number == 5 || number == CAPACITY - 1
            }));
            assert!(checks <= CHECKS_WHEN_FULL + 1, "{checks}");
        }
        assert_eq!((found, commands.len()), (vec![5, CAPACITY - 1], CAPACITY - 2));
    }
}
