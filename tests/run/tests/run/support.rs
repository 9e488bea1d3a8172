//! Runs a program under the command, and reads what it leaves.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use kernscope_test_support::{Value, child, cli, report, run, tool};
use tempfile::TempDir;

/// A finished `kernscope run`.
pub struct Run {
    pub folder: TempDir,
    pub status: Option<i32>,
    /// Standard output and then standard error, with each run of white space as one space.
    pub output: String,
}

impl Run {
    /// Runs `program`, with its variables, in a new folder.
    pub fn of(flags: &[&str], program: &Command) -> Self {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), cli());
        command.current_dir(program.get_current_dir().unwrap_or(folder.path()));
        command.args(["run", "-o"]).arg(folder.path().join("run.kscope")).args(flags);
        command.arg("--").arg(program.get_program()).args(program.get_args());
        for (name, value) in program.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let output = command.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        println!("{text}");
        let words: Vec<_> = text.split_whitespace().collect();
        Self { folder, status: output.status.code(), output: words.join(" ") }
    }

    /// The same, for a program that must succeed.
    pub fn ok(flags: &[&str], program: &Command) -> Self {
        let run = Self::of(flags, program);
        assert_eq!(run.status, Some(0));
        run
    }

    /// Runs `body` in a process of its own under `kernscope run`. In that process it never returns.
    pub fn this_test(body: impl FnOnce()) -> Self {
        Self::ok(&[], &this_test(body))
    }

    /// The run's own traces.
    pub fn traces(&self) -> Vec<PathBuf> {
        let files = self.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        files
            .filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with("run."))
            .collect()
    }

    pub fn report(&self) -> Value {
        report(self.traces())
    }
}

/// The command that runs `body` in a process of its own. In that process it never returns.
pub fn this_test(body: impl FnOnce()) -> Command {
    child().unwrap_or_else(|| {
        body();
        std::process::exit(0)
    })
}

/// The figure `key` of each scope for which it isn't 0, as `path=figure` in the order of the paths.
pub fn by_scope(report: &Value, key: &str) -> Vec<String> {
    let path = |row: &Value| {
        let names = row["path"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        names.collect::<Vec<_>>().join("/")
    };
    let rows = report["scopes"].as_array().unwrap().iter().filter(|row| row[key] != 0);
    let figures: BTreeMap<_, _> = rows.map(|row| (path(row), &row[key])).collect();
    figures.iter().map(|(path, figure)| format!("{path}={figure}")).collect()
}

pub fn calls(report: &Value) -> Vec<String> {
    by_scope(report, "calls")
}

#[track_caller]
pub fn assert_whole(report: &Value) {
    assert_eq!(report["complete"], true);
    assert_eq!(report["lost"].to_string(), "{}");
    assert_eq!(report["totals"]["pending_launches"], 0);
}

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("programs").join(name)
}

/// Compiles `programs/NAME.c` against NVIDIA's NVTX headers, into `folder`.
pub fn compile(name: &str, folder: &TempDir, libraries: &[impl AsRef<OsStr>]) -> Command {
    let headers = tool("KERNSCOPE_TEST_NSYS").with_file_name("nvtx/include");
    let program = folder.path().join(name);
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Werror", "-pthread", "-isystem"]).arg(headers).arg("-o").arg(&program);
    run(cc.arg(source(&format!("{name}.c"))).args(libraries));
    Command::new(program)
}
