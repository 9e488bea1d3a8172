//! The device counters that hold NVML's readings, and when a GPU counts as throttled.

use crate::Device;

/// The multiprocessors' clock, in MHz.
pub const SM_CLOCK: &str = "sm_clock";
/// The memory's clock, in MHz.
pub const MEMORY_CLOCK: &str = "memory_clock";
/// The board's power, in watts.
pub const POWER: &str = "power";
/// The memory that all processes have allocated, in bytes.
pub const MEMORY_USED: &str = "memory_used";
/// The bits of a [`Throttling`].
pub const THROTTLING: &str = "throttle_reasons";

/// The device property that holds the multiprocessors' rated clock, in kHz.
pub const RATED_CLOCK: &str = "clock_khz";
/// A GPU that is being slowed counts as throttled below this share of its rated clock. A healthy GPU
/// under full load rests against its power limit, a little below that clock.
pub const THROTTLED_BELOW: f64 = 0.9;

/// A device's [`RATED_CLOCK`], in MHz.
pub fn rated_mhz(device: &Device) -> Option<f64> {
    let (_, kilohertz) = device.properties.iter().find(|(key, _)| key == RATED_CLOCK)?;
    kilohertz.parse().ok().filter(|&khz| khz > 0).map(|khz: u32| f64::from(khz) / 1e3)
}

/// What is slowing a GPU's clock, as a mask of NVML's bits. Idling and clocks that the user has set
/// are not among them.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Throttling(u64);

impl Throttling {
    /// `nvmlClocksThrottleReasonGpuIdle`.
    pub const IDLE: u64 = 0x1;
    /// Each reason's bit, the end of its name in `nvml.h`, and its description.
    pub const REASONS: [(u64, &str, &str); 6] = [
        (0x4, "SwPowerCap", "the power limit"),
        (0x8, "HwSlowdown", "a hardware slowdown"),
        (0x10, "SyncBoost", "a slower GPU in its sync boost group"),
        (0x20, "SwThermalSlowdown", "the temperature limit"),
        (0x40, "HwThermalSlowdown", "overheating"),
        (0x80, "HwPowerBrakeSlowdown", "the power supply's brake"),
    ];

    /// Reads NVML's mask. An idle GPU is not throttled, whichever other bits it has.
    pub fn from_bits(bits: u64) -> Self {
        let known: u64 = Self::REASONS.iter().map(|reason| reason.0).sum();
        Self(if bits & Self::IDLE == 0 { bits & known } else { 0 })
    }

    /// The mask.
    pub fn bits(self) -> u64 {
        self.0
    }

    /// The reasons of both.
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether there is a reason, and the clock is below `share` of the rated one. If that is unknown,
    /// any reason counts.
    pub fn holds_clock_below(self, clock_mhz: f64, rated_mhz: Option<f64>, share: f64) -> bool {
        self.0 != 0 && rated_mhz.map_or(0.0, |rated_mhz| clock_mhz / rated_mhz) < share
    }

    /// The reasons in words, such as `the power limit and overheating`.
    pub fn describe(self) -> String {
        let reasons = Self::REASONS.iter().filter(|reason| self.0 & reason.0 != 0);
        reasons.map(|reason| reason.2).collect::<Vec<_>>().join(" and ")
    }
}
