//! Reads what a replay needs from a Kineto trace. It shares no code with the importer.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use kernscope_cuda_support::Dictated;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow, rename = "traceEvents")]
    events: Vec<Event<'a>>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(default)]
    ph: String,
    #[serde(default)]
    cat: String,
    #[serde(default)]
    name: String,
    #[serde(borrow)]
    tid: Option<&'a RawValue>,
    ts: Option<&'a RawValue>,
    dur: Option<&'a RawValue>,
    #[serde(default)]
    args: Arguments,
}

#[derive(Deserialize, Default)]
struct Arguments {
    correlation: Option<u64>,
    device: Option<i64>,
    stream: Option<i64>,
}

pub struct Range {
    pub name: String,
    pub start_ns: u64,
    pub end_ns: u64,
}

pub struct Launch {
    pub api: String,
    pub start_ns: u64,
    pub records: Vec<Dictated>,
}

/// One host thread's ranges and launches, in the file's order.
#[derive(Default)]
pub struct Thread {
    pub ranges: Vec<Range>,
    pub launches: Vec<Launch>,
}

pub struct Recorded {
    pub threads: BTreeMap<String, Thread>,
    /// The records whose launches the trace doesn't have.
    pub orphans: Vec<Dictated>,
    pub first_op_ns: u64,
}

/// Decimal microseconds, without the rounding of a float.
fn nanoseconds(number: Option<&RawValue>) -> u64 {
    let text = number.expect("a time").get();
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    assert!(fraction.len() <= 3, "{text} is finer than a nanosecond");
    format!("{whole}{fraction:0<3}").parse().expect("a decimal")
}

pub fn read(path: &Path) -> Recorded {
    let mut text = String::new();
    GzDecoder::new(File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    let mut events = serde_json::from_str::<Document<'_>>(&text).unwrap().events;
    events.retain(|event| event.ph == "X");

    let mut records: BTreeMap<Option<u64>, Vec<Dictated>> = BTreeMap::new();
    for event in &events {
        let kind = match event.cat.as_str() {
            "kernel" | "Kernel" => 10,
            "gpu_memcpy" | "Memcpy" => 1,
            "gpu_memset" | "Memset" => 2,
            _ => continue,
        };
        records.entry(event.args.correlation).or_default().push(Dictated {
            kind,
            device: event.args.device.unwrap() as u32,
            stream: event.args.stream.unwrap() as u32,
            start_ns: nanoseconds(event.ts),
            end_ns: nanoseconds(event.ts) + nanoseconds(event.dur),
            name: CString::new(event.name.as_str()).unwrap().into_raw(),
        });
    }
    let first_op_ns = records.values().flatten().map(|record| record.start_ns).min().unwrap_or(0);

    let mut threads: BTreeMap<String, Thread> = BTreeMap::new();
    for event in events {
        let tid = || event.tid.unwrap().get().to_owned();
        if event.cat == "user_annotation" {
            let start_ns = nanoseconds(event.ts);
            let end_ns = start_ns + nanoseconds(event.dur);
            threads.entry(tid()).or_default().ranges.push(Range {
                name: event.name,
                start_ns,
                end_ns,
            });
        } else if matches!(event.cat.as_str(), "cuda_runtime" | "cuda_driver" | "Runtime")
            && let Some(records) = records.remove(&event.args.correlation)
        {
            let start_ns = nanoseconds(event.ts);
            threads.entry(tid()).or_default().launches.push(Launch {
                api: event.name,
                start_ns,
                records,
            });
        }
    }
    Recorded { threads, orphans: records.into_values().flatten().collect(), first_op_ns }
}
