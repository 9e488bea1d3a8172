//! The published peaks of well-known devices.

use kernscope_trace::{DataType, Device};

#[derive(Clone, Copy)]
pub(super) struct Row {
    /// The words that the device's name must have.
    words: &'static [&'static str],
    /// Dense TFLOP/s in FP32, TF32, 16 bits and FP8, or 0 for a type that it lacks. Datasheets often
    /// lead with the sparse rates, which are double.
    teraflops: [f64; 4],
    gigabytes_per_second: f64,
}

const fn row(
    words: &'static [&'static str],
    teraflops: [f64; 4],
    gigabytes_per_second: f64,
) -> Row {
    Row { words, teraflops, gigabytes_per_second }
}

const A100: [f64; 4] = [19.5, 156.0, 312.0, 0.0];
const H100: [f64; 4] = [67.0, 494.5, 989.0, 1979.0];

/// The first row that matches is taken.
const ROWS: [Row; 11] = [
    row(&["V100", "SXM2"], [15.7, 0.0, 125.0, 0.0], 900.0),
    row(&["A100", "80GB", "PCIe"], A100, 1935.0),
    row(&["A100", "80GB"], A100, 2039.0),
    row(&["A100", "40GB"], A100, 1555.0),
    row(&["H100", "PCIe"], [51.0, 378.0, 756.0, 1513.0], 2000.0),
    row(&["H100"], H100, 3350.0),
    row(&["H200"], H100, 4800.0),
    row(&["B200"], [80.0, 1125.0, 2250.0, 4500.0], 8000.0),
    row(&["L4"], [30.3, 60.0, 121.0, 242.0], 300.0),
    row(&["RTX", "4090"], [82.6, 82.6, 165.2, 330.3], 1008.0),
    row(&["MI300X"], [163.4, 653.7, 1307.0, 2610.0], 5300.0),
];

/// Words that mark a slice of a device, or another product with nearly the same name.
const OTHER_PRODUCTS: [&str; 6] = ["MIG", "GRID", "NVL", "Laptop", "D", "LS"];

pub(super) fn find(device: &Device) -> Option<Row> {
    // Some A100s don't have their memory in their names.
    let memory = device.memory_bytes.map(|bytes| if bytes > 60 << 30 { "80GB" } else { "40GB" });
    let memory = memory.filter(|_| !device.name.contains("GB"));
    let words = || device.name.split(['-', ' ']).chain(memory);
    let has = |wanted: &&str| words().any(|word| word.eq_ignore_ascii_case(wanted));
    if OTHER_PRODUCTS.iter().any(has) {
        return None;
    }
    ROWS.into_iter().find(|row| row.words.iter().all(has))
}

impl Row {
    pub fn flops(self, data_type: DataType) -> Option<f64> {
        let [single, tf32, half, eight_bits] = self.teraflops;
        let teraflops = match data_type {
            DataType::F32 | DataType::Unknown => single,
            DataType::Tf32 => tf32,
            DataType::F16 => half,
            // The two came together, with Ampere.
            DataType::Bf16 if tf32 > 0.0 => half,
            DataType::F8 => eight_bits,
            DataType::Bf16 | DataType::F64 | DataType::Int8 => return None,
        };
        Some(teraflops * 1e12)
    }

    pub fn bandwidth(self) -> f64 {
        self.gigabytes_per_second * 1e9
    }
}
