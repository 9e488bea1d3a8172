//! Peaks from the attributes that the CUDA driver gives.

use kernscope_trace::{DataType, Device};

pub(super) struct Attributes<'a>(&'a Device);

impl<'a> Attributes<'a> {
    pub fn of(device: &'a Device) -> Self {
        Self(device)
    }

    fn text(&self, key: &str) -> Option<&'a str> {
        self.0.properties.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.text(key)?.parse::<u64>().ok().map(|number| number as f64)
    }

    /// Memory moves data on both edges of its clock.
    pub fn bandwidth(&self) -> Option<f64> {
        Some(2.0 * self.number("memory_clock_khz")? * 1e3 * self.number("memory_bus_bits")? / 8.0)
    }

    pub fn flops(&self, data_type: DataType) -> Option<f64> {
        let cycles = self.number("multiprocessors")? * self.number("clock_khz")? * 1e3;
        Some(cycles * f64::from(self.flops_per_cycle(data_type)?))
    }

    /// What one multiprocessor does in a cycle, on dense matrices with single-precision sums.
    fn flops_per_cycle(&self, data_type: DataType) -> Option<u32> {
        let (capability, name) = (self.text("compute_capability")?, self.0.name.as_str());
        // GeForce cards run single-precision sums at half the rate of others with the same chip.
        let small_tensor_cores = if name.contains("GeForce") { 512 } else { 1024 };
        let (single, half) = match capability {
            "6.0" => (128, None),
            "6.1" => (256, None),
            "7.0" => (128, Some(1024)),
            "7.5" => {
                (128, (name.contains("RTX") || name.ends_with(" T4")).then_some(small_tensor_cores))
            }
            "8.0" => (128, Some(2048)),
            "8.6" | "8.9" | "12.0" => (256, Some(small_tensor_cores)),
            // The H20 has Hopper's multiprocessors with slower tensor cores.
            "9.0" => (256, name.split(['-', ' ']).all(|word| word != "H20").then_some(4096)),
            "10.0" => (256, Some(8192)),
            _ => return None,
        };
        let since_ampere = !matches!(capability, "7.0" | "7.5");
        let since_ada = matches!(capability, "8.9" | "9.0" | "10.0" | "12.0");
        match data_type {
            DataType::F32 | DataType::Unknown => Some(single),
            DataType::F16 => half,
            DataType::Bf16 => half.filter(|_| since_ampere),
            DataType::Tf32 => half.filter(|_| since_ampere).map(|half| half / 2),
            DataType::F8 => half.filter(|_| since_ada).map(|half| half * 2),
            // These differ between products of one compute capability.
            DataType::F64 | DataType::Int8 => None,
        }
    }
}
