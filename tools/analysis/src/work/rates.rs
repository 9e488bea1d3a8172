//! Rates, and their share of a device's peak.

use kernscope_model::join::{Joined, RateTime};
use kernscope_model::peaks::{Bound, Peak, Peaks, Roofline};
use kernscope_trace::{DataType, DeviceId, DeviceKind};
use serde::{Serialize, Serializer};

use crate::job_summary::JobSummary;

/// Work over a measured time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Rates {
    /// Which time: `device`, `host` or `alive`.
    pub time: &'static str,
    /// That time, added over devices and processes. So the rates are those of one device.
    pub time_ns: u64,
    /// FLOPs a second.
    pub flops_per_s: Option<f64>,
    /// Bytes a second.
    pub bytes_per_s: Option<f64>,
    /// Items a second.
    pub items_per_s: Option<f64>,
    /// How near the rates are to the device's peaks, if those are known.
    pub roof: Option<Roof>,
}

impl Rates {
    /// The rates of FLOPs, bytes and items. `None` if there is no time.
    pub(super) fn new(amounts: [Option<u128>; 3], time: RateTime, time_ns: u64) -> Option<Self> {
        let [flops_per_s, bytes_per_s, items_per_s] =
            amounts.map(|amount| Some(amount? as f64 * 1e9 / time_ns as f64));
        let time = time.name();
        (time_ns > 0).then_some(Self {
            time,
            time_ns,
            flops_per_s,
            bytes_per_s,
            items_per_s,
            roof: None,
        })
    }

    /// Where these rates lie under `peaks`.
    pub(super) fn roof_under(&self, peaks: &Peaks, data_type: DataType) -> Option<Roof> {
        let at = |data_type| peaks.roofline(self.flops_per_s, self.bytes_per_s, data_type, 1.0);
        let exceeds_peak = |at: &Roofline| at.bound == Bound::Compute && at.share > 1.0;
        let roofline = match (data_type, at(data_type)?) {
            // The assumption of single precision is evidently wrong, unless all types have one peak.
            (DataType::Unknown, at)
                if exceeds_peak(&at) && peaks.flops(DataType::F16) != Some(at.peak) =>
            {
                return None;
            }
            // Libraries run single precision as TF32 when they may, whatever the kernel's name says.
            (DataType::F32, single) if exceeds_peak(&single) => {
                at(DataType::Tf32).unwrap_or(single)
            }
            (_, roofline) => roofline,
        };
        let has_flops = self.flops_per_s.is_some_and(|rate| rate > 0.0);
        Some(Roof {
            share: roofline.share,
            bound: roofline.bound.name(),
            data_type: has_flops.then(|| roofline.data_type.name()),
            data_type_assumed: has_flops && data_type == DataType::Unknown,
            peak_per_s: roofline.peak.per_second,
            peak_source: roofline.peak.source.name(),
        })
    }
}

/// How near some work is to the most that its device can do. The peak is never a measurement.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Roof {
    /// The least possible time over the measured one, so 1 is at the peak.
    pub share: f64,
    /// Which peak that is: `compute` or `memory`.
    pub bound: &'static str,
    /// The type whose peak the FLOPs were compared with. `None` if there are no FLOPs.
    pub data_type: Option<&'static str>,
    /// Whether nothing told the type, so that it was taken to be `f32`.
    pub data_type_assumed: bool,
    /// The peak, in FLOPs or bytes a second.
    pub peak_per_s: f64,
    /// Where it comes from: `driver`, `table` or `flag`.
    pub peak_source: &'static str,
}

impl Roof {
    /// Whether the peak is a bandwidth.
    pub(crate) fn is_of_memory(&self) -> bool {
        self.bound == Bound::Memory.name()
    }

    /// The roof of several pieces of work, each with its time. The share is the mean by time. The
    /// rest is that of the longest piece among those with the bound that has more time.
    pub(super) fn of_all(pieces: impl Iterator<Item = (Option<Self>, u64)>) -> Option<Self> {
        let pieces: Vec<_> =
            pieces.map(|(roof, time_ns)| Some((roof?, time_ns as f64))).collect::<Option<_>>()?;
        let sum = |part: &dyn Fn(&Self) -> f64| {
            pieces.iter().map(|(roof, ns)| part(roof) * ns).sum::<f64>()
        };
        let total_ns = sum(&|_| 1.0);
        let by_memory = sum(&|roof| f64::from(roof.is_of_memory())) * 2.0 > total_ns;
        let alike = pieces.iter().filter(|(roof, _)| roof.is_of_memory() == by_memory);
        let (longest, _) = alike.max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Self { share: sum(&|roof| roof.share) / total_ns, ..*longest })
    }
}

/// The peaks of the job's devices that have one name.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PeakRow {
    /// Their name, or the source of their times if they have none.
    pub device: String,
    /// Dense FLOP/s for each type that has a known peak, and bytes a second for `memory`.
    pub peaks: Vec<PeakRate>,
}

/// One peak of a device.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct PeakRate {
    /// The name of a data type, or `memory`.
    pub of: &'static str,
    /// The rate.
    pub per_s: f64,
    /// Where it comes from: `driver`, `table` or `flag`.
    pub source: &'static str,
}

/// The peaks for work on `device`, or with `None` on the host. Those that the user gave are for the
/// accelerators if the job used any, and otherwise for the CPU.
pub(super) fn peaks_of(
    summary: &JobSummary<'_>,
    joined: &Joined,
    device: Option<DeviceId>,
) -> Peaks {
    let given = summary.job.given_peaks;
    match device.filter(|&device| joined.device_kind(device) == DeviceKind::Accelerator) {
        Some(device) => given.or(Peaks::of_device(&joined.devices[device.index()])),
        None if given == Peaks::default() || uses_accelerator(summary) => Peaks::default(),
        None => given,
    }
}

fn uses_accelerator(summary: &JobSummary<'_>) -> bool {
    summary.processes.iter().flat_map(|process| process.groups()).any(|group| !group.on_cpu)
}

/// A row for each distinct accelerator that ran anything.
pub(super) fn peak_rows(summary: &JobSummary<'_>) -> Vec<PeakRow> {
    let mut rows = Vec::new();
    for joined in &summary.job.processes {
        let is_used = |&id: &DeviceId| {
            joined.device_kind(id) == DeviceKind::Accelerator && joined.device_ops(id).len() > 0
        };
        for id in joined.device_ids().filter(is_used) {
            let peaks = peaks_of(summary, joined, Some(id));
            let flops = DataType::KNOWN.map(|known| (known.name(), peaks.flops(known)));
            let rate = |(of, peak): (_, Option<Peak>)| {
                Some(PeakRate { of, per_s: peak?.per_second, source: peak?.source.name() })
            };
            let peaks = flops.into_iter().chain([("memory", peaks.bandwidth())]).filter_map(rate);
            let name = joined.devices[id.index()].name.as_str();
            let device = if name.is_empty() { joined.source_of(id) } else { name };
            let row = PeakRow { device: device.into(), peaks: peaks.collect() };
            if !rows.contains(&row) {
                rows.push(row);
            }
        }
    }
    rows
}

/// The type that a library's kernel multiplies, if its name says.
pub(super) fn data_type_in_name(kernel: &str) -> DataType {
    // The narrower types come first, because a name may also have the type of the sums.
    const WORDS: [(DataType, &[&str]); 6] = [
        (DataType::F8, &["e4m3", "e5m2", "fp8"]),
        (DataType::Bf16, &["bf16", "bfloat16", "_bbs_"]),
        (DataType::F16, &["f16", "fp16", "hgemm", "h884", "h1688", "h16816", "_hhs_"]),
        (DataType::Tf32, &["tf32", "tfloat32", "tensorop_s1688"]),
        (DataType::F64, &["dgemm", "f64"]),
        (DataType::F32, &["sgemm", "f32f32"]),
    ];
    let kernel = kernel.to_ascii_lowercase();
    let found = WORDS.iter().find(|(_, words)| words.iter().any(|word| kernel.contains(word)));
    found.map_or(DataType::Unknown, |&(data_type, _)| data_type)
}

/// Writes an amount as an integer, or as a float if it is too large for the 64 bits that JSON's
/// readers take.
pub(crate) fn serialize_amount<S: Serializer>(
    amount: &(impl Into<Option<u128>> + Copy),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match (*amount).into() {
        None => serializer.serialize_none(),
        Some(amount) => match u64::try_from(amount) {
            Ok(amount) => serializer.serialize_u64(amount),
            Err(_) => serializer.serialize_f64(amount as f64),
        },
    }
}
