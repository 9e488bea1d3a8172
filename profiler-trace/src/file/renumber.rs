//! Brings the far-apart IDs of threads, back ends and devices together.
//!
//! Readers keep a large row for every ID up to the highest. A process that has started a million
//! threads gives the next one an ID above that, however few of them its trace holds.

use rustc_hash::FxHashMap;

use crate::{BackendId, DeviceId, HostEvent, Record, ThreadId};

/// IDs below this stay as they are.
const KEPT: u32 = 1024;

/// Numbers the higher IDs from [`KEPT`], as they come.
#[derive(Default)]
struct Table(FxHashMap<u32, u32>);

impl Table {
    #[inline]
    fn apply(&mut self, id: &mut u32) {
        if *id >= KEPT {
            let next = KEPT + self.0.len() as u32;
            *id = *self.0.entry(*id).or_insert(next);
        }
    }
}

#[derive(Default)]
pub(super) struct Renumber {
    threads: Table,
    backends: Table,
    devices: Table,
}

impl Renumber {
    pub fn thread(&mut self, id: &mut ThreadId) {
        self.threads.apply(&mut id.0);
    }

    fn backend(&mut self, id: &mut BackendId) {
        self.backends.apply(&mut id.0);
    }

    fn device(&mut self, id: &mut DeviceId) {
        self.devices.apply(&mut id.0);
    }

    #[inline]
    pub fn record(&mut self, record: &mut Record) {
        match record {
            Record::Process(_) => *self = Self::default(),
            Record::Thread(id, _) => self.thread(id),
            Record::Backend(id, _) => self.backend(id),
            Record::Device(id, device) => {
                self.device(id);
                self.backend(&mut device.backend);
            }
            Record::Stream { device, .. } => self.device(device),
            Record::Op(op) => self.device(&mut op.device),
            Record::Sync(sync) => self.device(&mut sync.device),
            Record::Memory(memory) => {
                memory.thread.iter_mut().for_each(|id| self.thread(id));
                memory.device.iter_mut().for_each(|id| self.device(id));
            }
            Record::Operator(operator) => self.thread(&mut operator.thread),
            _ => {}
        }
    }

    #[inline]
    pub fn event(&mut self, event: &mut HostEvent<'_>) {
        if let HostEvent::Call(call) = event {
            self.backend(&mut call.backend);
        }
    }
}
