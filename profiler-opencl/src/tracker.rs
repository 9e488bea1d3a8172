//! The back end: keeps each queue's unfinished commands, and reports them once they are over.
//!
//! It polls rather than set event callbacks, which drivers deliver late or from inside their locks.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex};

use kernscope_core::backend::{self, Backend, Port, raw};
use kernscope_core::lock;
use kernscope_core::table::name;
use kernscope_trace::{DeviceId, Op};
use opencl3::command_queue::CommandQueue;
use opencl3::device::Device;

use crate::Error;
use crate::command::Command;

/// The most unfinished commands that one queue keeps.
const CAPACITY: usize = 1 << 16;

pub(crate) static PORT: LazyLock<Port> = LazyLock::new(|| backend::register("opencl", OpenCl));

/// The queues that have unfinished commands, which outlive their `Queue` here.
static BUSY: Mutex<Vec<Arc<Tracker>>> = Mutex::new(Vec::new());

/// What the queues of one device share.
struct Clock {
    handle: usize,
    device: DeviceId,
    shift_ns: Mutex<Option<i64>>,
}

impl Clock {
    fn of(device: Device) -> Arc<Self> {
        static CLOCKS: Mutex<Vec<Arc<Clock>>> = Mutex::new(Vec::new());
        let (port, handle) = (*PORT, device.id().addr());
        let mut clocks = lock(&CLOCKS);
        if let Some(known) = clocks.iter().find(|clock| clock.handle == handle) {
            return Arc::clone(known);
        }
        let description = kernscope_trace::Device {
            ordinal: clocks.len() as u32,
            name: device.name().unwrap_or_default(),
            memory_bytes: device.global_mem_size().ok(),
            ..Default::default()
        };
        let device = raw::device(port, description);
        let clock = Arc::new(Self { handle, device, shift_ns: Mutex::default() });
        clocks.push(Arc::clone(&clock));
        clock
    }
}

/// A queue and its unfinished commands.
pub(crate) struct Tracker {
    pub queue: CommandQueue,
    pub in_order: bool,
    stream: u64,
    clock: Arc<Clock>,
    commands: Mutex<VecDeque<Command>>,
    /// Held while reporting, so that one flush never returns ahead of another's reports.
    reporting: Mutex<()>,
}

impl Tracker {
    pub fn new(queue: CommandQueue, in_order: bool) -> Result<Arc<Self>, Error> {
        static STREAMS: AtomicU64 = AtomicU64::new(0);
        let clock = Clock::of(Device::new(queue.device()?));
        let stream = STREAMS.fetch_add(1, Relaxed);
        let (commands, reporting) = Default::default();
        Ok(Arc::new(Self { queue, in_order, stream, clock, commands, reporting }))
    }

    pub fn push(self: &Arc<Self>, command: Command) {
        if lock(&self.commands).len() >= CAPACITY {
            self.report_finished();
        }
        let mut commands = lock(&self.commands);
        if commands.len() >= CAPACITY {
            return PORT.lost("opencl_queue_full", 1);
        }
        commands.push_back(command);
        let was_idle = commands.len() == 1;
        drop(commands);
        if was_idle {
            let mut busy = lock(&BUSY);
            if !busy.iter().any(|other| Arc::ptr_eq(other, self)) {
                busy.push(Arc::clone(self));
            }
        }
    }

    /// Reports what is over, and says whether anything is left.
    fn report_finished(&self) -> bool {
        let _reporting = lock(&self.reporting);
        let mut finished = Vec::new();
        let mut commands = lock(&self.commands);
        if self.in_order {
            finished.extend(std::iter::from_fn(|| commands.pop_front_if(|it| it.is_over())));
        } else {
            (finished, *commands) = {
                let (over, left): (Vec<_>, Vec<_>) = commands.drain(..).partition(Command::is_over);
                (over, left.into())
            };
        }
        let any_left = !commands.is_empty();
        drop(commands);
        for command in finished {
            let op = Op {
                device: self.clock.device,
                stream: self.stream,
                correlation: Some(command.correlation),
                name: name::id(command.name),
                kind: command.kind,
                time: command.time(&mut lock(&self.clock.shift_ns)),
                origin: None,
            };
            raw::op(*PORT, op, None);
        }
        any_left
    }
}

struct OpenCl;

impl Backend for OpenCl {
    fn flush(&self, _: Port) {
        let busy = lock(&BUSY).clone();
        for tracker in &busy {
            if tracker.report_finished() {
                // A driver may hold commands back until this, and `measure` would never see them.
                let _ = tracker.queue.flush();
            }
        }
        lock(&BUSY).retain(|tracker| !lock(&tracker.commands).is_empty());
    }

    fn stop(&self, _: Port) {
        let busy = mem::take(&mut *lock(&BUSY));
        for tracker in busy {
            tracker.report_finished();
            lock(&tracker.commands).clear();
        }
    }
}
