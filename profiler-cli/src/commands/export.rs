//! `kernscope export`.

use crate::exit::Result;

/// Convert traces for another tool
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result {
    Err("export is not built yet".into())
}
