//! The flags that give a device's peaks.

use kernscope_model::peaks::Peaks;
use kernscope_trace::DataType;

/// The peaks to compare work with, in place of those that the trace implies.
#[derive(clap::Args, Debug, Default)]
#[command(next_help_heading = "Peaks")]
pub struct PeakArgs {
    /// The device's peak FLOP/s, such as 19.5T, or that of one type, such as bf16=312T
    #[arg(long, value_name = "[TYPE=]RATE", value_parser = flops, value_delimiter = ',')]
    peak_flops: Vec<(Option<DataType>, f64)>,
    /// The peak bytes a second of the device's memory, such as 1555G
    #[arg(long, value_name = "RATE", value_parser = rate)]
    peak_bandwidth: Option<f64>,
}

impl PeakArgs {
    pub fn are_given(&self) -> bool {
        !self.peak_flops.is_empty() || self.peak_bandwidth.is_some()
    }

    /// The peaks that were given. That of one type holds over that of all types, in any order.
    pub fn to_peaks(&self) -> Peaks {
        let mut flops = self.peak_flops.clone();
        flops.sort_by_key(|(data_type, _)| data_type.is_some());
        let with_flops = |peaks: Peaks, (data_type, rate)| peaks.with_flops(data_type, rate);
        let peaks = flops.into_iter().fold(Peaks::default(), with_flops);
        self.peak_bandwidth.map_or(peaks, |rate| peaks.with_bandwidth(rate))
    }
}

fn flops(text: &str) -> Result<(Option<DataType>, f64), String> {
    let Some((name, text)) = text.split_once('=') else { return Ok((None, rate(text)?)) };
    match DataType::named(&name.trim().to_ascii_lowercase()) {
        DataType::Unknown => {
            Err(format!("the types are {}", DataType::KNOWN.map(DataType::name).join(", ")))
        }
        known => Ok((Some(known), rate(text)?)),
    }
}

/// Parses `19.5T`, `1555 GB/s`, `312 TFLOP/s` or `2e12`.
fn rate(text: &str) -> Result<f64, String> {
    const PREFIXES: [(char, f64); 5] =
        [('K', 1e3), ('M', 1e6), ('G', 1e9), ('T', 1e12), ('P', 1e15)];
    let text = text.trim().to_ascii_uppercase();
    let units = ["FLOP/S", "FLOPS", "B/S"];
    let text = units.iter().find_map(|unit| text.strip_suffix(unit)).unwrap_or(&text);
    let prefixed =
        PREFIXES.iter().find_map(|&(prefix, scale)| Some((text.strip_suffix(prefix)?, scale)));
    let (number, scale) = prefixed.unwrap_or((text, 1.0));
    match number.trim().parse::<f64>().map(|number| number * scale) {
        // No device is this slow, so the number was meant in GB/s or TFLOP/s.
        Ok(rate) if rate > 0.0 && rate < 1e6 && prefixed.is_none() => {
            Err(format!("a rate needs its prefix, as in {number}G or {number}T"))
        }
        Ok(rate) if rate > 0.0 && rate.is_finite() => Ok(rate),
        _ => Err("expected a positive number and a prefix (K, M, G, T or P), such as 19.5T".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_may_be_written_as_a_datasheet_writes_it() {
        let rates = ["19.5T", "1555 GB/s", "312 TFLOP/s", "312tflops", "2e12"].map(rate);
        assert_eq!(rates, [19.5e12, 1555e9, 312e12, 312e12, 2e12].map(Ok));
        assert_eq!(flops("BF16=312T"), Ok((Some(DataType::Bf16), 312e12)));
    }

    #[test]
    fn a_rate_that_cannot_be_a_peak_is_refused() {
        for text in ["", "T", "0", "-3T", "inf", "nan", "312", "1GiB/s", "int4=1T", "f16="] {
            assert!(flops(text).is_err(), "{text}");
        }
    }
}
