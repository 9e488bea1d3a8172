//! What the importers' tests and the fuzzer share: reading a trace, and showing what it held.

mod ranges;
mod rules;
pub mod samples;
pub mod survive;

use std::fs;
use std::io::Write;
use std::path::Path;

use kernscope_formats::export::chrome;
use kernscope_formats::import;
use kernscope_model::join::{Job, Joined, Options};
use kernscope_trace::{OpKind, Source, SourceError};
use tempfile::{NamedTempFile, TempDir};

pub use survive::{survive, survive_export};

/// Imports `path`, checks that its records keep the sink's rules, and hands them to `then`.
fn with_sources<T>(
    path: &Path,
    infer: bool,
    then: impl FnOnce(&[&dyn Source]) -> Result<T, SourceError>,
) -> Result<T, String> {
    let mut inputs = import::open(&[path]).map_err(|error| error.to_string())?;
    for input in &mut inputs {
        input.set_inference(infer);
    }
    let sources: Vec<&dyn Source> = inputs.iter().map(|input| input as _).collect();
    let checked = inputs.iter().try_for_each(|input| {
        input.read(&mut rules::Rules::of(input.format()))?;
        ranges::check(input)
    });
    checked.and_then(|()| then(&sources)).map_err(|error| error.to_string())
}

/// A file of this content, whose name says nothing.
pub fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// A folder of these files.
pub fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::Builder::new().prefix("logs ?#%").tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

/// Imports and joins `path`.
pub fn read_path(path: &Path, infer: bool) -> Result<Job, String> {
    with_sources(path, infer, |sources| {
        Job::read(sources, &Options { infer: Some(infer), ..Options::default() })
    })
}

/// Imports and joins a file of this content.
pub fn read_bytes(bytes: &[u8], infer: bool) -> Result<Job, String> {
    read_path(file(bytes).path(), infer)
}

/// Imports a file of this content with `options`, and hands the job and its sources to `then`.
pub fn with_job<T>(
    bytes: &[u8],
    options: &Options,
    then: impl FnOnce(&Job, &[&dyn Source]) -> Result<T, SourceError>,
) -> Result<T, String> {
    with_sources(file(bytes).path(), true, |sources| then(&Job::read(sources, options)?, sources))
}

/// What `kernscope export --to chrome` makes of a file of this content.
pub fn chrome_export(bytes: &[u8]) -> Vec<u8> {
    let mut json = Vec::new();
    with_job(bytes, &Options::default(), |job, sources| {
        Ok(chrome::write(job, sources, &mut json)?)
    })
    .unwrap();
    json
}

/// The one process of a file, without inference.
#[track_caller]
pub fn process(bytes: impl AsRef<[u8]>) -> Joined {
    let mut job = read_bytes(bytes.as_ref(), false).unwrap();
    assert_eq!(job.processes.len(), 1);
    job.processes.remove(0)
}

/// Each operation as `name duration class path`, sorted. An envelope's name is in brackets.
pub fn ops(process: &Joined) -> Vec<String> {
    let mut lines = Vec::new();
    for op in process.ops() {
        let name = if op.kind() == OpKind::Envelope {
            format!("[{}]", op.name())
        } else {
            op.name().into()
        };
        let duration = op.duration_ns().map_or("untimed".into(), |ns| ns.to_string());
        let path = process.scopes.path(op.scope()).join("/");
        lines.push(format!("{name} {duration} {} {path}", op.class().name()).trim_end().to_owned());
    }
    lines.sort();
    lines
}

/// Each scope as `path calls self-time`, sorted.
pub fn scopes(process: &Joined) -> Vec<String> {
    let mut lines = Vec::new();
    for node in process.scopes.nodes().skip(1) {
        let (path, totals) = (process.scopes.path(node).join("/"), &process.host[node.index()]);
        lines.push(format!("{path} {} {}", totals.calls, totals.self_ns));
    }
    lines.sort();
    lines
}

/// Each scope that was alive as `path calls time-alive`, sorted.
pub fn spans(process: &Joined) -> Vec<String> {
    let mut lines = Vec::new();
    for node in process.scopes.nodes().filter(|node| process.host[node.index()].alive_ns > 0) {
        let (path, totals) = (process.scopes.path(node).join("/"), &process.host[node.index()]);
        lines.push(format!("{path} {} {}", totals.calls, totals.alive_ns));
    }
    lines.sort();
    lines
}

/// All that two saves of one trace must agree on.
pub fn outline(job: &Job) -> Vec<String> {
    let mut lines = Vec::new();
    for process in &job.processes {
        let Joined { rank, start_ns, end_ns, complete, losses, notes, devices, .. } = process;
        lines.push(format!(
            "{rank} {start_ns} {end_ns} {complete} {losses:?} {notes:?} {devices:?}"
        ));
        lines.push(format!(
            "{:?}",
            [process.steps.len(), process.memory.len(), process.syncs.len()]
        ));
        let mut details: Vec<_> = process
            .ops()
            .map(|op| format!("{:?} {} {:?}", op.start_ns(), op.stream(), op.kind()))
            .collect();
        details.sort();
        lines.extend([ops(process), scopes(process), details].concat());
    }
    lines
}
