//! What the tests and benchmarks share: the built command, outside tools and child processes.

pub mod bench;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, thread};

pub use serde_json::Value;

/// The workspace's root.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this is tests/support")
}

/// The real recordings, which lie beside the checkout. Tests that use them are ignored by default.
pub fn shared_traces() -> PathBuf {
    let path = root().join("../shared/traces");
    assert!(path.is_dir(), "this test needs the recordings in {}", path.display());
    path
}

/// The outside tool that `variable` names. `.ci/run` installs the tools and sets the variables.
pub fn tool(variable: &str) -> PathBuf {
    env::var_os(variable)
        .unwrap_or_else(|| panic!("this test needs {variable}: see .ci/steps"))
        .into()
}

/// The arguments of `unshare` for these `namespaces`. They add a user namespace, which spares the
/// need to be root, unless the machine forbids those.
pub fn unshare_arguments<'a>(namespaces: &[&'a str]) -> Vec<&'a str> {
    const AS_ROOT: &str = "--map-root-user";
    let tried = Command::new("unshare").args([AS_ROOT, "true"]).output();
    let is_allowed = tried.expect("this test needs unshare").status.success();
    is_allowed.then_some(AS_ROOT).into_iter().chain(namespaces.iter().copied()).collect()
}

/// Cargo, in the workspace's root, without the variables that it gave to the running test. Build
/// scripts watch those, and would be run again.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_")
            || text.starts_with("CARGO_MANIFEST_")
            || text == "OUT_DIR"
        {
            cargo.env_remove(&name);
        }
    }
    cargo.current_dir(root());
    cargo
}

/// Runs `cargo build` with `arguments`, and returns the program or library of the target `name`.
pub fn build(arguments: &[&str], name: &str) -> PathBuf {
    let messages =
        run(cargo().args(["build", "--message-format=json-render-diagnostics"]).args(arguments));
    let artifact = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        (message["target"]["name"] == name).then_some(())?;
        message["executable"].as_str().or(message["filenames"][0].as_str()).map(PathBuf::from)
    };
    messages
        .lines()
        .rev()
        .find_map(artifact)
        .unwrap_or_else(|| panic!("cargo built no target {name}"))
}

/// The `kernscope` command, built from this checkout.
pub fn cli() -> Command {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    // With an example among the targets, cargo chooses features as `cargo test` did, and so reuses
    // its build.
    let targets = ["--bin", "kernscope", "--example", "transformer"];
    Command::new(PATH.get_or_init(|| build(&targets, "kernscope")))
}

/// Runs `command`, checks that it succeeds, and returns its standard output.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("can't run {command:?}: {error}"));
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout
}

/// What `kernscope report --format json` gives for `arguments`.
pub fn report(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Value {
    let json = run(cli().args(["report", "--format", "json"]).args(arguments));
    serde_json::from_str(&json).expect("the report is JSON")
}

const CHILD: &str = "KERNSCOPE_TEST_CHILD";

/// The command that runs the calling test again in a process of its own, or `None` in that process.
pub fn child() -> Option<Command> {
    if env::var_os(CHILD).is_some() {
        return None;
    }
    let test = thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = Command::new(env::current_exe().expect("the test has a path"));
    command
        .args([&test, "--exact", "--include-ignored", "--nocapture", "--test-threads=2"])
        .env(CHILD, "1");
    Some(command)
}

/// Runs `test` in a process of its own, since sessions and tables belong to a whole process.
pub fn isolated(test: impl FnOnce()) {
    match child() {
        Some(mut command) => {
            assert!(run(&mut command).contains("1 passed"), "the child ran no test")
        }
        None => test(),
    }
}
