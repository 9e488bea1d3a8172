//! Records a closure, and reads a trace through `kernscope report`.

use std::time::{Duration, Instant};

use kernscope::{Measured, Session};
use serde_json::Value;

use crate::check::{Result, ensure, ensure_eq};
use crate::machine::{kernscope, output_of};

/// Records `work` into `NAME.kscope`, and returns the report and how long the stop took.
pub fn record(name: &str, work: impl FnOnce() -> Result) -> Result<(Report, Duration)> {
    let path = format!("{name}.kscope");
    let session = Session::builder().device_timeout(Duration::from_secs(4)).start(&path)?;
    work()?;
    let start = Instant::now();
    let recording = session.stop()?;
    let stop_time = start.elapsed();
    if let Some(reason) = recording.backends().iter().find_map(|it| it.unavailable.as_ref()) {
        return Err(reason.as_str().into());
    }
    Ok((Report::of(&path)?, stop_time))
}

/// Measures `work`, and fails if it or the measurement does.
pub fn measure(work: impl FnOnce() -> Result) -> Result<Measured<()>> {
    let mut result = Ok(());
    let measured = kernscope::measure(|| result = work());
    result.and(Ok(measured?))
}

/// The scope of each kernel, in the order of the launches.
pub fn scopes<T>(measured: &Measured<T>) -> Vec<&str> {
    measured.kernels().iter().map(|kernel| kernel.scope.as_str()).collect()
}

pub struct Report {
    json: Value,
    /// The report as the user reads it, which has the trace's notes.
    pub text: String,
}

impl Report {
    /// Reports the trace at `path`. The text goes to the log.
    pub fn of(path: &str) -> Result<Self> {
        let text = output_of(kernscope().args(["report", path]))?;
        let output = kernscope().args(["report", path, "--format", "json"]).output()?;
        Ok(Self { json: serde_json::from_slice(&output.stdout)?, text })
    }

    /// The integer at a JSON pointer such as `/totals/kernels`.
    pub fn count(&self, pointer: &str) -> Result<u64> {
        let value = self.json.pointer(pointer).and_then(Value::as_u64);
        value.ok_or_else(|| format!("the report has no {pointer}").into())
    }

    /// The rows of a table such as `findings`.
    pub fn rows(&self, key: &str) -> impl Iterator<Item = &Value> {
        self.json[key].as_array().into_iter().flatten()
    }

    /// The number of device operations under the scope `path`, and their time.
    pub fn device_work(&self, path: &str) -> (u64, Duration) {
        let wanted: Vec<_> = path.split('/').collect();
        let mut rows = self.json["scopes"].as_array().into_iter().flatten();
        let row = rows.find(|row| row["path"].as_array().is_some_and(|path| *path == wanted));
        let [ops, ns] = ["device_ops", "device_ns"]
            .map(|key| row.and_then(|row| row[key].as_u64()).unwrap_or(0));
        (ops, Duration::from_nanos(ns))
    }

    /// Fails if anything was lost, or if any operation lacks its launch or its time.
    pub fn ensure_whole(&self) -> Result {
        ensure_eq!(self.json["complete"], true);
        let lost = &self.json["lost"];
        ensure!(lost.as_object().is_some_and(|lost| lost.is_empty()), "records were lost: {lost}");
        ensure_eq!(self.count("/totals/pending_launches")?, 0);
        ensure_eq!(self.count("/totals/untimed_ops")?, 0);
        ensure_eq!(self.count("/attribution/no_launch/ops")?, 0);
        Ok(())
    }

    /// Whether the report says `words`, wherever its lines are broken.
    pub fn says(&self, words: &str) -> bool {
        self.text.split_whitespace().collect::<Vec<_>>().join(" ").contains(words)
    }
}
