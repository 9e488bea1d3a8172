//! Predicts a change with `kernscope what-if`, makes that change, and compares the two.
//!
//! Each step runs the kernel `head` and waits for it. It then runs the kernel `body` while the host is
//! in the scope `load`, and waits again. Host work and the host stream's kernels are sleeps, so that
//! they don't compete for cores. The OpenCL kernel is a chain of multiplications on one work item.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::thread::{JoinHandle, sleep, spawn};
use std::time::{Duration, Instant};

use kernscope::host::Stream;
use kernscope::{Scope, Session, range, step};
use kernscope_opencl::Queue;
use kernscope_test_support::bench::{release_command, verdict};
use kernscope_test_support::{Value, run};
use opencl3::context::Context;
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_WRITE_ONLY};
use opencl3::program::Program;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Steps are few and long, so that a late wake-up is a small part of a run.
const STEPS: u64 = 2;
/// The program and its changed twin take turns this often. Other work on the machine only ever
/// adds time, so the quickest run of each counts.
const ROUNDS: usize = 5;
const NAMES: [&str; 3] = ["head", "body", "load"];

/// What is changed, the milliseconds of each of [`NAMES`], the index of the one to change, and its factor.
const CASES: [(&str, [f64; 3], usize, f64); 5] = [
    ("a kernel on the path", [80.0, 120.0, 60.0], 0, 2.0),
    ("a hidden kernel", [80.0, 60.0, 120.0], 1, 2.0),
    ("hidden host work", [80.0, 120.0, 60.0], 2, 2.0),
    ("the path moves to the host", [40.0, 160.0, 100.0], 1, 4.0),
    ("the path moves from it", [40.0, 100.0, 160.0], 2, 4.0),
];

trait Device {
    /// Starts the kernel that is called `NAMES[kernel]`.
    fn launch(&mut self, kernel: usize, time: Duration) -> Result<()>;
    fn wait(&mut self) -> Result<()>;
}

impl Device for Stream {
    fn launch(&mut self, kernel: usize, time: Duration) -> Result<()> {
        Stream::launch(self, NAMES[kernel], move || sleep(time));
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        self.synchronize();
        Ok(())
    }
}

/// No device: each kernel is a range on a thread that is handed the scope.
struct Worker(Option<JoinHandle<()>>);

impl Device for Worker {
    fn launch(&mut self, kernel: usize, time: Duration) -> Result<()> {
        let scope = Scope::current();
        self.0 = Some(spawn(move || {
            let _entered = scope.enter();
            let _range = if kernel == 0 { range!("head") } else { range!("body") };
            sleep(time);
        }));
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        Ok(self
            .0
            .take()
            .ok_or("nothing was launched")?
            .join()
            .map_err(|_| "the worker panicked")?)
    }
}

struct OpenCl {
    queue: Queue,
    kernels: [Kernel; 2],
    result: Buffer<u32>,
    rounds_a_second: f64,
}

impl OpenCl {
    fn new() -> Result<Self> {
        let source = |name| {
            format!(
                "kernel void {name}(global uint *result, uint rounds) {{
                    uint x = rounds;
                    for (uint i = 0; i < rounds; i++) x = x * x + i;
                    *result = x;
                }}"
            )
        };
        let context = Context::from_device(&kernscope_opencl::default_device()?)?;
        let program = Program::create_and_build_from_source(
            &context,
            &(source("head") + &source("body")),
            "",
        )?;
        let kernels = [Kernel::create(&program, "head")?, Kernel::create(&program, "body")?];
        #[allow(unsafe_code, reason = "OpenCL has no safe way to make a buffer")]
        // SAFETY: no host pointer is given.
        let result =
            unsafe { Buffer::create(&context, CL_MEM_WRITE_ONLY, 1, std::ptr::null_mut())? };
        let mut device =
            Self { queue: Queue::create(&context)?, kernels, result, rounds_a_second: 1e7 };
        // The first launches compile. The quickest of the rest gives the device's speed.
        let mut quickest = Duration::MAX;
        for turn in 0..8 {
            let start = Instant::now();
            device.launch(turn % 2, Duration::from_secs(1))?;
            device.wait()?;
            quickest = quickest.min(start.elapsed());
        }
        device.rounds_a_second /= quickest.as_secs_f64();
        Ok(device)
    }
}

impl Device for OpenCl {
    #[allow(unsafe_code, reason = "OpenCL has no safe way to launch a kernel")]
    fn launch(&mut self, kernel: usize, time: Duration) -> Result<()> {
        let (kernel, rounds) =
            (&self.kernels[kernel], (time.as_secs_f64() * self.rounds_a_second) as u32);
        self.queue.kernel(kernel, |queue| {
            let mut launch = ExecuteKernel::new(kernel);
            // SAFETY: the arguments are those of the source, and the buffer holds its one result.
            unsafe {
                launch
                    .set_arg(&self.result)
                    .set_arg(&rounds)
                    .set_global_work_size(1)
                    .enqueue_nd_range(queue)
            }
        })?;
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        Ok(self.queue.finish()?)
    }
}

fn record(device: &mut dyn Device, milliseconds: [f64; 3], trace: &Path) -> Result<()> {
    let [head, body, load] = milliseconds.map(|time| Duration::from_secs_f64(time / 1e3));
    let session = Session::start(trace)?;
    for number in 0..STEPS {
        let _step = step!("train", number);
        device.launch(0, head)?;
        device.wait()?;
        device.launch(1, body)?;
        {
            let _load = range!("load");
            sleep(load);
        }
        device.wait()?;
    }
    session.stop()?;
    Ok(())
}

/// The recorded and the predicted length of a run, in milliseconds.
fn what_if(cli: &Path, trace: &Path, name: &str, factor: f64) -> Result<[f64; 2]> {
    let arguments = ["what-if", "--format", "json", "--faster", &format!("{name}={factor}")];
    let found: Value = serde_json::from_str(&run(Command::new(cli).args(arguments).arg(trace)))?;
    Ok(["base_ns", "predicted_ns"].map(|key| found[key].as_f64().unwrap_or(f64::NAN) / 1e6))
}

fn main() -> Result<()> {
    let cli = release_command();
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let trace = folder.path().join("run.kscope");
    let devices: [(&str, Box<dyn Device>); 3] = [
        ("host stream", Box::new(Stream::new("compute"))),
        ("threads", Box::new(Worker(None))),
        ("OpenCL", Box::new(OpenCl::new()?)),
    ];
    let mut worst = Vec::new();
    println!("{:<40} {:>9} {:>9} {:>9} {:>7}", "ms", "recorded", "predicted", "changed", "error");
    for (device_name, mut device) in devices {
        let mut worst_percent = 0.0_f64;
        for (case, milliseconds, changed, factor) in CASES {
            let mut faster = milliseconds;
            faster[changed] /= factor;
            let (mut predictions, mut actual) = (Vec::new(), f64::INFINITY);
            for _ in 0..ROUNDS {
                record(&mut *device, milliseconds, &trace)?;
                predictions.push(what_if(&cli, &trace, NAMES[changed], factor)?);
                record(&mut *device, faster, &trace)?;
                actual = actual.min(what_if(&cli, &trace, NAMES[changed], 1.0)?[0]);
            }
            let quickest = predictions.into_iter().min_by(|a, b| a[0].total_cmp(&b[0]));
            let [recorded, predicted] = quickest.ok_or("there were no rounds")?;
            let percent = 100.0 * (predicted / actual - 1.0).abs();
            let name = format!("{device_name}: {case}");
            println!("{name:<40} {recorded:>9.1} {predicted:>9.1} {actual:>9.1} {percent:>6.1}%");
            worst_percent = worst_percent.max(percent);
        }
        worst.push((device_name, worst_percent));
    }
    println!();
    for (device, percent) in worst {
        verdict(&format!("{device}: the worst case's error, in percent"), percent, 5.0);
    }
    Ok(())
}
