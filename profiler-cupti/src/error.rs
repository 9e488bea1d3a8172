//! Why CUDA work can't be timed, and what to do about it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::sys::constants::*;
use crate::sys::nvml::constants::*;

/// Why CUDA work can't be timed. The message names the remedy.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The program or `KERNSCOPE_CUDA` turned the back end off.
    Disabled,
    /// The driver's library did not load.
    #[non_exhaustive]
    NoDriver {
        /// What the loader said.
        reason: String,
    },
    /// The library that loaded is the toolkit's link-time stub.
    StubDriver,
    /// The driver sees no GPU.
    NoDevice,
    /// No CUPTI library was found.
    #[non_exhaustive]
    CuptiNotFound {
        /// The newest CUDA that the driver supports, as `1000 * major + 10 * minor`.
        driver_version: Option<u32>,
        /// The major version of CUDA whose CUPTI suits the driver and the devices.
        cuda_major: u32,
    },
    /// The CUPTI that was named or already loaded needs a newer GPU than any in this machine.
    #[non_exhaustive]
    DeviceTooOld {
        /// The library.
        path: PathBuf,
    },
    /// A CUPTI library was found or named, and did not load.
    #[non_exhaustive]
    CuptiUnusable {
        /// The library.
        path: PathBuf,
        /// What was wrong.
        reason: String,
    },
    /// Another profiler holds CUPTI, which takes one subscriber. Events mode still works.
    #[non_exhaustive]
    Busy {
        /// The profiler's name, if the environment gives it away.
        tool: Option<String>,
    },
    /// A call to the driver failed.
    #[non_exhaustive]
    Driver {
        /// The function.
        call: &'static str,
        /// Its `CUresult`.
        code: u32,
    },
    /// A call to CUPTI failed.
    #[non_exhaustive]
    Cupti {
        /// The function.
        call: &'static str,
        /// Its `CUptiResult`.
        code: u32,
    },
    /// CUPTI reported an error of its own while it was tracing.
    #[non_exhaustive]
    CuptiFailed {
        /// Its `CUptiResult`.
        code: u32,
        /// Its description of the error.
        message: String,
    },
    /// Kernels finished, and CUPTI gave us no records for them.
    #[non_exhaustive]
    RecordsMissing {
        /// At least this many.
        kernels: u64,
    },
    /// The times in CUPTI's records are on a clock that we can't read.
    UnknownClock,
    /// This process is a forked child, where CUDA doesn't work.
    Forked,
    /// In events mode: the stream is being captured into a graph, so nothing runs on it.
    Capturing,
    /// In events mode: the stream had not finished at the deadline.
    #[non_exhaustive]
    TimedOut {
        /// How long it was waited for.
        waited: Duration,
    },
    /// NVML's library did not load.
    #[non_exhaustive]
    NoNvml {
        /// What the loader said.
        reason: String,
    },
    /// A call to NVML failed.
    #[non_exhaustive]
    Nvml {
        /// The function.
        call: &'static str,
        /// Its `nvmlReturn_t`.
        code: u32,
    },
    /// The driver doesn't give the size of the GPU's cache, so a benchmark can't empty it.
    UnknownCacheSize,
}

fn driver_remedy(code: u32) -> &'static str {
    match code {
        CUDA_ERROR_OUT_OF_MEMORY => "The GPU has too little free memory.",
        CUDA_ERROR_INVALID_CONTEXT => "The thread has no CUDA context. Create or bind one first.",
        CUDA_ERROR_NOT_FOUND => "The driver lacks this function. Update it to CUDA 11.8 or later.",
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH | CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            "libcuda and the kernel module don't match. Reboot after a driver update, or take the \
             compatibility package off LD_LIBRARY_PATH."
        }
        _ => "Check that nvidia-smi works, and run `kernscope doctor`.",
    }
}

fn nvml_remedy(code: u32) -> &'static str {
    match code {
        NVML_ERROR_DRIVER_NOT_LOADED => "NVIDIA's kernel module is not loaded.",
        NVML_ERROR_FUNCTION_NOT_FOUND => "The driver lacks this function. Update it.",
        NVML_ERROR_LIB_RM_VERSION_MISMATCH => {
            "NVML and the kernel module don't match. Reboot after a driver update."
        }
        _ => "Check that `nvidia-smi -q` shows this GPU's clocks.",
    }
}

/// We keep our own texts, because some versions of `cuptiGetResultString` fail when CUPTI does.
fn cupti_remedy(code: u32) -> &'static str {
    match code {
        CUPTI_ERROR_NOT_INITIALIZED => {
            "The driver is probably too old for this CUPTI. Update the driver, or set \
             KERNSCOPE_CUPTI_PATH to an older CUPTI."
        }
        CUPTI_ERROR_INSUFFICIENT_PRIVILEGES => {
            "The driver restricts profiling to administrators. Load its module with \
             NVreg_RestrictProfilingToAdminUsers=0, or run with CAP_SYS_ADMIN."
        }
        CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED
        | CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => {
            "The GPU is virtualised. Enable profiling for it in the hypervisor, or use measure_events."
        }
        CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED => {
            "Confidential computing forbids tracing. Switch the GPU to its devtools mode."
        }
        CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED => {
            "CUPTI doesn't trace mining GPUs. Use measure_events."
        }
        CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED => {
            "This CUPTI doesn't trace MIG instances. Use a whole GPU, or measure_events."
        }
        CUPTI_ERROR_SLI_DEVICE_NOT_SUPPORTED => "CUPTI doesn't trace GPUs in SLI. Turn SLI off.",
        CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED => {
            "This CUPTI doesn't trace under WSL. Update it and the Windows driver, or use measure_events."
        }
        _ => "Run `kernscope doctor`, or use measure_events, which needs no CUPTI.",
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disabled => f.write_str(
                "The CUDA back end is turned off, by KERNSCOPE_CUDA or by cuda::Options::enabled.",
            ),
            Self::NoDriver { reason } => write!(
                f,
                "There is no CUDA driver ({reason}). To time a GPU, install NVIDIA's driver, or \
                 start the container with access to it."
            ),
            Self::StubDriver => f.write_str(
                "libcuda is the toolkit's stub, not a driver. Take its stubs folder off LD_LIBRARY_PATH.",
            ),
            Self::NoDevice => f.write_str(
                "The CUDA driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.",
            ),
            Self::CuptiNotFound { cuda_major, .. } => {
                let package = match cuda_major {
                    ..=11 => "nvidia-cuda-cupti-cu11",
                    12 => "nvidia-cuda-cupti-cu12",
                    _ => "nvidia-cuda-cupti",
                };
                write!(
                    f,
                    "No CUPTI library for this driver and GPU was found. Install one (pip install \
                     {package}), or set KERNSCOPE_CUPTI_PATH. `kernscope doctor` lists the places searched."
                )
            }
            Self::DeviceTooOld { path } => write!(
                f,
                "{} is CUPTI 13, which needs a GPU of compute capability 7.5 or later. Install \
                 CUPTI 12 (pip install nvidia-cuda-cupti-cu12), and set KERNSCOPE_CUPTI_PATH to it.",
                path.display()
            ),
            Self::CuptiUnusable { path, reason } => write!(
                f,
                "CUPTI did not load from {} ({reason}). Set KERNSCOPE_CUPTI_PATH to a libcupti of \
                 CUDA 11.8 or later.",
                path.display()
            ),
            Self::Busy { tool: Some(tool) } => write!(
                f,
                "CUPTI is held by another tool ({tool} is attached). Use measure_events, or run \
                 without that tool."
            ),
            Self::Busy { tool: None } => f.write_str(
                "CUPTI is held by another tool, such as Nsight or a framework's profiler. Use \
                 measure_events, or stop that tool.",
            ),
            Self::Driver { call, code } => {
                write!(f, "{call} failed with CUDA error {code}. {}", driver_remedy(*code))
            }
            Self::Cupti { call, code } => {
                write!(f, "{call} failed with CUPTI error {code}. {}", cupti_remedy(*code))
            }
            Self::CuptiFailed { code, message } => write!(
                f,
                "CUPTI failed with error {code} while it was tracing: \"{message}\". {}",
                cupti_remedy(*code)
            ),
            Self::RecordsMissing { kernels } => write!(
                f,
                "CUPTI delivered no records for {kernels} of the kernels that finished. Another \
                 profiler in this process, such as torch.profiler, has probably taken them. Run one \
                 profiler at a time."
            ),
            Self::UnknownClock => f.write_str(
                "The times in CUPTI's records are not on CUPTI's clock. Another profiler in this \
                 process, such as torch.profiler, has probably replaced it. Run kernscope in a \
                 process in which that profiler has not run, or use measure_events.",
            ),
            Self::Forked => f.write_str(
                "CUDA can't be timed in a child that was forked after the driver was loaded. Fork \
                 earlier, or start the process with exec.",
            ),
            Self::Capturing => f.write_str(
                "The stream is being captured into a graph, so nothing runs on it. Measure the \
                 graph's launch instead.",
            ),
            Self::TimedOut { waited } => write!(
                f,
                "The stream had not finished after {waited:?}. Look for a kernel that hangs, or \
                 raise Events::timeout."
            ),
            Self::NoNvml { reason } => write!(
                f,
                "NVML did not load ({reason}). It comes with NVIDIA's driver, and a container \
                 needs `utility` in NVIDIA_DRIVER_CAPABILITIES."
            ),
            Self::Nvml { call, code } => {
                write!(f, "{call} failed with NVML error {code}. {}", nvml_remedy(*code))
            }
            Self::UnknownCacheSize => f.write_str(
                "The driver doesn't give the size of this GPU's L2 cache. Benchmark with a warm cache.",
            ),
        }
    }
}

impl std::error::Error for Error {}
