//! How fast a device could be, and how near some work came to that.
//!
//! In the roofline model, work needs at least its FLOPs over the peak FLOP/s, and at least its bytes
//! over the peak bandwidth. The longer of the two times bounds it.

mod driver;
mod rate;
mod table;

use kernscope_trace::{DataType, Device};

pub use self::rate::Rate;

/// Where a peak comes from. None of them is a measurement.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PeakSource {
    /// It was computed from the clocks, the bus width and the multiprocessors that the driver gave.
    Driver,
    /// It is the datasheet's figure for a device of that name.
    Table,
    /// The user gave it.
    Given,
}

impl PeakSource {
    /// The name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Driver => "driver",
            Self::Table => "table",
            Self::Given => "flag",
        }
    }
}

/// The most FLOPs or bytes that a device can do in a second.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Peak {
    /// The rate, which is finite and positive.
    pub per_second: f64,
    /// Where it comes from.
    pub source: PeakSource,
}

impl Peak {
    fn new(per_second: f64, source: PeakSource) -> Option<Self> {
        (per_second.is_finite() && per_second > 0.0).then_some(Self { per_second, source })
    }
}

/// What limits a piece of work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    /// Its FLOPs.
    Compute,
    /// Its bytes.
    Memory,
}

impl Bound {
    /// The name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Memory => "memory",
        }
    }
}

/// How near some work came to the device's limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Roofline {
    /// The least possible time over the measured one, so 1 is at the peak. Data in a cache, or a
    /// wrong amount or type, can take it above 1.
    pub share: f64,
    /// Which peak the share is of.
    pub bound: Bound,
    /// That peak.
    pub peak: Peak,
    /// The type that the FLOPs were taken to be of.
    pub data_type: DataType,
}

/// The peaks of one device. The default knows none.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Peaks {
    /// By the code of a [`DataType`].
    flops: [Option<Peak>; DataType::KNOWN.len() + 1],
    bandwidth: Option<Peak>,
}

impl Peaks {
    /// What the device's attributes and its name tell.
    ///
    /// The driver's attributes come first, since they describe this very device. The exception is the
    /// tensor cores, whose published peaks are at a lower clock than the driver's highest.
    pub fn of_device(device: &Device) -> Self {
        let (driver, table) = (driver::Attributes::of(device), table::find(device));
        let from_driver = |rate: Option<f64>| Peak::new(rate?, PeakSource::Driver);
        let from_table = |rate: Option<f64>| Peak::new(rate?, PeakSource::Table);
        let bandwidth =
            from_driver(driver.bandwidth()).or(from_table(table.map(|row| row.bandwidth())));
        let mut peaks = Self { bandwidth, ..Self::default() };
        for data_type in DataType::KNOWN {
            let computed = from_driver(driver.flops(data_type));
            let published = from_table(table.and_then(|row| row.flops(data_type)));
            peaks.flops[data_type as usize] = if data_type == DataType::F32 {
                computed.or(published)
            } else {
                published.or(computed)
            };
        }
        peaks
    }

    /// Sets the peak FLOP/s of one type, or with `None` of all types.
    #[must_use]
    pub fn with_flops(mut self, data_type: Option<DataType>, per_second: f64) -> Self {
        let peak = Peak::new(per_second, PeakSource::Given);
        match data_type {
            Some(data_type) => self.flops[known_or_f32(data_type) as usize] = peak,
            None => self.flops.fill(peak),
        }
        self
    }

    /// Sets the peak bytes a second.
    #[must_use]
    pub fn with_bandwidth(self, per_second: f64) -> Self {
        Self { bandwidth: Peak::new(per_second, PeakSource::Given), ..self }
    }

    /// These peaks, and those of `other` where these have none.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        let flops = std::array::from_fn(|at| self.flops[at].or(other.flops[at]));
        Self { flops, bandwidth: self.bandwidth.or(other.bandwidth) }
    }

    /// The peak for dense matrices of this type. An unknown type is taken as `F32`.
    pub fn flops(&self, data_type: DataType) -> Option<Peak> {
        self.flops[known_or_f32(data_type) as usize]
    }

    /// The peak of the device's memory.
    pub fn bandwidth(&self) -> Option<Peak> {
        self.bandwidth
    }

    /// Where work that took `seconds` lies under the roof.
    ///
    /// FLOPs without a peak give `None`, because a share of the bandwidth alone would make work that
    /// is bound by compute look slow. Bytes without a peak are left out only if there are FLOPs.
    pub fn roofline(
        &self,
        flops: Option<f64>,
        bytes: Option<f64>,
        data_type: DataType,
        seconds: f64,
    ) -> Option<Roofline> {
        let data_type = known_or_f32(data_type);
        let under = |amount: f64, bound, peak: Peak| Roofline {
            share: amount / peak.per_second / seconds,
            bound,
            peak,
            data_type,
        };
        let compute = match flops.filter(|&flops| flops > 0.0) {
            Some(flops) => Some(under(flops, Bound::Compute, self.flops(data_type)?)),
            None => None,
        };
        let memory = bytes.filter(|&bytes| bytes > 0.0).zip(self.bandwidth);
        let memory = memory.map(|(bytes, peak)| under(bytes, Bound::Memory, peak));
        let nearest = compute.into_iter().chain(memory).max_by(|a, b| a.share.total_cmp(&b.share));
        nearest.filter(|roofline| roofline.share.is_finite())
    }
}

fn known_or_f32(data_type: DataType) -> DataType {
    if data_type == DataType::Unknown { DataType::F32 } else { data_type }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device(name: &str, properties: &[(&str, &str)]) -> Device {
        let properties =
            properties.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Device { name: name.into(), properties, ..Device::default() }
    }

    /// In TFLOP/s or TB/s, to three decimals.
    fn rounded(peak: Option<Peak>) -> Option<(f64, PeakSource)> {
        peak.map(|peak| ((peak.per_second / 1e9).round() / 1e3, peak.source))
    }

    const H100: [(&str, &str); 5] = [
        ("compute_capability", "9.0"),
        ("multiprocessors", "132"),
        ("clock_khz", "1980000"),
        ("memory_clock_khz", "2619000"),
        ("memory_bus_bits", "5120"),
    ];

    #[test]
    fn the_driver_gives_the_bandwidth_and_the_table_gives_the_tensor_cores() {
        let peaks = Peaks::of_device(&device("NVIDIA H100 80GB HBM3", &H100));
        assert_eq!(rounded(peaks.bandwidth()), Some((3.352, PeakSource::Driver)));
        assert_eq!(rounded(peaks.flops(DataType::F32)), Some((66.908, PeakSource::Driver)));
        assert_eq!(rounded(peaks.flops(DataType::Bf16)), Some((989.0, PeakSource::Table)));
    }

    #[test]
    fn a_device_that_is_not_in_the_table_has_the_peaks_of_its_attributes() {
        let attributes =
            [("compute_capability", "8.6"), ("multiprocessors", "82"), ("clock_khz", "1695000")];
        let peaks = Peaks::of_device(&device("NVIDIA GeForce RTX 3090", &attributes));
        assert_eq!(rounded(peaks.flops(DataType::F32)), Some((35.581, PeakSource::Driver)));
        assert_eq!(rounded(peaks.flops(DataType::F16)), Some((71.163, PeakSource::Driver)));
        assert_eq!((peaks.flops(DataType::F8), peaks.bandwidth()), (None, None));
    }

    #[test]
    fn a_name_finds_its_own_row_and_not_that_of_a_similar_device() {
        let bandwidth =
            |name| Some(Peaks::of_device(&device(name, &[])).bandwidth()?.per_second / 1e9);
        for (name, expected) in [
            ("NVIDIA A100-SXM4-40GB", 1555.0),
            ("NVIDIA A100-SXM4-80GB", 2039.0),
            ("NVIDIA H100 PCIe", 2000.0),
            ("NVIDIA H200", 4800.0),
            ("Tesla V100-SXM2-32GB", 900.0),
            ("NVIDIA L4", 300.0),
            ("AMD Instinct MI300X", 5300.0),
        ] {
            assert_eq!(bandwidth(name), Some(expected), "{name}");
        }
        for name in [
            "",
            "NVIDIA L40S",
            "NVIDIA H100 NVL",
            "NVIDIA RTX A1000",
            "NVIDIA GeForce RTX 4090 Laptop GPU",
            "NVIDIA A100-SXM4-40GB MIG 1g.5gb",
        ] {
            assert_eq!(bandwidth(name), None, "{name}");
        }
    }

    #[test]
    fn the_longer_of_the_two_least_times_is_the_bound() {
        let peaks = Peaks::default().with_flops(None, 100.0).with_bandwidth(10.0);
        let at = |flops, bytes| {
            let roofline = peaks.roofline(flops, bytes, DataType::Unknown, 2.0)?;
            Some((roofline.share, roofline.bound))
        };
        assert_eq!(at(Some(100.0), Some(5.0)), Some((0.5, Bound::Compute)));
        assert_eq!(at(Some(100.0), Some(15.0)), Some((0.75, Bound::Memory)));
        assert_eq!(at(None, Some(5.0)), Some((0.25, Bound::Memory)));
        assert_eq!(at(None, None), None);
    }

    #[test]
    fn flops_without_a_peak_and_work_without_a_time_have_no_share() {
        let peaks = Peaks::default().with_bandwidth(10.0);
        assert_eq!(peaks.roofline(Some(1e9), Some(5.0), DataType::F16, 1.0), None);
        assert_eq!(peaks.roofline(None, Some(5.0), DataType::F16, 0.0), None);
    }
}
