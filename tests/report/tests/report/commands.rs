//! `report`, `diff`, `run` and `completions`, as a user runs them.

use std::collections::BTreeSet;
use std::process::Command;

use kernscope_test_support::{Value, build, cli, report, root, run};
use kernscope_test_traces::*;
use kernscope_trace::MemoryAction;
use serde_json::json;

/// The exit status, and what was said on standard error.
fn outcome(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn the_json_report_has_the_promised_keys() {
    let folder = tempfile::tempdir().unwrap();
    let mut trace = Trace::new();
    trace.range("train", 0, 100 * US);
    trace.prompt("train", "gemm", 0, 70);
    let found = report([trace.save(folder.path(), "a.kscope")]);
    let none = json!({"ops": 0, "sum_ns": 0});
    let promised = json!({
        "schema": 1, "complete": true, "lost": {},
        "totals": {"ops": 1, "sum_ns": 70, "kernels": 1, "kernel_sum_ns": 70, "untimed_ops": 0, "pending_launches": 0},
        "attribution": {"launch": {"ops": 1, "sum_ns": 70}, "program": none, "inferred": none, "no_scope": none, "no_launch": none},
        "devices": [{"source": "cupti", "busy_ns": 70, "span_ns": 70}],
        "scopes": [{"path": ["train"], "calls": 1, "host_ns": 100_000, "host_self_ns": 100_000,
                    "device_ops": 1, "device_ns": 70, "device_self_ops": 1, "device_self_ns": 70}],
        "kernels": [{"name": "gemm", "count": 1, "sum_ns": 70}],
        "findings": [],
    });
    fn holds(found: &Value, promised: &Value) -> bool {
        match (found, promised) {
            (Value::Object(_), Value::Object(keys)) => {
                keys.iter().all(|(key, value)| holds(&found[key], value))
            }
            (Value::Array(a), Value::Array(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| holds(a, b))
            }
            _ => found == promised,
        }
    }
    assert!(holds(&found, &promised), "{found:#}");
}

#[test]
fn the_manual_names_every_json_key() {
    fn keys(value: &Value, found: &mut BTreeSet<String>) {
        found.extend(value.as_object().into_iter().flat_map(|object| object.keys().cloned()));
        let members = value.as_object().into_iter().flat_map(|object| object.values());
        members
            .chain(value.as_array().into_iter().flatten())
            .for_each(|member| keys(member, found));
    }
    let folder = tempfile::tempdir().unwrap();
    for (rank, time) in [(0, 10 * MS), (1, 30 * MS)] {
        let mut trace = training(Trace::rank(rank), &[time; 3]);
        trace.memory("train", MemoryAction::Allocate, 0, 1, 8);
        trace.memory("train", MemoryAction::Failed, 1, 0, 8);
        trace.op(3, "set", 0, 1).kind = kernscope_trace::OpKind::Memset { bytes: 8 };
        let (origin, shape) = (
            trace.origin(&["a", "b"]),
            kernscope_trace::Shape { registers: 1, ..Default::default() },
        );
        let fusion = trace.op(2, "fusion", 2 * MS, 1);
        (fusion.origin, fusion.kind) = (origin, kernscope_trace::OpKind::Kernel(shape));
        trace.save(folder.path(), &format!("{rank}.kscope"));
    }
    let job = folder.path().to_str().unwrap();
    let mut found = BTreeSet::new();
    for arguments in [
        &["report", job][..],
        &["report", job, "--correlation", "2"],
        &["diff", job, job],
        &["what-if", job, "--faster", "train=2"],
    ] {
        let text = run(cli().args(arguments).args(["--format", "json"]));
        keys(&serde_json::from_str(&text).unwrap(), &mut found);
    }
    let page = |name| std::fs::read_to_string(root().join("docs").join(name)).unwrap();
    let manual = page("json.md") + &page("critical-path.md");
    found.retain(|key| !manual.contains(&format!("`{key}`")));
    assert!(found.is_empty(), "undocumented: {found:?}");
}

#[test]
fn the_manual_has_every_csv_header_and_every_flag() {
    let folder = tempfile::tempdir().unwrap();
    let trace = Trace::new().save(folder.path(), "a.kscope");
    let pages = root().join("docs").read_dir().unwrap().map(|page| page.unwrap().path());
    let manual: String = pages.filter_map(|page| std::fs::read_to_string(page).ok()).collect();
    for table in ["scopes", "kernels", "devices", "steps", "findings"] {
        let header = run(cli().args(["report", "--format", "csv", "--table", table]).arg(&trace));
        let row = format!("| `{table}` | `{}` |", header.trim_end().replace(',', "`, `"));
        assert!(manual.contains(&row), "undocumented: {row}");
    }
    let flags = |text: &str| -> BTreeSet<_> {
        let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '-');
        words.filter(|word| word.starts_with("--")).map(str::to_owned).collect()
    };
    for command in ["run", "report", "diff", "view", "export", "capture", "doctor"] {
        let undocumented = &flags(&run(cli().args([command, "--help"]))) - &flags(&manual);
        assert!(undocumented.is_empty(), "{command}: {undocumented:?}");
    }
}

#[test]
fn what_a_trace_lacks_is_said_beside_its_csv() {
    let folder = tempfile::tempdir().unwrap();
    let mut trace = training(Trace::new(), &[10 * MS]);
    trace.complete = false;
    trace.records.push(kernscope_trace::Record::Loss { cause: "full".into(), count: 3 });
    let trace = trace.save(folder.path(), "a.kscope");
    let (status, said) = outcome(cli().args(["report", "--format", "csv"]).arg(trace));
    assert_eq!(status, Some(0));
    assert!(said.contains("no clean end") && said.contains("Lost 3 records"), "{said}");
}

#[test]
fn a_reader_that_has_gone_changes_no_exit_status() {
    let folder = tempfile::tempdir().unwrap();
    training(Trace::new(), &[10 * MS; 4]).save(folder.path(), "base");
    training(Trace::new(), &[12 * MS; 4]).save(folder.path(), "new");
    for (arguments, status) in [
        ("report base", 0),
        ("export base --to html -o -", 0),
        ("completions bash", 0),
        ("diff base new --fail-above 5", 1),
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        let found = outcome(cli().current_dir(&folder).args(arguments.split(' ')).stdout(writer));
        assert_eq!(found, (Some(status), String::new()), "{arguments}");
    }
}

#[test]
fn flags_reach_the_filter_and_choose_the_format() {
    let folder = tempfile::tempdir().unwrap();
    for rank in 0..3 {
        training(Trace::rank(rank), &[10 * MS; 5]).save(folder.path(), &format!("{rank}.kscope"));
    }
    let flags = "--rank 0,2- --step 1-3 --from 20ms --scope attention --format csv --table kernels";
    let text = run(cli().arg("report").arg(folder.path()).args(flags.split(' ')));
    let expected = "name,demangled,count,untimed_ops,sum_ns,cpu_ns,median_ns,p99_ns,top_scope\n\
                    softmax,softmax,4,0,4000000,0,1000000,1000000,train/attention\n";
    assert_eq!(text, expected);
}

#[test]
fn bad_input_gets_one_line_and_exit_2() {
    let folder = tempfile::tempdir().unwrap();
    training(Trace::new(), &[10 * MS]).save(folder.path(), "good.kscope");
    std::fs::write(folder.path().join("empty"), "").unwrap();
    for (arguments, word) in [
        ("report missing", "missing"),
        ("report empty", "empty"),
        ("diff good.kscope missing", "missing"),
        ("report good.kscope --scope nowhere", "nowhere"),
        ("report good.kscope --correlation 77", "77"),
        ("report good.kscope --table kernels", "--format csv"),
        ("report good.kscope --from 2ms --until 1ms", "window is empty"),
        ("diff good.kscope good.kscope --from 1s --fail-above 5", "lasts 10.000ms"),
        ("run -- ./no-such-program", "no-such-program"),
        ("run -o . -- ./no-such-program", "it is a folder"),
        ("run -o empty/trace -- ./no-such-program", "can't write empty/trace"),
    ] {
        let (status, error) = outcome(cli().current_dir(&folder).args(arguments.split(' ')));
        assert!(
            status == Some(2) && error.lines().count() == 1 && error.contains(word),
            "{arguments}: {error}"
        );
    }
}

#[test]
fn diff_exits_1_only_for_a_regression_above_the_limit() {
    let folder = tempfile::tempdir().unwrap();
    training(Trace::new(), &[10 * MS; 4]).save(folder.path(), "base");
    training(Trace::new(), &[12 * MS; 4]).save(folder.path(), "new");
    let status = |arguments: &str| {
        outcome(cli().current_dir(&folder).arg("diff").args(arguments.split(' '))).0
    };
    let cases = [
        "base new",
        "base new --fail-above 10",
        "base new --fail-above 30%",
        "new base --fail-above 0",
    ];
    assert_eq!(cases.map(status), [0, 1, 0, 0].map(Some));
}

#[cfg(unix)]
#[test]
fn run_reports_on_what_the_program_wrote_and_passes_on_its_status() {
    let folder = tempfile::tempdir().unwrap();
    training(Trace::new(), &[10 * MS]).save(folder.path(), "made");
    let run_script = |output: &str, script: &str| {
        let mut command = cli();
        command.current_dir(&folder).args(["run", "-o", output, "--", "sh", "-c", script]);
        let output = command.output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    };
    let (status, text) = run_script("out.kscope", r#"cp made "$KERNSCOPE_OUT"; exit 7"#);
    assert!(status == Some(7) && text.contains("attention"), "{text}");
    assert_eq!(
        run_script("out.kscope", "true"),
        (Some(2), String::new()),
        "an old trace is not reported"
    );
    assert_eq!(run_script("out.kscope", "kill -9 $$").0, Some(137));

    let (_, text) =
        run_script("job/r{rank}.kscope", "cp made job/r0.kscope; cp made job/r1.kscope");
    assert!(text.contains("Ranks: 2"), "{text}");
    let (_, text) = run_script("one.kscope", "cp made one.kscope; cp made one.4711.kscope");
    assert!(text.contains("Ranks: 2"), "{text}");
}

#[test]
fn run_reports_once_on_the_readmes_example() {
    let folder = tempfile::tempdir().unwrap();
    let example = build(&["--bin", "kernscope", "--example", "transformer"], "transformer");
    let mut command = cli();
    command.current_dir(&folder).env("KERNSCOPE_STEPS", "1,2").arg("run").arg(example);
    let text = run(&mut command);
    assert_eq!(text.matches("Device time").count(), 1, "{text}");
    assert!(text.contains("in 48 operations"), "{text}");
}

#[cfg(unix)]
#[test]
fn run_points_python_that_used_no_device_to_its_frameworks_profiler() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("python3")).unwrap();
    let said = outcome(cli().current_dir(&folder).args(["run", "./python3", "-c", "true"])).1;
    assert!(said.contains("jax.profiler.trace") && !said.contains("--sample"), "{said}");
}

#[cfg(unix)]
#[test]
fn run_blames_a_missing_init_only_if_the_program_succeeded() {
    let folder = tempfile::tempdir().unwrap();
    let said = |script| outcome(cli().current_dir(&folder).args(["run", "sh", "-c", script])).1;
    assert!(said("true").contains("kernscope::init()"));
    assert_eq!(
        said("exit 101"),
        "kernscope: sh failed (exit status: 101), and wrote no trace to run.kscope\n"
    );
}

#[cfg(unix)]
#[test]
fn run_outlives_a_program_that_is_interrupted_or_terminated_and_reports_on_it() {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::os::unix::process::CommandExt;
    use std::process::Stdio;

    // A terminal signals the whole group, and a scheduler may signal the command alone.
    for (signal, group, status) in [("INT", "-", 130), ("TERM", "", 143)] {
        let folder = tempfile::tempdir().unwrap();
        training(Trace::new(), &[10 * MS]).save(folder.path(), "made");
        let script = r#"cp made "$KERNSCOPE_OUT"; exec cat"#;
        let mut command = cli();
        command.current_dir(&folder).args(["run", "--", "sh", "-c", script]).process_group(0);
        command.stdin(Stdio::piped());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut stdout, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        // The echo shows that the program is running.
        let mut stdin = child.stdin.take().unwrap();
        writeln!(stdin, "recording").unwrap();
        stdout.read_line(&mut text).unwrap();

        run(Command::new("sh").args(["-c", &format!("kill -{signal} {group}{}", child.id())]));
        assert_eq!(child.wait().unwrap().code(), Some(status), "{signal}");
        stdout.read_to_string(&mut text).unwrap();
        assert!(text.starts_with("recording") && text.contains("attention"), "{signal}: {text}");
    }
}

#[test]
fn the_walkthroughs_twins_compute_the_same_with_far_fewer_kernels() {
    let folder = tempfile::tempdir().unwrap();
    let [slow, fixed] = ["slow", "fixed"].map(|name| {
        let program = build(&["-p", "kernscope-walkthrough", "--bin", name], name);
        let trace = folder.path().join(name);
        let text = run(cli().args(["run", "-o"]).arg(&trace).arg("--").arg(program).arg("2"));
        assert!(text.contains("normalize") && text.contains("load_batch"), "{text}");
        (text.lines().next().unwrap().to_owned(), report([trace])["totals"]["kernels"].clone())
    });
    assert_eq!((slow.0, slow.1, fixed.1), (fixed.0, json!(2 * 8193), json!(2 * 2)));
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run(cli().args(["completions", shell]));
        assert!(script.contains("report") && script.contains("fail-above"), "{shell}");
    }
}
