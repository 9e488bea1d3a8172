//! Programs that the real JAX and PyTorch record, and what the default report says of them.

use std::path::{Path, PathBuf};
use std::process::Command;

use kernscope_test_support::{Value, cli, report, root, run, tool};

fn program(name: &str) -> PathBuf {
    root().join("tests/report/programs").join(name)
}

/// Runs a program that traces itself into `trace`, and returns what it prints.
fn record(name: &str, trace: &Path) -> String {
    let mut python = Command::new(tool("KERNSCOPE_TEST_FRAMEWORKS_PYTHON"));
    run(python.arg(program(name)).arg(trace).env("JAX_PLATFORMS", "cpu"))
}

fn text(trace: &Path, flags: &[&str]) -> String {
    run(cli().arg("report").arg(trace).args(flags).env_remove("COLUMNS"))
}

/// The words of the first row that has this name.
#[track_caller]
fn row<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    let mut rows = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.find(|words| words.first() == Some(&name)).unwrap_or_else(|| panic!("no {name}:\n{text}"))
}

#[track_caller]
fn share(text: &str, name: &str) -> f64 {
    row(text, name).iter().find_map(|word| word.strip_suffix('%')?.parse().ok()).unwrap()
}

/// The most points by which a share in the text differs from the program's own figure.
fn largest_error(text: &str, timers: &str) -> f64 {
    println!("{text}\nThe program's own shares: {timers}");
    let timers: Value = serde_json::from_str(timers).unwrap();
    let error =
        |(name, own): (&String, &Value)| (share(text, name) - 100.0 * own.as_f64().unwrap()).abs();
    timers.as_object().unwrap().iter().map(error).reduce(f64::max).unwrap()
}

/// Checks that the row of a function at the top level of `file` has a line of that function.
#[track_caller]
fn assert_has_its_line(text: &str, file: &str, function: &str) {
    let place = *row(text, function).last().unwrap();
    let line: usize = place.strip_prefix(&format!("{file}:")).unwrap().parse().unwrap();
    let source = std::fs::read_to_string(program(file)).unwrap();
    let definition = source.lines().take(line).filter(|line| line.starts_with("def ")).last();
    assert!(definition.unwrap().starts_with(&format!("def {function}(")), "{function}: {place}");
}

#[test]
#[ignore = "needs JAX"]
fn a_jax_program_without_scopes_is_reported_by_its_own_functions() {
    // The program's timers run after the trace, so a change in the machine's load can spoil a try.
    let attempt = |_| {
        let logs = tempfile::tempdir().unwrap();
        let timers = record("jax_rl.py", logs.path());
        let text = text(logs.path(), &[]);
        (largest_error(&text, &timers) <= 10.0).then_some((logs, text))
    };
    let (logs, default) = (0..3).find_map(attempt).expect("the shares are within 10 points");
    for function in ["rollout", "env_step", "physics", "update", "ppo_loss"] {
        assert_has_its_line(&default, "jax_rl.py", function);
    }
    assert!(default.contains("Bound by the device") && !default.contains("closed_call"));

    let path = ["<module>", "training_iteration", "rollout", "body", "env_step", "physics"];
    let json = report([logs.path()]);
    assert!(
        json["functions"]
            .as_array()
            .unwrap()
            .iter()
            .any(|row| row["path"] == Value::from(&path[..]))
    );

    let scopes = text(logs.path(), &["--scopes"]);
    assert!(
        share(&scopes, "while[rollout]") > 20.0 && share(&scopes, "while[update]") > 10.0,
        "{scopes}"
    );
    assert!(!scopes.contains("closed_call") && !scopes.contains(" body "), "{scopes}");
    assert_eq!(scopes.to_lowercase().matches("fused from").count(), 1, "{scopes}");
}

#[test]
#[ignore = "needs JAX"]
fn a_product_that_runs_in_xlas_thread_pool_has_nearly_all_the_time() {
    let logs = tempfile::tempdir().unwrap();
    record("jax_pool_dot.py", logs.path());
    let text = text(logs.path(), &[]);
    assert!(share(&text, "weight_grad") >= 88.0, "{text}");
}

#[test]
#[ignore = "needs JAX"]
fn two_scans_in_one_function_stay_apart_and_programs_dispatched_ahead_bound_the_run() {
    let logs = tempfile::tempdir().unwrap();
    record("jax_two_scans.py", logs.path());
    let default = text(logs.path(), &[]);
    assert!(default.contains("Bound by the device"), "{default}");
    assert_eq!(
        default.lines().filter(|line| line.trim_start().starts_with("<lambda>")).count(),
        2,
        "{default}"
    );
    let scopes = text(logs.path(), &["--scopes"]);
    assert!(share(&scopes, "while[2]") > 2.0 * share(&scopes, "while[1]"), "{scopes}");
}

#[test]
#[ignore = "needs PyTorch"]
fn a_pytorch_program_without_scopes_is_reported_by_its_own_functions_and_layers() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("trace.json");
    let timers = record("torch_blocks.py", &trace);
    let text = text(&trace, &[]);
    assert!(largest_error(&text, &timers) <= 10.0);
    for function in ["train_step", "my_slow_augment"] {
        assert_has_its_line(&text, "torch_blocks.py", function);
    }
    assert!(!text.contains("_call_impl") && !text.contains("unscoped-time"));

    let json = report([&trace]);
    let backward_ns = |name: &str| {
        let is_it = |row: &&Value| row["path"].as_array().unwrap().last().unwrap() == name;
        json["functions"].as_array().unwrap().iter().find(is_it).unwrap()["backward_host_ns"]
            .as_u64()
            .unwrap()
    };
    assert!(backward_ns("Block_1") > backward_ns("Block_0").max(backward_ns("Block_2")));
    assert_eq!(backward_ns("my_slow_augment"), 0);
}
