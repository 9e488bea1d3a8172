//! The CUDA driver.

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kernscope_core::fork::Generation;
use once_cell::sync::OnceCell;

use super::Handle;
use super::constants::*;
use super::library::{self, functions, out};
use crate::Error;

functions! {
    /// The driver's functions.
    DriverFunctions, Driver, CUDA_ERROR_NOT_FOUND;
    cuInit(flags: u32);
    cuDriverGetVersion(version: *mut u32);
    cuDeviceGetCount(count: *mut u32);
    cuDeviceGet(device: *mut i32, ordinal: u32);
    cuDeviceGetName(name: *mut u8, capacity: u32, device: i32);
    cuDeviceGetUuid(uuid: *mut [u8; 16], device: i32);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: i32);
    cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32);
    cuDevicePrimaryCtxGetState(device: i32, flags: *mut u32, active: *mut i32);
    cuCtxGetCurrent(context: *mut Handle);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: *mut Handle);
    cuStreamGetCtx(stream: Handle, context: *mut Handle);
    cuStreamIsCapturing(stream: Handle, status: *mut u32);
    cuThreadExchangeStreamCaptureMode(mode: *mut u32);
    cuEventCreate(event: *mut Handle, flags: u32);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventQuery(event: Handle);
    cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);
    cuEventDestroy_v2(event: Handle);
    cuProfilerStart();
    cuProfilerStop();
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32);
    cuDevicePrimaryCtxRelease_v2(device: i32);
    cuStreamCreate(stream: *mut Handle, flags: u32);
    cuStreamDestroy_v2(stream: Handle);
    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemsetD8Async(address: u64, value: u8, bytes: usize, stream: Handle);
    // The rest serve the self-test alone.
    cuModuleLoadData(module: *mut Handle, image: *const c_char);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
        block_z: u32, shared_bytes: u32, stream: Handle, arguments: *mut *mut c_void,
        extra: *mut *mut c_void
    );
    cuStreamBeginCapture_v2(stream: Handle, mode: u32);
    cuStreamEndCapture(stream: Handle, graph: *mut Handle);
    cuGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64);
    cuGraphLaunch(executable: Handle, stream: Handle);
    cuGraphDestroy(graph: Handle);
}

/// The loaded driver.
#[derive(Debug)]
pub struct Driver {
    /// Its functions.
    pub api: DriverFunctions,
    initialized_by_us: AtomicBool,
}

/// What the driver says of a device. What it won't say is `None`.
#[derive(Debug, Default, Clone)]
#[allow(missing_docs, reason = "the names say it")]
pub struct DeviceInfo {
    pub name: String,
    pub memory_bytes: Option<u64>,
    pub compute_capability: Option<(i32, i32)>,
    pub multiprocessors: Option<i32>,
    pub clock_khz: Option<i32>,
    pub memory_clock_khz: Option<i32>,
    pub memory_bus_bits: Option<i32>,
    pub l2_bytes: Option<i32>,
}

static DRIVER: OnceCell<Result<Driver, Error>> = OnceCell::new();
/// The process that began to load the driver.
static LOADED_IN: OnceCell<Generation> = OnceCell::new();

impl Driver {
    /// The name under which every driver installs its library.
    pub const LIBRARY: &str = "libcuda.so.1";

    /// Loads the driver, without initialising it.
    pub fn load() -> Result<&'static Self, Error> {
        if Self::is_inherited() {
            return Err(Error::Forked);
        }
        LOADED_IN.get_or_init(Generation::current);
        let load = || match library::open(Path::new(Self::LIBRARY)) {
            Ok(library) => {
                Ok(Self { api: DriverFunctions::bind(library), initialized_by_us: false.into() })
            }
            Err(reason) => Err(Error::NoDriver { reason }),
        };
        DRIVER.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    /// Whether this process was forked after the driver was loaded. CUDA doesn't survive a fork, and
    /// this crate's locks may be held by threads that no longer exist, so the child touches neither.
    pub fn is_inherited() -> bool {
        let is_missing = || matches!(DRIVER.get(), Some(Err(_)));
        LOADED_IN.get().is_some_and(|process| process.is_inherited()) && !is_missing()
    }

    /// Initialises the driver, and returns the number of devices, which is not 0.
    pub fn initialize(&self) -> Result<u32, Error> {
        if self.device_count().is_err() {
            self.initialized_by_us.store(true, Ordering::Relaxed);
        }
        // SAFETY: any thread may initialise the driver, any number of times.
        match unsafe { self.api.cuInit(0) }.and_then(|()| self.device_count()) {
            Ok(0) | Err(Error::Driver { code: CUDA_ERROR_NO_DEVICE, .. }) => Err(Error::NoDevice),
            Err(Error::Driver { code: CUDA_ERROR_STUB_LIBRARY, .. }) => Err(Error::StubDriver),
            other => other,
        }
    }

    /// Fails until the driver is initialised.
    pub(crate) fn device_count(&self) -> Result<u32, Error> {
        // SAFETY: it only writes the count.
        unsafe { out(|count| self.api.cuDeviceGetCount(count)) }
    }

    /// The newest CUDA that the driver supports, as `1000 * major + 10 * minor`.
    pub fn version(&self) -> Option<u32> {
        // SAFETY: it only writes the version.
        unsafe { out(|version| self.api.cuDriverGetVersion(version)).ok() }
    }

    /// Describes the device `ordinal`.
    pub fn device(&self, ordinal: u32) -> DeviceInfo {
        let mut name = [0; 256];
        // SAFETY: each call only writes its answer, and `name` is as long as we say.
        unsafe {
            let Ok(device) = out(|device| self.api.cuDeviceGet(device, ordinal)) else {
                return DeviceInfo::default();
            };
            let _ = self.api.cuDeviceGetName(name.as_mut_ptr(), name.len() as u32, device);
            let get = |which| out(|value| self.api.cuDeviceGetAttribute(value, which, device)).ok();
            // The driver gives 0 for some attributes that it doesn't know.
            let positive = |which| get(which).filter(|&value: &i32| value > 0);
            let memory_bytes = out(|bytes| self.api.cuDeviceTotalMem_v2(bytes, device));
            DeviceInfo {
                name: CStr::from_bytes_until_nul(&name)
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
                memory_bytes: memory_bytes.ok().map(|bytes| bytes as u64),
                compute_capability: get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
                    .zip(get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)),
                multiprocessors: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                clock_khz: positive(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
                memory_clock_khz: positive(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
                memory_bus_bits: positive(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
                l2_bytes: positive(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
            }
        }
    }

    /// The UUID of the GPU that the device `ordinal` is, or is a MIG instance of.
    pub fn device_uuid(&self, ordinal: u32) -> Result<[u8; 16], Error> {
        // SAFETY: each call only writes its answer.
        unsafe {
            let device = out(|device| self.api.cuDeviceGet(device, ordinal))?;
            out(|uuid| self.api.cuDeviceGetUuid(uuid, device))
        }
    }

    /// Whether the primary context of the device `ordinal` exists.
    pub fn has_primary_context(&self, ordinal: u32) -> bool {
        // SAFETY: each call only writes its answers.
        let active = unsafe {
            out(|device| self.api.cuDeviceGet(device, ordinal)).and_then(|device| {
                out(|active| self.api.cuDevicePrimaryCtxGetState(device, &mut 0, active))
            })
        };
        active.is_ok_and(|active| active != 0)
    }

    /// Whether the program initialised the driver, or has a primary context or one on this thread.
    pub fn is_in_use(&self) -> bool {
        let Ok(devices @ 1..) = self.device_count() else { return false };
        if !self.initialized_by_us.load(Ordering::Relaxed) {
            return true;
        }
        // SAFETY: it only writes the context.
        let current = unsafe { out(|context| self.api.cuCtxGetCurrent(context)) };
        current.is_ok_and(|context| context != 0)
            || (0..devices).any(|ordinal| self.has_primary_context(ordinal))
    }

    /// Tells a profiler that was started with a capture range to begin or to end.
    pub fn set_capture_range(&self, open: bool) -> Result<(), Error> {
        // SAFETY: neither takes an argument, and both fail cleanly without a context.
        unsafe { if open { self.api.cuProfilerStart() } else { self.api.cuProfilerStop() } }
    }

    /// Makes `context` the thread's current one, until the guard drops.
    ///
    /// # Safety
    ///
    /// `context` outlives the guard.
    pub unsafe fn enter(&self, context: Handle) -> Result<ContextGuard<'_>, Error> {
        // SAFETY: the caller's promise.
        unsafe { self.api.cuCtxPushCurrent_v2(context) }.map(|()| ContextGuard(self))
    }

    /// Lets this thread query events without spoiling another thread's graph capture.
    pub fn relax_capture_mode(&self) -> Result<RelaxedCaptureMode<'_>, Error> {
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: it only swaps a setting of this thread.
        unsafe { self.api.cuThreadExchangeStreamCaptureMode(&mut mode) }?;
        Ok(RelaxedCaptureMode { driver: self, previous: mode })
    }

    /// Fails if work put on `stream` now would go into a graph, or spoil a capture.
    ///
    /// # Safety
    ///
    /// `stream` is alive.
    pub unsafe fn check_not_capturing(&self, stream: Handle) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        match unsafe { out(|status| self.api.cuStreamIsCapturing(stream, status)) }? {
            CU_STREAM_CAPTURE_STATUS_NONE => Ok(()),
            _ => Err(Error::Capturing),
        }
    }
}

/// Restores the thread's context when dropped.
#[derive(Debug)]
pub struct ContextGuard<'a>(&'a Driver);

impl Drop for ContextGuard<'_> {
    fn drop(&mut self) {
        // SAFETY: it pops what `Driver::enter` pushed.
        let _ = unsafe { self.0.api.cuCtxPopCurrent_v2(&mut 0) };
    }
}

/// Restores the thread's capture mode when dropped.
#[derive(Debug)]
pub struct RelaxedCaptureMode<'a> {
    driver: &'a Driver,
    previous: u32,
}

impl Drop for RelaxedCaptureMode<'_> {
    fn drop(&mut self) {
        // SAFETY: it only swaps a setting of this thread.
        let _ = unsafe { self.driver.api.cuThreadExchangeStreamCaptureMode(&mut self.previous) };
    }
}

/// A CUDA event, which is destroyed when dropped.
#[derive(Debug)]
pub struct Event {
    driver: &'static Driver,
    context: Handle,
    handle: Handle,
}

impl Event {
    /// Creates an event with `flags`.
    ///
    /// # Safety
    ///
    /// The event is neither used nor dropped once `context` has been destroyed.
    pub unsafe fn new(driver: &'static Driver, context: Handle, flags: u32) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        unsafe {
            let _current = driver.enter(context)?;
            let handle = out(|event| driver.api.cuEventCreate(event, flags))?;
            Ok(Self { driver, context, handle })
        }
    }

    fn enter(&self) -> Result<ContextGuard<'static>, Error> {
        // SAFETY: `new` was promised that the context is alive.
        unsafe { self.driver.enter(self.context) }
    }

    /// Puts the event at the end of `stream`, unless that is being captured.
    ///
    /// # Safety
    ///
    /// `stream` is alive, and belongs to the event's context.
    pub unsafe fn record(&self, stream: Handle) -> Result<(), Error> {
        let _current = self.enter()?;
        // SAFETY: the caller's promise.
        unsafe {
            self.driver.check_not_capturing(stream)?;
            self.driver.api.cuEventRecord(self.handle, stream)
        }
    }

    /// Whether the stream has got as far as the event. It doesn't wait.
    pub fn reached(&self) -> Result<bool, Error> {
        let (_current, _relaxed) = (self.enter()?, self.driver.relax_capture_mode()?);
        // SAFETY: the event is ours.
        match unsafe { self.driver.api.cuEventQuery(self.handle) } {
            Err(Error::Driver { code: CUDA_ERROR_NOT_READY, .. }) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// The time from `start` to this event, once both are reached.
    pub fn since(&self, start: &Self) -> Result<Duration, Error> {
        let (_current, _relaxed) = (self.enter()?, self.driver.relax_capture_mode()?);
        // SAFETY: both events are ours.
        let milliseconds =
            unsafe { out(|ms| self.driver.api.cuEventElapsedTime(ms, start.handle, self.handle)) }?;
        Ok(Duration::from_nanos((f64::from(milliseconds) * 1e6).round() as u64))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let (_current, _relaxed) = (self.enter(), self.driver.relax_capture_mode());
        // SAFETY: the event is ours. The driver frees one that is still queued once it is reached.
        let _ = unsafe { self.driver.api.cuEventDestroy_v2(self.handle) };
    }
}
