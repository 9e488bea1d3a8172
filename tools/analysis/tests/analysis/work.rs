//! Declared work: its rates, its roof, the finding and the diff.

use kernscope_analysis::{CsvTable, Report, Rule};
use kernscope_model::join::{Filter, Job, Options};
use kernscope_model::peaks::Peaks;
use kernscope_trace::{
    CallKind, DataType, Declaration, Device, Entry, HostEvent, MemoryAction, Record, Work,
};

use crate::trace::*;

const GIGA: u64 = 1_000_000_000;

/// A trace whose GPU has this name.
pub fn on(name: &str) -> Trace {
    let mut trace = Trace::new();
    trace
        .records
        .push(Record::Device(GPU, Device { name: name.into(), ..Device::default() }.into()));
    trace
}

/// 312 TFLOP/s in 16 bits, 19.5 in 32, and 1,555 GB/s.
pub fn a100() -> Trace {
    on("NVIDIA A100-SXM4-40GB")
}

fn work(flops: u64, bytes: u64, data_type: DataType) -> Work {
    Work::new([flops, bytes, 0].map(|amount| (amount > 0).then_some(amount)), data_type)
}

fn begin(trace: &mut Trace, path: &str, at: i64, work: Work) {
    trace.enter(path, at, Entry::Call);
    let scope = trace.scope(path);
    trace.event(at, HostEvent::Work(Declaration { work, scope, withdrawn: false }));
}

/// A call that declares `work`, and launches one kernel.
fn call(trace: &mut Trace, path: &str, kernel: &str, at: i64, duration: i64, work: Work) {
    begin(trace, path, at, work);
    trace.prompt(path, kernel, at, duration);
    trace.event(at + LAUNCH, HostEvent::End);
}

fn roof(report: &Report, path: &str) -> Option<(f64, &'static str, &'static str)> {
    let roof = row(&report.scopes, path).rates?.roof?;
    Some(((roof.share * 1e3).round() / 1e3, roof.bound, roof.peak_source))
}

/// `gemm` at half of the compute peak for 10 ms, and `norm` at a tenth of the bandwidth for 4 ms.
fn model(mut trace: Trace) -> Trace {
    call(&mut trace, "model/gemm", "k", 0, 10 * MS, work(1560 * GIGA, GIGA, DataType::Bf16));
    trace.prompt("model/other", "k", 10 * MS, 6 * MS);
    call(&mut trace, "model/norm", "k", 16 * MS, 4 * MS, work(0, 622_000_000, DataType::Unknown));
    trace
}

#[test]
fn each_scope_has_its_share_of_the_peak_that_bounds_it() {
    let report = model(a100()).report();
    assert_eq!(row(&report.scopes, "model/gemm").rates.unwrap().flops_per_s, Some(156e12));
    assert_eq!(roof(&report, "model/gemm"), Some((0.5, "compute", "table")));
    assert_eq!(roof(&report, "model/norm"), Some((0.1, "memory", "table")));
    assert_eq!(roof(&report, "model"), Some((0.25, "compute", "table")));
    assert_eq!(report.modelled_device_ns, 14 * MS as u64);
    assert!(
        report
            .to_csv(CsvTable::Scopes)
            .contains(",device,156000000000000,100000000000,,0.5,compute,table")
    );
    insta::assert_snapshot!(report);
}

#[test]
fn an_unknown_device_has_rates_and_no_share_until_its_peaks_are_given() {
    let trace = model(on("Prototype"));
    let report = trace.report();
    assert_eq!(row(&report.scopes, "model/gemm").rates.unwrap().flops_per_s, Some(156e12));
    assert_eq!(roof(&report, "model/gemm"), None);
    assert!(report.to_string().contains("The peaks of Prototype are unknown"), "{report}");
    is_silent(&report, Rule::BelowRoof);

    let mut job = Job::read(&[&trace], &Options::default()).unwrap();
    job.given_peaks = Peaks::default().with_flops(None, 200e12);
    assert_eq!(
        roof(&Report::new(&job, &[&trace]).unwrap(), "model/gemm"),
        Some((0.78, "compute", "flag"))
    );
}

#[test]
fn a_type_that_is_not_declared_comes_from_the_kernels_name_or_is_assumed_where_that_can_be_true() {
    let share = |kernel, flops| {
        let mut trace = a100();
        call(&mut trace, "gemm", kernel, 0, MS, work(flops, 0, DataType::Unknown));
        let roof = trace.report().scopes[0].rates.unwrap().roof?;
        Some((roof.data_type?, roof.data_type_assumed, (roof.share * 100.0).round()))
    };
    assert_eq!(share("ampere_bf16_s16816gemm", 156 * GIGA), Some(("bf16", false, 50.0)));
    assert_eq!(share("mine", 39 * GIGA / 10), Some(("f32", true, 20.0)));
    assert_eq!(share("mine", 156 * GIGA), None);
}

#[test]
fn a_rate_is_over_host_time_only_where_nothing_was_launched() {
    let mut trace = a100();
    begin(&mut trace, "load", 0, work(0, 5_000_000, DataType::Unknown));
    trace.event(5 * MS, HostEvent::End);
    begin(&mut trace, "lost", 5 * MS, work(GIGA, 0, DataType::F32));
    trace.call("lost", CallKind::Kernel, 5 * MS, 5 * MS + LAUNCH);
    trace.event(5 * MS + LAUNCH, HostEvent::End);
    let report = trace.report();
    let load = row(&report.scopes, "load").rates.unwrap();
    assert_eq!((load.time, load.bytes_per_s, load.roof), ("host", Some(1e9), None));
    let lost = row(&report.scopes, "lost");
    assert_eq!((lost.flops, lost.rates), (Some(GIGA.into()), None));
}

#[test]
fn the_finding_names_the_most_time_to_gain_and_not_the_lowest_share() {
    fires(&model(a100()).report(), Rule::BelowRoof, "model/norm", 3600 * US);

    let mut trace = a100();
    call(&mut trace, "tiny share", "k", 0, 5 * MS, work(1000, 0, DataType::F16));
    // The host runs ahead, so that only the kernels decide when the run ends.
    for layer in 0..4 {
        let (path, at) = (format!("layer[{layer}]/mlp"), (layer + 1) * LAUNCH);
        begin(&mut trace, &path, at, work(312 * GIGA, 0, DataType::F16));
        trace.kernel(&path, "k", at, LAUNCH + (5 + 4 * layer) * MS, 4 * MS);
        trace.event(at + LAUNCH, HostEvent::End);
    }
    let report = trace.report();
    let finding = fires(&report, Rule::BelowRoof, "layer[0]/mlp", 12 * MS);
    assert!(finding.message.contains("3 scopes like it") && finding.message.contains("estimated"));
    assert!(report.to_string().contains("layer[*]/mlp      4  16.0 ms  78.0 TFLOP/s"), "{report}");

    let mut tuned = a100();
    call(&mut tuned, "gemm", "k", 0, 10 * MS, work(1560 * GIGA, 0, DataType::F16));
    is_silent(&tuned.report(), Rule::BelowRoof);
}

#[test]
fn filters_keep_work_with_its_time() {
    let trace = model(a100());
    let flops = |filter| {
        trace.filtered(filter).scopes.iter().map(|row| (row.flops, row.bytes)).next().unwrap()
    };
    assert_eq!(
        flops(Filter { scope: Some("norm".into()), ..Filter::default() }),
        (None, Some(622_000_000))
    );
    let from = Some(std::time::Duration::from_millis(10));
    assert_eq!(flops(Filter { from, ..Filter::default() }), (None, Some(622_000_000)));
    let folded = trace.filtered(Filter { depth: Some(1), ..Filter::default() });
    assert_eq!(
        (paths(&folded.scopes), folded.scopes[0].flops),
        (vec!["model".into()], Some(1560 * u128::from(GIGA)))
    );
}

#[test]
fn ranks_add_their_work_beyond_64_bits_and_the_rate_is_that_of_one_device() {
    let ranks = [0, 1, 2].map(|rank| {
        let mut trace = Trace::rank(rank);
        call(&mut trace, "train", "k", 0, 1000 * MS, work(1 << 63, 0, DataType::Bf16));
        trace
    });
    let report = report_of(&ranks, &Options::default());
    assert_eq!(report.scopes[0].flops, Some(3 << 63));
    assert_eq!(report.scopes[0].rates.unwrap().flops_per_s, Some(2_f64.powi(63)));
    assert_eq!(serde_json::to_value(&report).unwrap()["scopes"][0]["flops"], 3.0 * 2_f64.powi(63));
}

#[test]
fn a_diff_has_the_rates_of_both_sides() {
    let [base, new] = [10 * MS, 8 * MS].map(|duration| {
        let mut trace = a100();
        call(&mut trace, "gemm", "k", 0, duration, work(1000 * GIGA, 0, DataType::F16));
        trace
    });
    let diff = diff(&base, &new);
    let rates: Vec<_> =
        diff.rates.iter().map(|rate| (rate.unit, rate.base_per_s, rate.new_per_s)).collect();
    assert_eq!(rates, [("flops", Some(100e12), Some(125e12))]);
    for text in [diff.to_text(&Default::default()), diff.to_markdown(None)] {
        assert!(text.contains("125 TFLOP/s") && text.contains("+25.0%"), "{text}");
    }
}

#[test]
fn device_memory_is_a_counter_too() {
    let mut trace = Trace::new();
    trace.memory("", MemoryAction::Allocate, 0, 1, 700);
    trace.memory("", MemoryAction::Allocate, 1, 2, 300);
    trace.memory("", MemoryAction::Free, 2, 1, 0);
    let counter = &trace.report().counters[0];
    assert_eq!(
        (&*counter.name, &*counter.unit, counter.device),
        ("memory in use", "bytes", Some(0))
    );
    assert_eq!((counter.count, counter.max, counter.last), (3, 1000.0, 300.0));
}
