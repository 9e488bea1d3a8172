//! NVML's readings in a recording.

use std::collections::BTreeSet;

use kernscope::{Session, SessionBuilder};
use kernscope_cuda_support::{Fakes, Gpu, calls, fake_driver_folder, set_clock};
use kernscope_model::join::Joined;

use crate::trace::{eventually, read};

fn record(builder: SessionBuilder, work: impl FnOnce()) -> Joined {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.kscope");
    let session = builder.start(&path).unwrap();
    work();
    session.stop().unwrap();
    read(&path)
}

/// Waits for a sample that began after this call. Memory is the last reading of each.
fn wait_for_sample() {
    let before = calls("nvmlDeviceGetMemoryInfo_v2");
    eventually(|| calls("nvmlDeviceGetMemoryInfo_v2") >= before + 2);
}

/// Each value that each counter took, as `ordinal name value unit`.
fn readings(process: &Joined) -> Vec<String> {
    let lines = process.counter_levels().map(|level| {
        let ordinal = process.devices[level.counter.device().unwrap().index()].ordinal;
        let (name, unit) =
            (process.counter_name(level.counter), process.counter_unit(level.counter));
        format!("{ordinal} {name} {} {unit}", level.value).trim_end().to_owned()
    });
    lines.collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn a_session_that_asks_gets_the_readings_of_the_gpus_that_it_uses() {
    Fakes::new().set("devices", 3).run(|| {
        Gpu::open(1);
        let process = record(Session::builder().nvml(true), || {
            wait_for_sample();
            set_clock(1, 900, 0x2 | 0x20);
            wait_for_sample();
        });
        let expected = [
            "1 memory_clock 1215 MHz",
            "1 memory_used 2147483648 bytes",
            "1 power 250.5 W",
            "1 sm_clock 210 MHz",
            "1 sm_clock 900 MHz",
            "1 throttle_reasons 0",
            "1 throttle_reasons 32",
        ];
        assert_eq!(readings(&process), expected);

        let next = record(Session::builder(), || Gpu::open(1).stream().run("k", 5));
        assert_eq!(readings(&next), [""; 0]);
    });
}

#[test]
fn the_variable_overrides_the_session_and_nvml_is_not_loaded_unless_it_is_wanted() {
    Fakes::new().env("KERNSCOPE_NVML", "on").run(|| {
        Gpu::open(0);
        assert_eq!(readings(&record(Session::builder(), wait_for_sample)).len(), 5);
    });
    for (variable, option) in [("off", true), ("", false), ("sometimes", false)] {
        Fakes::new().env("KERNSCOPE_NVML", variable).run(|| {
            let stream = Gpu::open(0).stream();
            let process = record(Session::builder().nvml(option), || stream.run("k", 5));
            assert_eq!(calls("nvmlInit_v2"), 0);
            let is_noted = process.notes.iter().any(|note| note.contains("KERNSCOPE_NVML"));
            assert_eq!(is_noted, variable == "sometimes");
        });
    }
}

#[test]
fn an_older_driver_is_asked_in_its_own_way() {
    Fakes::new().set("version", 11080).run(|| {
        Gpu::open(0);
        set_clock(0, 900, 0x4);
        let readings = readings(&record(Session::builder().nvml(true), wait_for_sample));
        assert!(readings.contains(&"0 power 240 W".into()), "{readings:?}");
        assert!(readings.contains(&"0 throttle_reasons 4".into()), "{readings:?}");
    });
}

#[test]
fn if_nvml_fails_the_trace_says_why_and_keeps_its_kernels() {
    let folder = tempfile::tempdir().unwrap();
    let driver = fake_driver_folder().join("libcuda.so.1");
    std::os::unix::fs::symlink(driver, folder.path().join("libcuda.so.1")).unwrap();
    // An empty file stands in for a missing library, since this machine may have a real one.
    std::fs::write(folder.path().join("libnvidia-ml.so.1"), "").unwrap();
    let machines = [
        (Fakes::new().env("LD_LIBRARY_PATH", folder.path()), "NVML did not load"),
        (Fakes::new().set("nvml_error", 18), "Reboot after a driver update"),
    ];
    for (machine, words) in machines {
        machine.run(|| {
            let stream = Gpu::open(0).stream();
            let process = record(Session::builder().nvml(true), || stream.run("k", 5));
            assert!(process.notes.iter().any(|note| note.contains(words)), "{:?}", process.notes);
            assert_eq!((process.ops().count(), readings(&process).len()), (1, 0));
        });
    }
}
