//! Benchmarks, the cold cache and NVML. No check changes a GPU's clocks or limits.

use std::ffi::c_void;
use std::process::Command;
use std::time::{Duration, Instant};

use kernscope::Session;
use kernscope::bench::{Bench, Table, Verdict};

use crate::check::{Check, Result, ensure, ensure_eq, observe};
use crate::gpu::{Stream, ensure_spin_time, milliseconds};
use crate::library::{out, pointer};
use crate::machine::{self, bundled, output_of};
use crate::trace::{Report, record};

/// One thread makes 1,024 loads, 4 KiB apart, that bypass L1. Each address depends on the zero that
/// the load before it read, so the kernel's time is the latency of L2, or of memory.
const CHASE_PTX: &str = ".version 6.0
.target sm_50
.address_size 64
.visible .entry chase(.param .u64 buffer)
{
    .reg .pred %more;
    .reg .u32 %left;
    .reg .u64 %at, %zero;
    ld.param.u64 %at, [buffer];
    cvta.to.global.u64 %at, %at;
    mov.u32 %left, 1024;
LOAD:
    ld.global.cg.u64 %zero, [%at];
    add.u64 %at, %at, %zero;
    add.u64 %at, %at, 4096;
    sub.u32 %left, %left, 1;
    setp.ne.u32 %more, %left, 0;
    @%more bra LOAD;
    st.global.u64 [%at], %zero;
    ret;
}
\0";
const CHASE_BYTES: usize = 1025 * 4096;

pub fn checks() -> Vec<Check> {
    vec![
        Check::new("bench-matmul", matmul),
        Check::new("bench-cold-cache", cold_cache),
        Check::new("bench-paired", paired).timeout_seconds(60),
        Check::new("nvml", nvml),
    ]
}

fn observe_lines(text: impl ToString) {
    text.to_string().lines().for_each(|line| observe!("{line}"));
}

fn brief() -> Bench {
    Bench::new().min_time(milliseconds(20)).max_time(milliseconds(200))
}

fn matmul() -> Result {
    let mut example = Command::new(bundled("bin/matmul"));
    let output = output_of(example.args(machine::is_fake().then_some("--no-verify")))?;
    observe_lines(&output);
    ensure!(output.contains(" MHz."), "NVML gave no clock");
    ensure!(output.contains("% of compute"), "there is no share of the peak");
    let is_faster = output.contains("blocked is faster than tiled");
    ensure!(is_faster || machine::is_fake(), "the last version is not the fastest");
    Ok(())
}

/// Returns the function that launches [`CHASE_PTX`] on `stream`.
fn load_chase(stream: Stream) -> Result<impl Fn() + Copy> {
    let (driver, buffer) = (stream.gpu.driver, stream.gpu.allocate(CHASE_BYTES)?);
    // SAFETY: the strings are null-terminated, and the buffer is as long as we say.
    let kernel = unsafe {
        driver.call("cuMemsetD8Async", &[buffer, 0, CHASE_BYTES, stream.handle])?;
        let module = driver.create("cuModuleLoadData", &[pointer(CHASE_PTX)])?;
        driver.create("cuModuleGetFunction", &[module, pointer("chase\0")])?
    };
    Ok(move || {
        let mut arguments = [(&raw const buffer).cast::<c_void>()];
        let launch = [kernel, 1, 1, 1, 1, 1, 1, 0, stream.handle, out(&mut arguments), 0];
        // SAFETY: the kernel takes the buffer's address, and stays within it.
        unsafe { driver.call("cuLaunchKernel", &launch) }.expect("the launch succeeds");
    })
}

fn cold_cache() -> Result {
    let chase = load_chase(Stream::open()?)?;
    let (warm, cold) = (brief().run("warm", chase)?, brief().cold_cache(true).run("cold", chase)?);
    observe_lines(Table::new([&warm, &cold]));
    let slowdown = cold.times.median().div_duration_f64(warm.times.median());
    ensure!(slowdown > 1.3 || machine::is_fake(), "cold loads take {slowdown:.2} times as long");

    let bench = Bench::new().warm_up(1).max_samples(10).cold_cache(true);
    let (report, _) = record("cold", || Ok(bench.run("cold", chase).map(drop)?))?;
    report.ensure_whole()?;
    ensure_eq!((report.count("/totals/kernels")?, report.count("/totals/ops")?), (11, 11));
    Ok(())
}

fn paired() -> Result {
    const TRIALS: usize = 20;
    let stream = Stream::open()?;
    let spin = |us| move || stream.spin(Duration::from_micros(us)).expect("the launch succeeds");
    let start = Instant::now();
    let alone = brief().run("spin", spin(200))?;
    observe!("{} samples of 200 µs took {:?}", alone.times.all().len(), start.elapsed());
    ensure_spin_time(alone.times.median(), Duration::from_micros(200))?;

    let (mut false_alarms, mut found) = (0, 0);
    for trial in 0..TRIALS {
        let same = brief().compare(("base", spin(200)), ("same", spin(200)))?;
        let slower = brief().compare(("base", spin(200)), ("slower", spin(220)))?;
        false_alarms += usize::from(matches!(same.verdict, Verdict::Faster | Verdict::Slower));
        found += usize::from(slower.verdict == Verdict::Slower);
        if trial == 0 {
            observe_lines(slower);
        }
    }
    observe!("of {TRIALS} trials, {false_alarms} told equals apart, and {found} found 10%");
    ensure!(false_alarms <= 1 && found >= TRIALS - 1, "the comparison is not reliable");
    Ok(())
}

fn nvml() -> Result {
    let stream = Stream::open()?;
    let session = Session::builder().nvml(true).start("nvml.kscope")?;
    // Idle first: the clock is then low, which must not count as throttling.
    std::thread::sleep(milliseconds(500));
    for _ in 0..100 {
        stream.spin(milliseconds(10))?;
        stream.synchronize()?;
    }
    session.stop()?;

    let report = Report::of("nvml.kscope")?;
    report.ensure_whole()?;
    let plausible = [
        ("sm_clock", 100.0..5e3),
        ("memory_clock", 100.0..2e4),
        ("power", 5.0..2e3),
        ("memory_used", 1e6..1e12),
        ("throttle_reasons", 0.0..256.0),
    ];
    for (name, range) in plausible {
        let row = report.rows("counters").find(|row| row["name"] == name);
        let row = row.ok_or_else(|| format!("there is no counter {name}"))?;
        observe!("{row}");
        ensure!(
            row["max"].as_f64().is_some_and(|max| range.contains(&max)),
            "{name} is implausible"
        );
    }
    let finding = report.rows("findings").find(|row| row["rule"] == "throttled");
    ensure!(finding.is_none(), "one spinning thread is said to throttle the GPU: {finding:?}");
    Ok(())
}
