//! Empties a GPU's L2 cache, for a benchmark's cold runs.
//!
//! A memset of a buffer of our own evicts what the cache held. Every call here is
//! [`untraced`], so neither the memset nor its buffer appears in any result.

#![allow(unsafe_code, reason = "it uses the driver through the C interface")]

use std::time::Duration;

use kernscope_core::fork::Generation;

use crate::callback::untraced;
use crate::sys::constants::{CU_EVENT_DISABLE_TIMING, CU_STREAM_NON_BLOCKING};
use crate::sys::{Driver, Event, Handle, out};
use crate::{Error, poll};

/// The buffer's size, in caches. The cache doesn't evict strictly in order of age, so writing its
/// own size would leave some old lines.
const BUFFER_IN_CACHES: usize = 2;

/// A buffer and a stream in one device's primary context, which it keeps alive.
#[derive(Debug)]
pub struct CacheFlusher {
    driver: &'static Driver,
    device: i32,
    context: Handle,
    /// 0 until it has been created, as is `buffer`.
    stream: Handle,
    buffer: u64,
    bytes: usize,
    made_in: Generation,
}

impl CacheFlusher {
    /// Allocates the buffer on the device `ordinal`. The driver must be initialised.
    pub fn new(ordinal: u32) -> Result<Self, Error> {
        let driver = Driver::load()?;
        let api = &driver.api;
        let cache_bytes = driver.device(ordinal).l2_bytes.ok_or(Error::UnknownCacheSize)?;
        let bytes = BUFFER_IN_CACHES * cache_bytes as usize;
        // SAFETY: each call only writes a handle, and the context is retained until `drop`.
        untraced(|| unsafe {
            let _relaxed = driver.relax_capture_mode()?;
            let device = out(|device| api.cuDeviceGet(device, ordinal))?;
            let context = out(|context| api.cuDevicePrimaryCtxRetain(context, device))?;
            let made_in = Generation::current();
            let mut this = Self { driver, device, context, stream: 0, buffer: 0, bytes, made_in };
            let _current = driver.enter(context)?;
            this.stream = out(|stream| api.cuStreamCreate(stream, CU_STREAM_NON_BLOCKING))?;
            this.buffer = out(|buffer| api.cuMemAlloc_v2(buffer, bytes))?;
            Ok(this)
        })
    }

    /// Overwrites the buffer, and waits for that. So work on any stream starts with a cold cache.
    pub fn flush(&self, timeout: Duration) -> Result<(), Error> {
        // SAFETY: the context, the stream and the buffer are ours, and outlive the event.
        untraced(|| unsafe {
            let _current = self.driver.enter(self.context)?;
            let done = Event::new(self.driver, self.context, CU_EVENT_DISABLE_TIMING)?;
            self.driver.api.cuMemsetD8Async(self.buffer, 0, self.bytes, self.stream)?;
            done.record(self.stream)?;
            let mut reached = Ok(false);
            poll::until(timeout, || {
                reached = done.reached();
                reached != Ok(false)
            });
            if reached? { Ok(()) } else { Err(Error::TimedOut { waited: timeout }) }
        })
    }
}

impl Drop for CacheFlusher {
    fn drop(&mut self) {
        if self.made_in.is_inherited() {
            return;
        }
        let api = &self.driver.api;
        // SAFETY: each handle is ours, and is not used again.
        untraced(|| unsafe {
            let _relaxed = self.driver.relax_capture_mode();
            if let Ok(_current) = self.driver.enter(self.context) {
                if self.buffer != 0 {
                    let _ = api.cuMemFree_v2(self.buffer);
                }
                if self.stream != 0 {
                    let _ = api.cuStreamDestroy_v2(self.stream);
                }
            }
            let _ = api.cuDevicePrimaryCtxRelease_v2(self.device);
        });
    }
}
