//! NVML, the driver's library for monitoring. We only read from it, and never change a setting.

use std::ffi::{CString, c_char};
use std::path::Path;

use once_cell::sync::OnceCell;

use self::constants::*;
use super::Handle;
use super::library::{self, functions, out};
use crate::Error;

/// The values that we use, under NVIDIA's names.
pub mod constants {
    #![allow(missing_docs, reason = "NVIDIA documents them")]

    crate::sys::constants::constants! {
        NVML_CLOCK_SM = 1,
        NVML_CLOCK_MEM = 2,
        NVML_ERROR_DRIVER_NOT_LOADED = 9,
        NVML_ERROR_FUNCTION_NOT_FOUND = 13,
        NVML_ERROR_LIB_RM_VERSION_MISMATCH = 18,
        NVML_FI_DEV_POWER_INSTANT = 186,
        NVML_VALUE_TYPE_UNSIGNED_INT = 1,
    }
}

/// `nvmlMemory_v2_t`.
#[derive(Debug, Default)]
#[repr(C)]
#[allow(missing_docs, reason = "NVIDIA documents them")]
pub struct Memory {
    pub version: u32,
    pub total: u64,
    pub reserved: u64,
    pub free: u64,
    pub used: u64,
}

impl Memory {
    /// `nvmlMemory_v2`.
    pub const VERSION: u32 = size_of::<Self>() as u32 | 2 << 24;
}

/// `nvmlFieldValue_t`.
#[derive(Debug, Default)]
#[repr(C)]
#[allow(missing_docs, reason = "NVIDIA documents them")]
pub struct FieldValue {
    pub field_id: u32,
    pub scope_id: u32,
    pub timestamp: i64,
    pub latency_us: i64,
    pub value_type: u32,
    pub status: u32,
    /// A union of 8 bytes. An `unsigned int` is in the first element.
    pub value: [u32; 2],
}

functions! {
    /// NVML's functions.
    NvmlFunctions, Nvml, NVML_ERROR_FUNCTION_NOT_FOUND;
    nvmlInit_v2();
    nvmlDeviceGetHandleByUUID(uuid: *const c_char, device: *mut Handle);
    nvmlDeviceGetClockInfo(device: Handle, clock: u32, megahertz: *mut u32);
    nvmlDeviceGetCurrentClocksEventReasons(device: Handle, reasons: *mut u64);
    nvmlDeviceGetCurrentClocksThrottleReasons(device: Handle, reasons: *mut u64);
    nvmlDeviceGetFieldValues(device: Handle, count: u32, values: *mut FieldValue);
    nvmlDeviceGetPowerUsage(device: Handle, milliwatts: *mut u32);
    nvmlDeviceGetMemoryInfo_v2(device: Handle, memory: *mut Memory);
}

/// One GPU, as NVML knows it.
#[derive(Debug, Clone, Copy)]
pub struct NvmlDevice {
    api: &'static NvmlFunctions,
    handle: Handle,
}

/// Loads and initialises NVML, once. It is never shut down, since the program may be using it too.
fn load() -> Result<&'static NvmlFunctions, Error> {
    static NVML: OnceCell<Result<NvmlFunctions, Error>> = OnceCell::new();
    let load = || {
        let library = library::open(Path::new("libnvidia-ml.so.1"));
        let api = NvmlFunctions::bind(library.map_err(|reason| Error::NoNvml { reason })?);
        // SAFETY: NVML counts its initialisations, and any thread may make one.
        kernscope_core::with_signals_blocked(|| unsafe { api.nvmlInit_v2() }).map(|()| api)
    };
    NVML.get_or_init(load).as_ref().map_err(Clone::clone)
}

impl NvmlDevice {
    /// Finds a GPU by its UUID, because NVML's ordinals are not CUDA's.
    pub fn find(uuid: [u8; 16]) -> Result<Self, Error> {
        let api = load()?;
        let mut name = String::from("GPU");
        for (at, byte) in uuid.into_iter().enumerate() {
            let separator = if matches!(at, 0 | 4 | 6 | 8 | 10) { "-" } else { "" };
            name += &format!("{separator}{byte:02x}");
        }
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the name is null-terminated, and the call only writes the handle.
        let handle = unsafe { out(|handle| api.nvmlDeviceGetHandleByUUID(name.as_ptr(), handle)) }?;
        Ok(Self { api, handle })
    }

    fn clock_mhz(self, clock: u32) -> Result<u32, Error> {
        // SAFETY: the handle is NVML's, and the call only writes its answer.
        unsafe { out(|megahertz| self.api.nvmlDeviceGetClockInfo(self.handle, clock, megahertz)) }
    }

    /// The multiprocessors' clock.
    pub fn sm_clock_mhz(self) -> Result<u32, Error> {
        self.clock_mhz(NVML_CLOCK_SM)
    }

    /// The memory's clock.
    pub fn memory_clock_mhz(self) -> Result<u32, Error> {
        self.clock_mhz(NVML_CLOCK_MEM)
    }

    /// The mask of reasons why the clock is not at its highest. Newer drivers have renamed the function.
    pub fn clock_reasons(self) -> Result<u64, Error> {
        let Self { api, handle } = self;
        // SAFETY: the handle is NVML's, and each call only writes its answer.
        unsafe {
            out(|mask| api.nvmlDeviceGetCurrentClocksEventReasons(handle, mask)).or_else(|_| {
                out(|mask| api.nvmlDeviceGetCurrentClocksThrottleReasons(handle, mask))
            })
        }
    }

    /// The board's power now. An older driver gives only a mean, which may be over a whole second.
    pub fn power_milliwatts(self) -> Result<u32, Error> {
        let mut field = FieldValue { field_id: NVML_FI_DEV_POWER_INSTANT, ..FieldValue::default() };
        // SAFETY: the handle is NVML's, and we pass one field, as we say.
        let asked = unsafe { self.api.nvmlDeviceGetFieldValues(self.handle, 1, &mut field) };
        if asked.is_ok() && field.status == 0 && field.value_type == NVML_VALUE_TYPE_UNSIGNED_INT {
            return Ok(field.value[0]);
        }
        // SAFETY: the call only writes its answer.
        unsafe { out(|milliwatts| self.api.nvmlDeviceGetPowerUsage(self.handle, milliwatts)) }
    }

    /// The memory that all processes have allocated.
    pub fn memory_used_bytes(self) -> Result<u64, Error> {
        let mut memory = Memory { version: Memory::VERSION, ..Memory::default() };
        // SAFETY: the handle is NVML's, and the struct is of the version that it states.
        unsafe { self.api.nvmlDeviceGetMemoryInfo_v2(self.handle, &mut memory) }?;
        Ok(memory.used)
    }
}
