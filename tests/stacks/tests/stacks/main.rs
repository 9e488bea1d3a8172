//! Stacks and samples of programs under `kernscope run`.

#![cfg(target_os = "linux")]

mod candle;
mod launches;
mod samples;
mod tree;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use kernscope_test_support::{Value, cli, report, run};
use tempfile::TempDir;

/// A finished `kernscope run`.
struct Recorded {
    folder: TempDir,
    /// What the program and the command printed.
    text: String,
    json: Value,
}

impl Recorded {
    fn new(flags: &[&str], program: impl AsRef<OsStr>, arguments: &[&str]) -> Self {
        Self::by(&mut cli(), flags, program, arguments)
    }

    fn by(
        cli: &mut Command,
        flags: &[&str],
        program: impl AsRef<OsStr>,
        arguments: &[&str],
    ) -> Self {
        let folder = tempfile::tempdir().unwrap();
        cli.args(["run", "-o"]).arg(folder.path().join("run.kscope")).args(flags);
        let text = run(cli.arg("--").arg(program).args(arguments));
        println!("{text}");
        let json = report([folder.path()]);
        Self { folder, text, json }
    }

    fn trace(&self) -> PathBuf {
        self.folder.path().join("run.kscope")
    }

    /// Whether the text has `words`, wherever its lines are broken.
    fn says(&self, words: &str) -> bool {
        self.text.split_whitespace().collect::<Vec<_>>().join(" ").contains(words)
    }

    /// The values of each stack of its pprof export, with the names joined by `/`.
    fn pprof(&self) -> Vec<(String, Vec<u64>)> {
        let profile = self.folder.path().join("run.pb.gz");
        run(cli().arg("export").arg(self.trace()).args(["--to", "pprof", "-o"]).arg(&profile));
        let samples = kernscope_export_tests::read::pprof(&std::fs::read(profile).unwrap());
        samples.into_iter().map(|(names, values)| (names.join("/"), values)).collect()
    }

    /// A figure of the function with this path, or 0.
    fn figure(&self, path: &str, key: &str) -> u64 {
        function(&self.json, path).and_then(|row| row[key].as_u64()).unwrap_or(0)
    }
}

fn path_of(row: &Value) -> String {
    let names = row["path"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
    names.collect::<Vec<_>>().join("/")
}

fn functions(json: &Value) -> &[Value] {
    json["functions"].as_array().unwrap()
}

fn function<'a>(json: &'a Value, path: &str) -> Option<&'a Value> {
    functions(json).iter().find(|row| path_of(row) == path)
}

/// Cargo builds it beside the test.
fn late_library() -> String {
    let test = std::env::current_exe().unwrap();
    Path::new(&test).with_file_name("liblate_library.so").to_str().unwrap().into()
}
