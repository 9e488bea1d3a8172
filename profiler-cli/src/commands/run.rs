//! `kernscope run`.

use crate::exit::Result;

/// Record a program that calls kernscope::init(), then report
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result {
    Err("run is not built yet".into())
}
