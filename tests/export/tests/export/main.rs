//! `kernscope export`. The ignored tests hand the exports to the tools that they are meant for.

mod command;
mod consumers;
mod names;
mod read;
mod round_trip;
mod script;
mod tables;
mod timelines;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use kernscope_test_support::{cli, run};
use tempfile::TempDir;

/// A folder for one test's files.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn save(&self, name: &str, script: &script::Script) -> PathBuf {
        script.save(&self.path(name));
        self.path(name)
    }

    /// A folder with two ranks of [`script::awkward`].
    fn awkward_job(&self) -> PathBuf {
        std::fs::create_dir(self.path("job")).unwrap();
        for rank in 0..2 {
            self.save(&format!("job/{rank}.kscope"), &script::awkward(rank));
        }
        self.path("job")
    }

    /// Exports to a path that is new each time.
    fn export(&self, input: &Path, format: &str, flags: &[&str]) -> PathBuf {
        let output = self.path(&format!("{}.{format}", self.0.path().read_dir().unwrap().count()));
        run(export(input, format, &output).args(flags));
        output
    }
}

fn export(input: &Path, format: &str, output: impl AsRef<OsStr>) -> std::process::Command {
    let mut command = cli();
    command.arg("export").arg(input).args(["--to", format, "-o"]).arg(output);
    command
}

fn report(input: &Path, flags: &[&str]) -> serde_json::Value {
    kernscope_test_support::report(
        [input.as_os_str()].into_iter().chain(flags.iter().map(OsStr::new)),
    )
}

/// Some figures of each of a report's scopes, by the path as the tables write it.
fn scope_figures(
    report: &serde_json::Value,
    keys: &[&str],
) -> std::collections::BTreeMap<String, Vec<i64>> {
    let row = |scope: &serde_json::Value| {
        let names = scope["path"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        let names: Vec<_> =
            names.map(|name| name.replace('%', "%25").replace('/', "%2F")).collect();
        (names.join("/"), figures(scope, keys))
    };
    report["scopes"].as_array().unwrap().iter().map(row).collect()
}

fn figures(row: &serde_json::Value, keys: &[&str]) -> Vec<i64> {
    keys.iter()
        .map(|key| row[key].as_i64().unwrap_or_else(|| panic!("no {key} in {row}")))
        .collect()
}

/// The figures that a report and the `scopes` table both have.
const SCOPE_FIGURES: [&str; 7] = [
    "calls",
    "host_ns",
    "host_self_ns",
    "device_ops",
    "device_ns",
    "device_self_ops",
    "device_self_ns",
];

/// No filter, and each kind of filter, for [`Scratch::awkward_job`].
const FILTERS: [&[&str]; 7] = [
    &[],
    &["--scope", "Mlp::up"],
    &["--scope", "fused"],
    &["--step", "8"],
    &["--from", "250ns", "--until", "1300ns"],
    &["--rank", "1"],
    &["--depth", "1"],
];
