//! `kernscope view` and the single file, end to end.

mod browser;
mod search;
mod serving;
mod single_file;
mod windows;

use std::path::PathBuf;

use kernscope_test_support::cli;
use kernscope_trace::Sink;
use kernscope_trace::file::Writer;
use kernscope_viewer_tests::{Mark, Training, Viewer, marks_of};
use tempfile::TempDir;

/// A trace in a folder of its own.
struct Trace {
    folder: TempDir,
    path: PathBuf,
}

impl Trace {
    fn written_by(write: impl FnOnce(&mut dyn Sink)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.kscope");
        let mut writer = Writer::new(Vec::new());
        write(&mut writer);
        std::fs::write(&path, writer.finish().unwrap()).unwrap();
        Self { folder, path }
    }

    fn of(training: Training) -> Self {
        Self::written_by(|sink| kernscope_trace::Source::read(&training, sink).unwrap())
    }

    fn view(&self, flags: &[&str]) -> Viewer {
        Viewer::start(cli().args(["view", "--no-open"]).arg(&self.path).args(flags))
    }
}

/// The marks of every lane with `role`, from the start to `to`.
fn marks(viewer: &Viewer, role: &str, to: u64, pixels: u64) -> Vec<Mark> {
    marks_of(&viewer.api(&Viewer::window_route(&viewer.lines(role), 0, to, pixels)))
}
