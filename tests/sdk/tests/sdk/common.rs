use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use kernscope::host::Stream;
use kernscope::{Recording, Scope, Session, SessionBuilder};
use kernscope_trace::file::TraceFile;
use kernscope_trace::*;
use serde_json::Value as Json;
use tempfile::TempDir;

pub use kernscope_test_support::isolated;

pub fn here() -> String {
    Scope::current().to_string()
}

/// A trace's file in a folder of its own.
pub struct Trace {
    pub path: PathBuf,
    _folder: TempDir,
}

impl Trace {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join("run.kscope"), _folder: folder }
    }

    pub fn of(work: impl FnOnce()) -> Self {
        Self::with(Session::builder(), work).0
    }

    pub fn with(builder: SessionBuilder, work: impl FnOnce()) -> (Self, Recording) {
        let trace = Self::new();
        let session = builder.start(&trace.path).unwrap();
        work();
        (trace, session.stop().unwrap())
    }

    pub fn report(&self) -> Json {
        report(&self.path)
    }

    pub fn log(&self) -> Log {
        let mut log = Log::default();
        TraceFile(self.path.clone()).read(&mut log).unwrap();
        log
    }
}

pub fn report(path: &Path) -> Json {
    let report = kernscope_analysis::Report::read(&TraceFile(path.into())).unwrap();
    serde_json::from_str(&report.to_json()).unwrap()
}

/// One key of each scope that has it above zero, by path.
pub fn column(report: &Json, key: &str) -> BTreeMap<String, u64> {
    let row = |row: &Json| {
        let names: Vec<_> =
            row["path"].as_array().unwrap().iter().map(|n| n.as_str().unwrap()).collect();
        (names.join("/"), row[key].as_u64().unwrap())
    };
    report["scopes"].as_array().unwrap().iter().map(row).filter(|row| row.1 > 0).collect()
}

pub fn table<const N: usize>(rows: [(&str, u64); N]) -> BTreeMap<String, u64> {
    rows.into_iter().map(|(path, value)| (path.into(), value)).collect()
}

/// The sites of a trace, and its ranges, marks and arguments as lines of text.
#[derive(Default)]
pub struct Log {
    pub lines: Vec<String>,
    pub sites: BTreeMap<SiteId, Site>,
    pub process: Process,
    paths: BTreeMap<ScopeId, String>,
    strings: BTreeMap<StringId, String>,
}

impl Log {
    pub fn site(&self, name: &str) -> &Site {
        self.sites.values().find(|site| site.name == name).unwrap()
    }
}

impl Sink for Log {
    fn record(&mut self, record: Record) {
        match record {
            Record::Process(process) => self.process = *process,
            Record::String(id, text) => _ = self.strings.insert(id, text),
            Record::Site(id, site) => _ = self.sites.insert(id, *site),
            Record::Scope { id, parent, site } => {
                let parent =
                    self.paths.get(&parent).map_or(String::new(), |path| format!("{path}/"));
                self.paths.insert(id, format!("{parent}{}", self.sites[&site]));
            }
            _ => {}
        }
    }

    fn host(&mut self, _: ThreadId, _: i64, event: HostEvent<'_>) {
        self.lines.push(match event {
            HostEvent::Begin(scope, entry) => format!("{entry:?} {}", self.paths[&scope]),
            HostEvent::Mark(scope) => format!("Mark {}", self.paths[&scope]),
            HostEvent::SpanStart { scope, .. } => format!("Start {}", self.paths[&scope]),
            HostEvent::SpanEnd(_) => "Finish".into(),
            HostEvent::Arg(key, value) => format!("{} = {value:?}", self.strings[&key]),
            other => format!("{other:?}"),
        });
    }
}

/// Launches a kernel that runs until the result is dropped.
pub fn block(stream: &Stream) -> mpsc::Sender<()> {
    let (release, wait) = mpsc::channel();
    stream.launch("blocked", move || _ = wait.recv());
    release
}

/// Waits for something that has no event to wait on, such as a file's contents.
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::park_timeout(Duration::from_millis(5));
    }
}

pub fn resident_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() * 1024
}
