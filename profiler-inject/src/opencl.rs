//! The functions that an OpenCL loader calls, through `OPENCL_LAYERS`.

#![allow(unsafe_code, reason = "it exports symbols")]

use kernscope_opencl::layer;

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(
    name: u32,
    capacity: usize,
    value: *mut u8,
    size: *mut usize,
) -> i32 {
    // SAFETY: the loader's contract.
    unsafe { layer::info(name, capacity, value, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    entries: u32,
    target: *const usize,
    layer_entries: &mut u32,
    table: &mut *const usize,
) -> i32 {
    // SAFETY: the loader's contract.
    unsafe { layer::initialize(entries, target, layer_entries, table) }
}

/// Newer loaders call this in place of `clInitLayer`. No property concerns us.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    entries: u32,
    target: *const usize,
    layer_entries: &mut u32,
    table: &mut *const usize,
    _properties: *const u64,
) -> i32 {
    // SAFETY: the loader's contract.
    unsafe { layer::initialize(entries, target, layer_entries, table) }
}

/// The loader is shutting down, so the commands' events are about to become unreadable.
#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> i32 {
    crate::entry::guarded(kernscope_core::finish_now);
    0
}
