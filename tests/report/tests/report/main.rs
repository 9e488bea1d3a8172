//! The commands that read traces, as a user runs them.

mod answers;
mod commands;
mod gate;
mod imports;
#[cfg(target_os = "linux")]
mod limits;
mod pytorch;
mod real_traces;
mod steps;
mod what_if;

use std::path::PathBuf;

/// One of the stored inputs in `cases`.
fn case(name: &str) -> PathBuf {
    kernscope_test_support::root().join("tests/report/cases").join(name)
}
mod work;
