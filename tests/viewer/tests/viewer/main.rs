//! `kernscope view` and the single file, end to end.

mod browser;
mod driver;
mod real_traces;
mod serving;
mod single_file;

use std::path::PathBuf;

use kernscope_test_support::cli;
use kernscope_trace::Source;
use kernscope_trace::file::Writer;
use kernscope_viewer_tests::Viewer;
use tempfile::TempDir;

/// A trace in a folder of its own.
struct Trace {
    folder: TempDir,
    path: PathBuf,
}

impl Trace {
    fn of(source: impl Source) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.kscope");
        let mut writer = Writer::new(Vec::new());
        source.read(&mut writer).unwrap();
        std::fs::write(&path, writer.finish().unwrap()).unwrap();
        Self { folder, path }
    }

    fn view(&self, flags: &[&str]) -> Viewer {
        Viewer::start(cli().args(["view", "--no-open"]).arg(&self.path).args(flags))
    }
}
