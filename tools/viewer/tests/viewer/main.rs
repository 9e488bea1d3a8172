//! What the timeline holds, asked of a server in the test's own process. The tests of the command
//! and of the page in a browser are in `tests/viewer` at the workspace's root.

mod report;
mod search;
mod single_file;
mod windows;

use kernscope_analysis::Report;
use kernscope_model::join::{Filter, Job, Options};
use kernscope_trace::{Sink, Source, SourceError};
use kernscope_viewer::{Server, Timeline};
use kernscope_viewer_tests::{Mark, Viewer, marks_of};

/// A trace that a closure writes.
struct WrittenBy<F>(F);

impl<F: Fn(&mut dyn Sink) + Sync> Source for WrittenBy<F> {
    fn read(&self, sink: &mut dyn Sink) -> Result<(), SourceError> {
        self.0(sink);
        Ok(())
    }
}

fn written_by(write: impl Fn(&mut dyn Sink) + Sync) -> impl Source {
    WrittenBy(write)
}

fn view(trace: &dyn Source) -> Viewer {
    view_filtered(trace, Filter::default())
}

/// Serves a trace until the tests end.
fn view_filtered(trace: &dyn Source, filter: Filter) -> Viewer {
    let job = Job::read(&[trace], &Options { filter, ..Options::default() }).unwrap();
    let timeline = Timeline::new(&job, &[trace], "test").unwrap();
    let server = Server::bind(0).unwrap();
    let viewer = Viewer::at(server.address());
    std::thread::spawn(move || server.serve(&timeline));
    viewer
}

fn page(trace: &dyn Source) -> String {
    let (job, mut html) = (Job::read(&[trace], &Options::default()).unwrap(), Vec::new());
    kernscope_viewer::write_html(&job, &[trace], "test", &mut html).unwrap();
    String::from_utf8(html).unwrap()
}

fn report(trace: &dyn Source) -> serde_json::Value {
    serde_json::from_str(&Report::read(trace).unwrap().to_json()).unwrap()
}

/// The marks of every lane with `role`, from the start to `to`.
fn marks(viewer: &Viewer, role: &str, to: u64, pixels: u64) -> Vec<Mark> {
    marks_of(&viewer.api(&Viewer::window_route(&viewer.lines(role), 0, to, pixels)))
}
