//! What each export holds. The tests of the command and of other tools' readers are in
//! `tests/export` at the workspace's root.

mod names;
mod tables;
mod timelines;
mod work;

use std::path::{Path, PathBuf};
use std::time::Duration;

use kernscope_analysis::Report;
use kernscope_export_tests::script::{self, Script};
use kernscope_export_tests::{Scratch, read};
use kernscope_formats::export::{Error, chrome, parquet, perfetto, pprof};
use kernscope_model::join::{Filter, Job, Options};
use kernscope_trace::Source;

/// A joined job, with the sources that the exporters read again.
struct Loaded<'a> {
    job: Job,
    sources: Vec<&'a dyn Source>,
}

fn load(scripts: &[Script], filter: Filter) -> Loaded<'_> {
    let sources: Vec<_> = scripts.iter().map(|script| script as &dyn Source).collect();
    Loaded { job: Job::read(&sources, &Options { filter, ..Options::default() }).unwrap(), sources }
}

impl Loaded<'_> {
    fn report(&self) -> serde_json::Value {
        serde_json::from_str(&Report::new(&self.job, &self.sources).unwrap().to_json()).unwrap()
    }

    /// The slices and the counters' values, in Perfetto's format and then in Chrome's.
    fn timelines(&self) -> [(Vec<read::Slice>, Vec<u64>); 2] {
        let (mut trace, mut json) = (Vec::new(), Vec::new());
        perfetto::write(&self.job, &self.sources, &mut trace).unwrap();
        chrome::write(&self.job, &self.sources, &mut json).unwrap();
        [read::perfetto(&trace), read::chrome(&json)]
    }

    fn profile(&self) -> Vec<(Vec<String>, Vec<u64>)> {
        let mut profile = Vec::new();
        pprof::write(&self.job, &mut profile).unwrap();
        read::pprof(&profile)
    }

    fn write_tables(&self, folder: &Path) -> Result<(), Error> {
        parquet::write(&self.job, &self.sources, folder)
    }

    /// A new folder of Parquet tables.
    fn tables(&self, scratch: &Scratch) -> PathBuf {
        let folder = scratch.new_path("parquet");
        self.write_tables(&folder).unwrap();
        folder
    }
}

fn awkward_ranks() -> [Script; 2] {
    [0, 1].map(script::awkward)
}

fn all() -> Filter {
    Filter::default()
}

fn in_scope(scope: &str) -> Filter {
    Filter { scope: Some(scope.into()), ..all() }
}

fn in_step(number: u64) -> Filter {
    Filter { steps: vec![number..=number], ..all() }
}

fn between(from_ns: u64, until_ns: u64) -> Filter {
    let [from, until] = [from_ns, until_ns].map(|ns| Some(Duration::from_nanos(ns)));
    Filter { from, until, ..all() }
}

/// No filter, and each kind of filter, for [`awkward_ranks`].
fn filters() -> [Filter; 7] {
    [
        all(),
        in_scope("Mlp::up"),
        in_scope("fused"),
        in_step(8),
        between(250, 1300),
        Filter { ranks: vec![1..=1], ..all() },
        Filter { depth: Some(1), ..all() },
    ]
}
