//! What is missing or wrongly set up.

use kernscope_opencl::{Error, Queue, default_device};
use kernscope_test_support::{child, run};
use opencl3::command_queue::CommandQueue;

use crate::support::Rig;

#[test]
#[cfg(target_os = "linux")]
fn a_missing_library_is_an_error_that_says_what_to_install() {
    match child() {
        Some(mut child) => {
            // An empty file hides any real library.
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join("libOpenCL.so.1"), "").unwrap();
            let output =
                run(child.env("LD_LIBRARY_PATH", folder.path()).env_remove("OPENCL_DYLIB_PATH"));
            assert!(output.contains("ocl-icd-libopencl1"), "{output}");
        }
        None => println!("{}", default_device().unwrap_err()),
    }
}

#[test]
#[ignore = "needs the OpenCL loader"]
fn a_missing_driver_is_an_error_that_says_what_to_install() {
    match child() {
        Some(mut child) => {
            let no_drivers = tempfile::tempdir().unwrap();
            let output = run(child.env("OCL_ICD_VENDORS", no_drivers.path()));
            assert!(output.contains("pocl-opencl-icd"), "{output}");
        }
        None => println!("{}", default_device().unwrap_err()),
    }
}

#[test]
#[ignore = "needs an OpenCL driver"]
fn a_queue_without_profiling_is_refused() {
    let rig = Rig::new();
    let queue = CommandQueue::create_default(&rig.context, 0).unwrap();
    assert!(matches!(Queue::new(queue), Err(Error::ProfilingOff)));
}
