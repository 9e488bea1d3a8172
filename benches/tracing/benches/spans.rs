//! What a span costs its thread under each layer: `cargo bench -p kernscope-tracing-bench`.
//!
//! The layers take turns, in an order that rotates each round, and each keeps its least CPU time.

mod shapes;

use std::path::Path;

use cpu_time::ThreadTime;
use kernscope::Session;
use kernscope_bench_support::{turns, verdict};
use shapes::{SHAPES, SPANS_A_ROOT};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, registry};

const ROUNDS: usize = 21;
const ROOTS: u32 = 50;

struct Empty;

impl Layer<Registry> for Empty {}

type Case = fn(fn(), &Path) -> f64;

const CASES: [(&str, Case); 4] = [
    ("empty layer", |shape, _| time(Empty, shape)),
    ("not recording", |shape, _| time(kernscope::layer(), shape)),
    ("recording", recording),
    ("tracing-chrome", chrome),
];

fn recording(shape: fn(), path: &Path) -> f64 {
    let session = Session::start(path).expect("the file can be made");
    let ns = time(kernscope::layer(), shape);
    assert_eq!(session.stop().expect("the file can be written").lost(), 0);
    ns
}

fn chrome(shape: fn(), path: &Path) -> f64 {
    let (layer, _flushes) = tracing_chrome::ChromeLayerBuilder::new().file(path).build();
    time(layer, shape)
}

/// The calling thread's CPU nanoseconds a span.
fn time(layer: impl Layer<Registry> + Send + Sync, shape: fn()) -> f64 {
    let _default = registry().with(layer).set_default();
    shape();
    let start = ThreadTime::now();
    (0..ROOTS).for_each(|_| shape());
    start.elapsed().as_nanos() as f64 / f64::from(ROOTS * SPANS_A_ROOT)
}

fn main() {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let path = folder.path().join("trace");
    for (title, shape) in SHAPES {
        let mut least = [f64::INFINITY; CASES.len()];
        for at in turns(CASES.len(), ROUNDS) {
            least[at] = least[at].min(CASES[at].1(shape, &path));
        }
        println!("A span that is {title}");
        for ((name, _), ns) in CASES.iter().zip(least) {
            println!("  {name:<42} {ns:>8.1} ns");
        }
        let [empty, _, recording, chrome] = least;
        verdict("  recording / empty layer", recording / empty, 1.5);
        verdict("  recording / tracing-chrome", recording / chrome, 0.35);
    }
}
