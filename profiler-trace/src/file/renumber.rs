//! Renumbers sparse IDs of threads, back ends and devices, so that they are dense.
//!
//! Readers keep a large row for every ID up to the highest. A process that has started a million
//! threads gives the next one an ID above that, however few of them its trace holds.

use rustc_hash::FxHashMap;

use crate::{BackendId, CounterSample, DeviceId, HostEvent, Record, ThreadId};

/// IDs below this are not renumbered.
pub(super) const KEPT: u32 = 1024;

/// Numbers the IDs from `kept` up, as they come.
struct Table {
    kept: u32,
    assigned: FxHashMap<u32, u32>,
}

impl Table {
    #[inline(always)]
    fn apply(&mut self, id: &mut u32) {
        if *id >= self.kept {
            *id = self.assign(*id);
        }
    }

    #[cold]
    fn assign(&mut self, id: u32) -> u32 {
        let next = self.kept + self.assigned.len() as u32;
        *self.assigned.entry(id).or_insert(next)
    }
}

pub(super) struct Renumber {
    threads: Table,
    backends: Table,
    devices: Table,
}

impl Renumber {
    /// Leaves the IDs below `kept` as they are.
    pub fn above(kept: u32) -> Self {
        let table = || Table { kept, assigned: FxHashMap::default() };
        Self { threads: table(), backends: table(), devices: table() }
    }

    /// Starts afresh, for another process.
    pub fn reset(&mut self) {
        *self = Self::above(self.threads.kept);
    }

    #[inline]
    pub fn thread(&mut self, id: &mut ThreadId) {
        self.threads.apply(&mut id.0);
    }

    #[inline]
    fn backend(&mut self, id: &mut BackendId) {
        self.backends.apply(&mut id.0);
    }

    #[inline]
    fn device(&mut self, id: &mut DeviceId) {
        self.devices.apply(&mut id.0);
    }

    #[inline]
    pub fn record(&mut self, record: &mut Record) {
        match record {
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
                if let Some(id) = &mut memory.thread {
                    self.thread(id);
                }
                if let Some(id) = &mut memory.device {
                    self.device(id);
                }
            }
            Record::Counter(CounterSample { device: Some(device), .. }) => self.device(device),
            Record::Operator(operator) => self.thread(&mut operator.thread),
            Record::Sample(sample) => self.thread(&mut sample.thread),
            Record::FrameRun(run) => self.thread(&mut run.thread),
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
