//! The two functions of `libcudart` that the self-test calls. The fake also goes by that name.

use crate::cupti::callback::{Domain, traced};
use crate::driver::memory::{cuMemAlloc_v2, cuMemsetD8Async};
use crate::state::Handle;

#[unsafe(no_mangle)]
extern "C" fn cudaMalloc(out: *mut usize, bytes: usize) -> u32 {
    let params = [out as usize, bytes];
    traced(Domain::Runtime, c"cudaMalloc_v3020", &params, || cuMemAlloc_v2(out, bytes))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemsetAsync(address: usize, value: u32, bytes: usize, stream: Handle) -> u32 {
    traced(
        Domain::Runtime,
        c"cudaMemsetAsync_v3020",
        &[address, value as usize, bytes, stream],
        || cuMemsetD8Async(address, value as u8, bytes, stream),
    )
}
