//! The loops to compare. Each runs empty ranges or launches under a root, and returns the cost of one.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;
use std::{array, thread};

use cpu_time::{ProcessTime, ThreadTime};
use kernscope::{Session, counter, cuda, mark, range};
use kernscope_cuda_support::{Gpu, bare_launches};

use crate::floor::time_ranges;

pub const LEAVES: usize = 999;
const ROOTS: usize = 500;

/// CPU nanoseconds a range.
#[derive(Clone, Copy)]
pub struct Cost {
    /// On the calling thread.
    pub thread: f64,
    /// In the whole process, set-up and writing included.
    pub process: f64,
}

/// The calling thread's CPU time for each of the `ranges` that one `root` makes.
fn per_range(roots: usize, ranges: usize, mut root: impl FnMut()) -> f64 {
    let start = ThreadTime::now();
    (0..roots).for_each(|_| root());
    start.elapsed().as_nanos() as f64 / (roots * ranges) as f64
}

pub fn alone(root: impl FnMut()) -> Cost {
    let thread = per_range(ROOTS, LEAVES + 1, root);
    Cost { thread, process: thread }
}

/// `None` if anything was lost, since a dropped range is cheaper than a recorded one.
fn recorded(path: &Path, ranges: usize, work: impl FnOnce() -> f64) -> Option<Cost> {
    _ = std::fs::remove_file(path);
    let start = ProcessTime::now();
    // No record will ever come for a bare launch.
    let builder = Session::builder().device_timeout(Duration::ZERO);
    let session = builder.start(path).expect("the file can be made");
    let thread = work();
    let lost = session.stop().expect("the file can be written").lost();
    (lost == 0).then(|| Cost { thread, process: start.elapsed().as_nanos() as f64 / ranges as f64 })
}

#[inline(never)]
pub fn kernscope_root() {
    let _root = range!("root");
    for _ in 0..LEAVES {
        let _leaf = range!("leaf");
        black_box(());
    }
}

pub fn recording(path: &Path) -> Option<Cost> {
    let roots = 4 * ROOTS;
    recorded(path, roots * (LEAVES + 1), || per_range(roots, LEAVES + 1, kernscope_root))
}

/// Records `ROOTS` roots, each around `LEAVES` calls of `leaf`.
#[inline(always)]
fn recorded_leaves(path: &Path, leaf: impl Fn(u64)) -> Option<Cost> {
    let root = || {
        let _root = range!("root");
        (0..LEAVES as u64).for_each(&leaf);
    };
    recorded(path, ROOTS * (LEAVES + 1), || per_range(ROOTS, LEAVES + 1, root))
}

pub fn with_work(path: &Path) -> Option<Cost> {
    let size = black_box(64_u64);
    recorded_leaves(path, |row| {
        let _leaf = range!("leaf", flops = 2 * row * size, bytes = 4 * size, items = row);
        black_box(());
    })
}

pub fn marks(path: &Path) -> Option<Cost> {
    recorded_leaves(path, |value| mark!("leaf", payload = value))
}

pub fn counters(path: &Path) -> Option<Cost> {
    recorded_leaves(path, |value| counter!("leaf", value))
}

/// 64 layers of 64 heads, each visited once a round.
pub fn many_scopes(path: &Path) -> Option<Cost> {
    const RANGES: usize = 64 * 65;
    let round = || {
        for layer in 0..64_u32 {
            let _layer = range!("layer", index = layer);
            for head in 0..64_u32 {
                let _head = range!("head", index = head);
                black_box(());
            }
        }
    };
    recorded(path, ROOTS * RANGES, || per_range(ROOTS, RANGES, round))
}

pub fn two_threads(path: &Path) -> Option<Cost> {
    recorded(path, 2 * ROOTS * (LEAVES + 1), || {
        thread::scope(|scope| {
            let threads: [_; 2] =
                array::from_fn(|_| scope.spawn(|| per_range(ROOTS, LEAVES + 1, kernscope_root)));
            threads.map(|thread| thread.join().expect("the loop doesn't panic")).iter().sum::<f64>()
                / 2.0
        })
    })
}

/// kernscope's entry and exit callbacks together. The fake CUPTI calls both in a bare loop, so this
/// has none of the cost of CUDA or of CUPTI.
pub fn launch(path: &Path) -> Option<Cost> {
    const LAUNCHES: u32 = 250_000;
    let stream = Gpu::open(0).stream();
    cuda::Options::new().apply();
    let cost = recorded(path, LAUNCHES as usize, || {
        let _root = range!("root");
        per_range(1, LAUNCHES as usize, || bare_launches(stream, LAUNCHES))
    });
    cuda::Options::new().enabled(false).apply();
    cost
}

/// Two clock reads and two stores.
pub fn floor(_: &Path) -> Option<Cost> {
    let mut buffer = vec![[0_u64; 2]; LEAVES + 1];
    Some(alone(|| time_ranges(&mut buffer)))
}

pub fn puffin(_: &Path) -> Option<Cost> {
    puffin::set_scopes_on(true);
    let cost = alone(|| {
        puffin::profile_scope!("root");
        for _ in 0..LEAVES {
            puffin::profile_scope!("leaf");
            black_box(());
        }
    });
    puffin::GlobalProfiler::lock().new_frame();
    Some(cost)
}

pub fn fastrace(_: &Path) -> Option<Cost> {
    use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};

    struct Discard;

    impl Reporter for Discard {
        fn report(&mut self, _: Vec<SpanRecord>) {}
    }

    static REPORTER: std::sync::Once = std::sync::Once::new();
    REPORTER.call_once(|| fastrace::set_reporter(Discard, Config::default()));
    let cost = alone(|| {
        let root = fastrace::Span::root("root", SpanContext::random());
        let _parent = root.set_local_parent();
        for _ in 0..LEAVES {
            let _leaf = fastrace::local::LocalSpan::enter_with_local_parent("leaf");
            black_box(());
        }
    });
    fastrace::flush();
    Some(cost)
}
