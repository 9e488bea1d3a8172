//! Activity buffers: filled in reverse, withheld while a record is unfinished, and delivered from
//! any thread.

use std::collections::BTreeSet;
use std::sync::{Mutex, Once};
use std::time::Duration;

use super::callback::call_client;
use super::record::{Record, size};
use crate::breach;
use crate::config::CONFIG;
use crate::state::state;

pub type Request = extern "C" fn(&mut usize, &mut usize, &mut usize);
pub type Complete = extern "C" fn(usize, u32, usize, usize, usize);

struct Buffer {
    address: usize,
    capacity: usize,
    used: usize,
    records: Vec<Record>,
    complete: Complete,
}

#[derive(Default)]
pub struct Activity {
    pub client: Option<(Request, Complete)>,
    pub enabled: BTreeSet<u32>,
    pub dropped: usize,
    open: Option<Buffer>,
    closed: Vec<Buffer>,
}

impl Activity {
    pub fn push(&mut self, record: Record) {
        let kind = record.body.kind();
        if !self.enabled.contains(&kind) {
            return;
        }
        let full = |buffer: &mut Buffer| {
            buffer.used + size(kind) > buffer.capacity
                || buffer.records.len() >= CONFIG.buffer_records
        };
        self.closed.extend(self.open.take_if(full));
        self.open = self.open.take().or_else(|| self.request());
        match &mut self.open {
            Some(buffer) => {
                buffer.used += size(kind);
                buffer.records.push(record);
            }
            None => self.dropped += 1,
        }
    }

    fn request(&self) -> Option<Buffer> {
        let (request, complete) = self.client?;
        let (mut address, mut capacity, mut most_records) = (0, 0, 0);
        call_client(|| request(&mut address, &mut capacity, &mut most_records));
        if address != 0 && (address % 8 != 0 || !(1_000_000..=10 << 20).contains(&capacity)) {
            breach("a buffer is 8-byte aligned and holds 1 to 10 MB");
        }
        (address != 0).then(|| Buffer { address, capacity, used: 0, records: Vec::new(), complete })
    }

    fn take(&mut self, include_open: bool, forced: bool) -> Vec<Buffer> {
        let ready = |buffer: &mut Buffer| {
            forced || buffer.records.iter().all(|record| record.times.get().is_some())
        };
        let mut taken: Vec<_> = self.closed.extract_if(.., ready).collect();
        taken.extend(self.open.take_if(|buffer| include_open && ready(buffer)));
        taken
    }
}

fn deliver(buffers: Vec<Buffer>) {
    for buffer in buffers.into_iter().rev() {
        // SAFETY: the client lent us at least `used` bytes at `address`, until `complete`.
        let mut rest = unsafe { std::slice::from_raw_parts_mut(buffer.address as _, buffer.used) };
        for record in buffer.records.iter().rev() {
            record
                .write(rest.split_off_mut(..size(record.body.kind())).expect("counted in `used`"));
        }
        call_client(|| (buffer.complete)(0, 0, buffer.address, buffer.capacity, buffer.used));
    }
}

/// Held while buffers are on their way, so that a flush returns after the worker's deliveries too.
static DELIVERING: Mutex<()> = Mutex::new(());

fn collect(include_open: bool, forced: bool) -> Vec<Buffer> {
    let mut state = state();
    state.advance();
    state.activity.take(include_open, forced)
}

pub fn flush(forced: bool) {
    let _delivering = DELIVERING.lock();
    let buffers = collect(true, forced);
    if forced && CONFIG.late_buffers {
        std::thread::spawn(|| {
            std::thread::sleep(Duration::from_millis(10));
            deliver(buffers);
        });
    } else if buffers.iter().map(|buffer| buffer.records.len()).sum::<usize>() % 2 == 1 {
        std::thread::spawn(|| deliver(buffers)).join().expect("a panic aborts");
    } else {
        deliver(buffers);
    }
}

/// Starts CUPTI's own thread, which delivers buffers that are full and finished.
pub fn start_worker() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(Duration::from_millis(5));
                let _delivering = DELIVERING.lock();
                deliver(collect(false, false));
            }
        });
    });
}
