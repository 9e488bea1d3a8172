//! Trace files, through the readers, the join, and the report or the exporters.

use kernscope_import_tests::samples::{self, framed, gzip, kineto, nsight, xspace};
pub use kernscope_import_tests::survive as report;
use kernscope_import_tests::survive_export;

use crate::Seeds;

const EVERY_RECORD: &[u8] =
    include_bytes!("../../profiler-trace/tests/fixtures/v1-every-record.kscope");
const TRANSFORMER: &[u8] = include_bytes!("../../tests/sdk/fixtures/v1-transformer.kscope");

/// Checksums would stop nearly every change to a `.kscope` file, so these are its bare records.
pub fn record_seeds() -> Seeds {
    let imports = samples::all().map(|sample| samples::as_kscope(&sample));
    let files = imports.iter().map(Vec::as_slice).chain([EVERY_RECORD, TRANSFORMER]);
    files.map(samples::records).collect()
}

pub fn report_records(records: &[u8]) {
    report(&framed(records));
}

pub fn export_records(records: &[u8]) {
    survive_export(&framed(records));
}

/// What is around the records: chunk frames, gzip and UTF-16.
pub fn container_seeds() -> Seeds {
    let json = kineto::sample();
    let wide = format!("\u{feff}{json}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let members = [gzip(&json[..100]), gzip(&json[100..])].concat();
    let twice = gzip(gzip(xspace::gpu_sample()));
    vec![EVERY_RECORD.into(), gzip(EVERY_RECORD), gzip(nsight::sample()), members, twice, wide]
}

pub fn kineto_seeds() -> Seeds {
    let others = r#"{"baseTimeNanoseconds":1700000000000000000,"distributedInfo":{"rank":1,"world_size":2},
        "deviceProperties":[{"id":0,"name":"GPU","totalGlobalMem":1024,"numSms":8}],"traceEvents":[
        {"ph":"M","name":"thread_name","pid":1,"tid":"a","args":{"name":"main"}},
        {"ph":"B","cat":"user_annotation","name":"\u00e9\ud83e\udd80","pid":1,"tid":"a","ts":1e0},
        {"ph":"X","cat":"Runtime","name":"hipLaunchKernel","pid":1,"tid":"a","ts":"2.5","dur":1,"args":{"correlation":4,"External id":3}},
        {"ph":"E","pid":1,"tid":"a","ts":9.001},
        {"ph":"X","cat":"Kernel","name":"_Z1kPf","pid":0,"tid":"stream 7","ts":20,"dur":1,"args":{"correlation":4,"External id":3}}]}"#;
    vec![kineto::sample().into(), others.into()]
}

pub fn xspace_seeds() -> Seeds {
    vec![xspace::gpu_sample(), xspace::cpu_sample()]
}

pub fn nsight_seeds() -> Seeds {
    vec![nsight::sample()]
}
