//! The buffers that we lend CUPTI.

#![allow(unsafe_code, reason = "the buffers cross the C interface")]

use std::sync::Mutex;

use crate::lock;
use crate::map::{self, Map};

/// The least that NVIDIA advises. One unfinished record holds back a whole buffer.
const BUFFER_BYTES: usize = 1 << 20;
/// From CUDA 13 each thread has its own. Beyond this, CUPTI drops records and counts them.
const MAX_LENT: usize = 256;
const MAX_SPARE: usize = 4;

/// Words, for their alignment.
type Buffer = Box<[u64]>;

struct Pool {
    /// The number of each loan, by the buffer's address.
    lent: Map<usize, u64>,
    spare: Vec<Buffer>,
    loans: u64,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { lent: map::new(), spare: Vec::new(), loans: 0 });

/// A point in the sequence of loans.
#[derive(Debug, Clone, Copy)]
pub struct Mark(u64);

impl Mark {
    pub fn now() -> Self {
        Self(lock(&POOL).loans)
    }

    /// Whether every buffer that was lent before the mark is back, and has been read.
    pub fn drained(self) -> bool {
        lock(&POOL).lent.values().all(|loan| *loan >= self.0)
    }
}

/// The address and size of a buffer for CUPTI, or `None` if it has too many.
pub fn lend() -> Option<(*mut u8, usize)> {
    let mut pool = lock(&POOL);
    if pool.lent.len() >= MAX_LENT {
        return None;
    }
    let buffer = pool.spare.pop().unwrap_or_else(|| vec![0; BUFFER_BYTES / 8].into());
    let address = Box::into_raw(buffer).cast::<u8>();
    let loan = pool.loans;
    pool.lent.insert(address as usize, loan);
    pool.loans += 1;
    Some((address, BUFFER_BYTES))
}

/// Hands the first `valid_bytes` at `address` to `read`, and takes the buffer back. A buffer of
/// another tool's, which came before us, is left alone.
///
/// # Safety
///
/// CUPTI has finished with the buffer.
pub unsafe fn take_back(address: *mut u8, valid_bytes: usize, read: impl FnOnce(&[u8])) {
    if !lock(&POOL).lent.contains_key(&(address as usize)) {
        return;
    }
    // SAFETY: `lend` made this pointer from a box of this length, and now nobody else uses it.
    let buffer = unsafe {
        read(std::slice::from_raw_parts(address, valid_bytes.min(BUFFER_BYTES)));
        Box::from_raw(std::ptr::slice_from_raw_parts_mut(address.cast(), BUFFER_BYTES / 8))
    };
    let mut pool = lock(&POOL);
    pool.lent.remove(&(address as usize));
    if pool.spare.len() < MAX_SPARE {
        pool.spare.push(buffer);
    }
}

/// Stops waiting for the buffers that a finalised CUPTI kept. They are leaked, since nothing says
/// that it has let go of them.
pub fn write_off() {
    lock(&POOL).lent.clear();
}
