//! Launches kernels through the CUDA driver. It doesn't link kernscope.

#![allow(unsafe_code, reason = "it calls the driver")]

use std::hint::black_box;

use libloading::Library;

const PTX: &str = concat!(include_str!("../../../../profiler-cupti/src/probe.ptx"), "\0");

struct Driver {
    library: Library,
    kernel: usize,
}

impl Driver {
    /// Every argument of these functions is passed as a word, and surplus words are ignored.
    #[inline(always)]
    fn call(&self, name: &str, arguments: &[usize]) {
        type W = usize;
        type Function = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W) -> u32;
        let [a, b, c, d, e, f, g, h, i, j, k] =
            std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
        // SAFETY: the callers pass the driver's own handles, and pointers to their locals.
        let status =
            unsafe { self.library.get::<Function>(name).unwrap()(a, b, c, d, e, f, g, h, i, j, k) };
        assert_eq!(status, 0, "{name}");
    }

    fn create(&self, name: &str, arguments: &[usize]) -> usize {
        let mut handle = 0_usize;
        self.call(name, &[&[&raw mut handle as usize], arguments].concat());
        handle
    }

    #[inline(always)]
    fn spin(&self, duration_ns: u64) {
        let arguments = [&raw const duration_ns];
        self.call(
            "cuLaunchKernel",
            &[self.kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments.as_ptr() as usize],
        );
    }
}

#[inline(never)]
fn attention(driver: &Driver) {
    driver.spin(30_000);
    driver.spin(30_000);
}

#[inline(never)]
fn mlp(driver: &Driver) {
    driver.spin(100_000);
}

fn main() {
    // SAFETY: this is the driver, or the fake one.
    let library = unsafe { Library::new("libcuda.so.1") }.unwrap();
    let mut driver = Driver { library, kernel: 0 };
    driver.call("cuInit", &[0]);
    driver.call("cuCtxSetCurrent", &[driver.create("cuDevicePrimaryCtxRetain", &[0])]);
    let module = driver.create("cuModuleLoadData", &[PTX.as_ptr() as usize]);
    driver.kernel =
        driver.create("cuModuleGetFunction", &[module, c"kernscope_spin".as_ptr() as usize]);
    for _ in 0..black_box(3) {
        attention(&driver);
        mlp(&driver);
    }
    driver.call("cuCtxSynchronize", &[]);
}
