//! A tiny CUDA program, for `kernscope doctor --self-test`.

#![allow(unsafe_code, reason = "it drives the driver through the C interface")]

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::time::Duration;

use crate::sys::constants::{CU_STREAM_CAPTURE_MODE_RELAXED, CU_STREAM_NON_BLOCKING};
use crate::sys::{ContextGuard, Driver, Handle, open, out};
use crate::{Error, Events, Libraries, correlation};

const PTX: &str = concat!(include_str!("probe.ptx"), "\0");
/// The name of the probe's one kernel.
pub const KERNEL: &CStr = c"kernscope_spin";

/// A context, a stream and a kernel on one device. They last as long as the process, and the
/// context is the thread's current one for as long as this lives.
#[derive(Debug)]
pub struct Probe {
    /// The device.
    pub ordinal: u32,
    driver: &'static Driver,
    stream: Handle,
    kernel: Handle,
    _current: ContextGuard<'static>,
    thread_bound: PhantomData<*const ()>,
}

/// An executable graph.
#[derive(Debug, Clone, Copy)]
pub struct Graph(Handle);

impl Probe {
    /// Compiles the kernel for the device `ordinal`.
    pub fn open(ordinal: u32) -> Result<Self, Error> {
        let driver = Driver::load()?;
        driver.initialize()?;
        let api = &driver.api;
        // SAFETY: each call gets handles that the ones before it made, and that we never release.
        unsafe {
            let device = out(|device| api.cuDeviceGet(device, ordinal))?;
            let _current =
                driver.enter(out(|context| api.cuDevicePrimaryCtxRetain(context, device))?)?;
            let stream = out(|stream| api.cuStreamCreate(stream, CU_STREAM_NON_BLOCKING))?;
            let module = out(|module| api.cuModuleLoadData(module, PTX.as_ptr().cast()))?;
            let kernel = out(|kernel| api.cuModuleGetFunction(kernel, module, KERNEL.as_ptr()))?;
            Ok(Self { ordinal, driver, stream, kernel, _current, thread_bound: PhantomData })
        }
    }

    /// Launches a kernel that runs for `duration`.
    pub fn spin(&self, duration: Duration) -> Result<(), Error> {
        let mut duration_ns = duration.as_nanos() as u64;
        let mut arguments = [(&raw mut duration_ns).cast::<c_void>()];
        let (kernel, stream, arguments) = (self.kernel, self.stream, arguments.as_mut_ptr());
        // SAFETY: the kernel takes one `u64`, and touches no memory.
        unsafe {
            self.driver.api.cuLaunchKernel(
                kernel,
                1,
                1,
                1,
                1,
                1,
                1,
                0,
                stream,
                arguments,
                null_mut(),
            )
        }
    }

    /// Captures what `build` launches.
    pub fn capture<E: From<Error>>(
        &self,
        build: impl FnOnce() -> Result<(), E>,
    ) -> Result<Graph, E> {
        let api = &self.driver.api;
        // SAFETY: the stream is ours, and so is the graph until we destroy it.
        unsafe {
            api.cuStreamBeginCapture_v2(self.stream, CU_STREAM_CAPTURE_MODE_RELAXED)?;
            let built = build();
            let graph = out(|graph| api.cuStreamEndCapture(self.stream, graph))?;
            let executable =
                out(|executable| api.cuGraphInstantiateWithFlags(executable, graph, 0));
            api.cuGraphDestroy(graph)?;
            built.and(Ok(Graph(executable?)))
        }
    }

    /// Launches `graph`.
    pub fn replay(&self, graph: Graph) -> Result<(), Error> {
        // SAFETY: an executable is never destroyed.
        unsafe { self.driver.api.cuGraphLaunch(graph.0, self.stream) }
    }

    /// Events mode on the probe's stream.
    pub fn events(&self) -> Events<'_> {
        // SAFETY: the stream is never destroyed.
        unsafe { Events::on_raw(self.stream as *mut c_void) }
    }

    /// Makes `count` calls that do nothing but use up correlation IDs.
    pub fn use_up_ids(&self, count: u32) {
        for _ in 0..count {
            // SAFETY: it only writes the context.
            let _ = unsafe { self.driver.api.cuCtxGetCurrent(&mut 0) };
        }
    }

    /// The widened correlation ID of the last call that the back end saw.
    pub fn last_id(&self) -> u64 {
        correlation::latest()
    }

    /// Sets some memory through the runtime API. `None` if there is no libcudart for this driver,
    /// beside CUPTI or where the loader looks.
    pub fn runtime_memset(&self) -> Option<Result<(), Error>> {
        type Malloc = unsafe extern "C" fn(*mut Handle, usize) -> u32;
        type Memset = unsafe extern "C" fn(Handle, i32, usize, Handle) -> u32;
        const BYTES: usize = 1 << 20;

        let major = self.driver.version()? / 1000;
        let name = |major| format!("libcudart.so.{major}{}", if major == 11 { ".0" } else { "" });
        let beside = Libraries::get()?.cupti.path.parent()?;
        let folders =
            ["", "../../cuda_runtime/lib", "../../../lib64"].map(|path| beside.join(path));
        let folders = || folders.iter().cloned().chain([PathBuf::new()]);
        let mut paths =
            (11..=major).rev().flat_map(|major| folders().map(move |at| at.join(name(major))));
        let runtime = paths.find_map(|path| open(&path).ok())?;

        let check = |call, code| if code == 0 { Ok(()) } else { Err(Error::Driver { call, code }) };
        // SAFETY: the signatures are those of the headers, and the memset stays in its allocation.
        unsafe {
            let malloc = runtime.get::<Malloc>("cudaMalloc").ok()?;
            let memset = runtime.get::<Memset>("cudaMemsetAsync").ok()?;
            let address = out(|address| check("cudaMalloc", malloc(address, BYTES)));
            Some(address.and_then(|at| check("cudaMemsetAsync", memset(at, 0, BYTES, self.stream))))
        }
    }
}
