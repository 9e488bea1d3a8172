//! `kernscope capture`.

use crate::exit::Result;

/// Record from running processes
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result {
    Err("capture is not built yet".into())
}
