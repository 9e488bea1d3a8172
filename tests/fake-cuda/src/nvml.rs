//! A stand-in for `libnvidia-ml.so.1`, which is a link to this library.
//!
//! As on real machines, NVML's handles are not CUDA's ordinals. Every GPU is idle until a test says
//! otherwise.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::breach;
use crate::config::CONFIG;
use crate::control::text;
use crate::state::state;

const INVALID_ARGUMENT: u32 = 2;
const NOT_SUPPORTED: u32 = 3;
const NOT_FOUND: u32 = 6;
const FUNCTION_NOT_FOUND: u32 = 13;
const VERSION_MISMATCH: u32 = 25;

const HANDLE_OF_DEVICE_0: usize = 0x9000;
/// The clock and the reasons of an idle GPU. Some real ones name the power limit then too.
const IDLE: (u32, u64) = (210, 0x1 | 0x4);

static IS_INITIALIZED: AtomicBool = AtomicBool::new(false);
/// The multiprocessors' clock in MHz and the mask of reasons, by CUDA's ordinal.
static CLOCKS: Mutex<BTreeMap<u32, (u32, u64)>> = Mutex::new(BTreeMap::new());

/// Counts the call `name`, and returns CUDA's ordinal for `handle`.
fn device(name: &'static str, handle: usize) -> u32 {
    state().count(name);
    let ordinal = HANDLE_OF_DEVICE_0.wrapping_sub(handle);
    if ordinal >= CONFIG.devices as usize {
        breach("used an NVML handle that NVML didn't give");
    }
    ordinal as u32
}

fn clock(ordinal: u32) -> (u32, u64) {
    CLOCKS.lock().expect("a panic aborts").get(&ordinal).copied().unwrap_or(IDLE)
}

/// Whether the driver is from before CUDA 12.2, and lacks the newer ways to ask.
fn is_old() -> bool {
    CONFIG.version < 12020
}

#[unsafe(no_mangle)]
extern "C" fn fake_set_clock(ordinal: u32, megahertz: u32, reasons: u64) {
    CLOCKS.lock().expect("a panic aborts").insert(ordinal, (megahertz, reasons));
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid(uuid: &mut [u8; 16], device: u32) -> u32 {
    *uuid = (0x0123_4567_89ab_cdef_0a1b_2c3d_4e5f_6000 + u128::from(device)).to_be_bytes();
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> u32 {
    state().count("nvmlInit_v2");
    IS_INITIALIZED.store(CONFIG.nvml_error == 0, Relaxed);
    CONFIG.nvml_error
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, handle: &mut usize) -> u32 {
    if !IS_INITIALIZED.load(Relaxed) {
        breach("used NVML without initialising it");
    }
    let name = |ordinal| format!("GPU-01234567-89ab-cdef-0a1b-2c3d4e5f60{ordinal:02x}");
    let found = (0..CONFIG.devices).find(|&it| name(it).as_bytes() == text(uuid).to_bytes());
    let Some(ordinal) = found else { return NOT_FOUND };
    *handle = HANDLE_OF_DEVICE_0 - ordinal as usize;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetClockInfo(handle: usize, which: u32, megahertz: &mut u32) -> u32 {
    let ordinal = device("nvmlDeviceGetClockInfo", handle);
    *megahertz = match which {
        1 => clock(ordinal).0,
        2 => 1215,
        _ => return INVALID_ARGUMENT,
    };
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCurrentClocksEventReasons(handle: usize, reasons: &mut u64) -> u32 {
    if is_old() {
        return FUNCTION_NOT_FOUND;
    }
    nvmlDeviceGetCurrentClocksThrottleReasons(handle, reasons)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCurrentClocksThrottleReasons(handle: usize, reasons: &mut u64) -> u32 {
    *reasons = clock(device("clock reasons", handle)).1;
    0
}

/// A field is ten words: its ID is the first, and its type, status and value start at the seventh.
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetFieldValues(handle: usize, count: u32, field: &mut [u32; 10]) -> u32 {
    device("nvmlDeviceGetFieldValues", handle);
    let is_known = field[0] == 186 && !is_old();
    field[6..].copy_from_slice(&if is_known {
        [1, 0, 250_500, !0]
    } else {
        [1, NOT_SUPPORTED, !0, !0]
    });
    if count == 1 { 0 } else { INVALID_ARGUMENT }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPowerUsage(handle: usize, milliwatts: &mut u32) -> u32 {
    device("nvmlDeviceGetPowerUsage", handle);
    *milliwatts = 240_000;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo_v2(handle: usize, memory: &mut [u64; 5]) -> u32 {
    let used = u64::from(device("nvmlDeviceGetMemoryInfo_v2", handle) + 1) << 30;
    if memory[0] as u32 != 0x0200_0028 {
        return VERSION_MISMATCH;
    }
    memory[1..].copy_from_slice(&[16 << 30, 0, (16 << 30) - used, used]);
    0
}
