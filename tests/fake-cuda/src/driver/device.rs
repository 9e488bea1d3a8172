//! Devices and contexts.

use std::ffi::c_char;

use super::{CONTEXTS, INVALID_CONTEXT, NO_DEVICE, api, current_context, query};
use crate::config::CONFIG;
use crate::cupti::callback::{Resource, resource};
use crate::injection;
use crate::state::{Context, Handle, state};

pub const MEMORY_BYTES: usize = 16 << 30;

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: u32) -> u32 {
    injection::run_once();
    let mut state = state();
    state.count("cuInit");
    if CONFIG.devices == 0 {
        return NO_DEVICE;
    }
    let owner = *state.initialized_by.get_or_insert(std::process::id());
    if owner == std::process::id() { 0 } else { super::NOT_INITIALIZED }
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: &mut u32) -> u32 {
    *version = CONFIG.version;
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: u32, name: &mut *const c_char) -> u32 {
    *name = match code {
        NO_DEVICE => c"CUDA_ERROR_NO_DEVICE".as_ptr(),
        INVALID_CONTEXT => c"CUDA_ERROR_INVALID_CONTEXT".as_ptr(),
        _ => c"CUDA_ERROR_UNKNOWN".as_ptr(),
    };
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: u32, text: &mut *const c_char) -> u32 {
    cuGetErrorName(code, text)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: &mut u32) -> u32 {
    query(c"cuDeviceGetCount", count, || CONFIG.devices)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: &mut u32, ordinal: u32) -> u32 {
    query(c"cuDeviceGet", device, || ordinal)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetName(name: *mut u8, capacity: u32, device: u32) -> u32 {
    let text = format!("Fake GPU {device}\0");
    // SAFETY: the caller has room for `capacity` bytes.
    unsafe { name.copy_from(text.as_ptr(), text.len().min(capacity as usize)) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: &mut usize, _device: u32) -> u32 {
    query(c"cuDeviceTotalMem_v2", bytes, || MEMORY_BYTES)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: &mut u32, attribute: u32, device: u32) -> u32 {
    let (major, minor) = if device < CONFIG.old_devices { (7, 0) } else { (8, 6) };
    query(c"cuDeviceGetAttribute", value, || match attribute {
        13 => 1_410_000, // the multiprocessors' clock, in kHz
        16 => 108,       // multiprocessors
        36 => 1_215_000, // the memory's clock, in kHz
        37 => 5120,      // the memory's bus, in bits
        38 => 1 << 20,   // the L2 cache, in bytes
        75 => major,     // compute capability
        76 => minor,
        115 => 1, // memory pools
        _ => 0,
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(out: &mut Handle, device: u32) -> u32 {
    query(c"cuDevicePrimaryCtxRetain", out, || {
        let mut state = state();
        if let Some((context, retained)) = state.primary.get_mut(&device) {
            *retained += 1;
            return *context;
        }
        let context = state.handle();
        let default_stream = state.new_stream(context, false);
        let id = state.streams.len() as u32;
        state.contexts.insert(context, Context { id, device, default_stream });
        state.primary.insert(device, (context, 1));
        drop(state);
        resource(Resource::ContextCreated, context, 0, std::ptr::null());
        context
    })
}

/// The last release destroys the context and its streams, with no callback for the streams.
#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: u32) -> u32 {
    api(c"cuDevicePrimaryCtxRelease_v2", &[], || {
        let context = match state().primary.get_mut(&device) {
            None => return INVALID_CONTEXT,
            Some((context, 1)) => *context,
            Some((_, retained)) => {
                *retained -= 1;
                return 0;
            }
        };
        resource(Resource::ContextDestroyStarting, context, 0, std::ptr::null());
        let mut state = state();
        state.primary.remove(&device);
        let id = state.contexts.remove(&context).map_or(0, |context| context.id);
        if CONFIG.context_loses_records {
            state.discard_lazy_records(context);
            state.activity.discard_unflushed(id);
        }
        let streams = state.streams.values_mut().filter(|stream| stream.context == context);
        streams.for_each(|stream| stream.destroyed = true);
        0
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(device: u32, flags: &mut u32, active: &mut u32) -> u32 {
    *flags = 0;
    query(c"cuDevicePrimaryCtxGetState", active, || state().primary.contains_key(&device).into())
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: &mut Handle) -> u32 {
    query(c"cuCtxGetCurrent", context, current_context)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle) -> u32 {
    CONTEXTS.with_borrow_mut(Vec::pop);
    if context == 0 { 0 } else { cuCtxPushCurrent_v2(context) }
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> u32 {
    api(c"cuCtxPushCurrent_v2", &[], || {
        state().context(context);
        CONTEXTS.with_borrow_mut(|stack| stack.push(context));
        0
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: &mut Handle) -> u32 {
    query(c"cuCtxPopCurrent_v2", context, || CONTEXTS.with_borrow_mut(Vec::pop).unwrap_or(0))
}

fn needs_context() -> u32 {
    if current_context() == 0 { INVALID_CONTEXT } else { 0 }
}

#[unsafe(no_mangle)]
extern "C" fn cuProfilerStart() -> u32 {
    api(c"cuProfilerStart", &[], needs_context)
}

#[unsafe(no_mangle)]
extern "C" fn cuProfilerStop() -> u32 {
    api(c"cuProfilerStop", &[], needs_context)
}
