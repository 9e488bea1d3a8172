//! Declared work and counters in the exports.

use kernscope_export_tests::script::{EPOCH_NS, Script};
use kernscope_export_tests::{Scratch, read};
use kernscope_trace::{CounterSample, DataType, Declaration, HostEvent, Record, ScopeId, Work};
use serde_json::{Value, json};

use crate::{all, load};

/// Two calls of `gemm`, of 100 and 300 FLOPs, whose kernels take 200 ns in all.
fn script() -> Script {
    let mut script = Script::new(None);
    let scope = script.scope(ScopeId::ROOT, "gemm");
    let (name, unit) = (script.string("free"), script.string("bytes"));
    for (call, flops) in [(1, 100), (2, 300)] {
        let (at, work) = (1000 * call, Work::new([Some(flops), None, None], DataType::F32));
        script.begin(at, scope);
        script.host(at, HostEvent::Work(Declaration { work, scope, withdrawn: false }));
        script.launch(at + 10, 0, call as u64, scope);
        script.end(at + 20);
        script.run("kernel", call as u64, at + 30, 100);
        let (time_ns, value) = (EPOCH_NS + at, flops as f64);
        script.record(Record::Counter(CounterSample { time_ns, name, unit, device: None, value }));
    }
    script.finish(3000)
}

/// The reader of Perfetto's format gives a float as text.
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| value.as_str().unwrap().parse().unwrap())
}

#[test]
fn slices_have_their_own_work_and_their_scopes_rate_and_counters_have_tracks() {
    for (slices, counters) in load(&[script()], all()).timelines() {
        let of = |category: &'static str, key: &'static str| {
            let slices = slices.iter().filter(|slice| slice.category == category);
            slices.map(|slice| number(&slice.args[key])).collect::<Vec<_>>()
        };
        assert_eq!(of("user_annotation", "flops"), [100.0, 300.0]);
        assert_eq!(of("user_annotation", "scope_flops_per_s"), [2e9; 2]);
        assert_eq!(of("gpu_user_annotation", "scope_flops_per_s"), [2e9; 2]);
        assert_eq!(counters, [100, 300]);
    }
}

#[test]
fn the_tables_have_the_work_the_rates_and_the_counters() {
    let (scratch, scripts) = (Scratch::new(), [script()]);
    let folder = load(&scripts, all()).tables(&scratch);
    let column = |table, name: &str| {
        json!(read::table(&folder, table).iter().map(|row| row[name].clone()).collect::<Vec<_>>())
    };
    assert_eq!(
        [column("scopes", "flops"), column("scopes", "flops_per_s")],
        [json!([400]), json!([2e9])]
    );
    assert_eq!(column("ranges", "flops"), json!([100, 300]));
    assert_eq!(
        [column("counters", "name"), column("counters", "value")],
        [json!(["free", "free"]), json!([100.0, 300.0])]
    );
}
