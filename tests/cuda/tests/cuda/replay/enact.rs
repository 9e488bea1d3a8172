//! Does again what a recorded process did: its annotations and launches, each thread's on a real one.

#![allow(unsafe_code, reason = "the records' names cross threads as pointers")]

use std::cmp::Reverse;

use kernscope::{Name, range, step};
use kernscope_cuda_support::{
    Dictated, Fate, Gpu, Graph, Kernel, Stream, call, dictate, now_ns, through_runtime,
};

use super::kineto::{Launch, Recorded, Thread};

// SAFETY: its only pointers are to names that are never changed or freed.
unsafe impl Send for Launch {}

struct Stage {
    stream: Stream,
    kernel: Kernel,
    shift: Shift,
}

/// The one constant that moves the recorded times into the session.
#[derive(Clone, Copy)]
struct Shift(u64);

impl Shift {
    fn dictate(self, records: &[Dictated], launched: bool) {
        let shifted = records.iter().map(|record| Dictated {
            start_ns: record.start_ns.wrapping_add(self.0),
            end_ns: record.end_ns.wrapping_add(self.0),
            ..*record
        });
        dictate(&shifted.collect::<Vec<_>>(), launched);
    }
}

impl Stage {
    fn launch(&self, launch: &Launch) {
        let (stream, kernel) = (self.stream, self.kernel);
        let config = [1, 1, 1, 0, stream.0];
        let driver = |name, arguments: &[usize]| assert_eq!(call(name, arguments), 0);
        let extended = || driver("cuLaunchKernelEx", &[config.as_ptr() as usize, kernel.0]);
        self.shift.dictate(&launch.records, true);
        match launch.api.as_str() {
            "cuLaunchKernel" => stream.launch(kernel),
            "cuLaunchKernelEx" => extended(),
            "cudaLaunchKernel" => {
                through_runtime("cudaLaunchKernel_v7000", || stream.launch(kernel))
            }
            "cudaLaunchKernelExC" => through_runtime("cudaLaunchKernelExC_v11060", extended),
            "cudaGraphLaunch" => {
                through_runtime("cudaGraphLaunch_v10000", || stream.replay(Graph(0)))
            }
            "cudaMemcpyAsync" => through_runtime("cudaMemcpyAsync_v3020", || {
                driver("cuMemcpyDtoDAsync_v2", &[8, 16, 1, stream.0]);
            }),
            "cudaMemsetAsync" => through_runtime("cudaMemsetAsync_v3020", || {
                driver("cuMemsetD8Async", &[8, 0, 1, stream.0]);
            }),
            other => panic!("the replay doesn't know {other}"),
        }
    }

    fn play(&self, Thread { mut ranges, mut launches }: Thread) {
        ranges.sort_by_key(|range| (range.start_ns, Reverse(range.end_ns)));
        launches.sort_by_key(|launch| launch.start_ns);
        let mut ranges = ranges.into_iter().peekable();
        let mut open: Vec<(u64, kernscope::Range)> = Vec::new();
        for launch in launches.iter().map(Some).chain([None]) {
            let now_ns = launch.map_or(u64::MAX, |launch| launch.start_ns);
            while let Some(range) = ranges.next_if(|range| range.start_ns <= now_ns) {
                while open.pop_if(|(end_ns, _)| *end_ns <= range.start_ns).is_some() {}
                let guard = match range.name.strip_prefix("ProfilerStep#") {
                    Some(number) => step!("ProfilerStep", number.parse::<u64>().unwrap()),
                    None => range!(Name::new(&range.name)),
                };
                open.push((range.end_ns, guard));
            }
            while open.pop_if(|(end_ns, _)| *end_ns <= now_ns).is_some() {}
            launch.into_iter().for_each(|launch| self.launch(launch));
        }
    }
}

pub fn enact(recorded: Recorded) {
    let gpu = Gpu::open(0);
    let shift = Shift(now_ns().wrapping_sub(recorded.first_op_ns));
    shift.dictate(&recorded.orphans, false);
    std::thread::scope(|threads| {
        for thread in recorded.threads.into_values() {
            let kernel = Kernel::new("dictated", 0, Fate::Runs);
            threads.spawn(move || Stage { stream: gpu.stream(), kernel, shift }.play(thread));
        }
    });
}
