//! Launches kernels on a host stream, with no annotations and no `init()`.
//!
//! With the path of `late_library`, it also launches from a callback of that library.

#![allow(unsafe_code, reason = "it loads a library")]

use std::hint::black_box;

use kernscope::host::Stream;

struct Block {
    heads: usize,
}

impl Block {
    #[inline(never)]
    fn forward(&self, stream: &Stream) {
        attention(stream, self.heads);
        normalize(stream);
        black_box(());
    }
}

#[inline(never)]
fn attention(stream: &Stream, heads: usize) {
    (0..heads).for_each(|_| stream.launch("softmax", || ()));
    black_box(());
}

#[inline(always)]
fn normalize(stream: &Stream) {
    stream.launch("norm", || ());
}

#[inline(never)]
extern "C" fn called_back() {
    Stream::new("late").launch("late", || ());
}

#[inline(never)]
fn through_library(path: &str) {
    // SAFETY: the test names its own library, whose function has this type.
    unsafe {
        let library = libloading::Library::new(path).unwrap();
        library.get::<extern "C" fn(extern "C" fn())>("call_back").unwrap()(called_back);
    }
}

fn main() {
    let stream = Stream::new("compute");
    for _ in 0..black_box(3) {
        Block { heads: black_box(4) }.forward(&stream);
    }
    stream.synchronize();
    // The library is unloaded after each call.
    for path in std::env::args().skip(1) {
        through_library(&path);
    }
}
