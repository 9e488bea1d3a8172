//! A library that stacks pass through, and that a program loads after it has started.

#![allow(unsafe_code, reason = "it exports a symbol")]

/// Calls `callback`, and has a frame of its own meanwhile.
#[unsafe(no_mangle)]
pub extern "C" fn call_back(callback: extern "C" fn()) {
    callback();
    std::hint::black_box(());
}
