//! `kernscope doctor`.

use crate::exit::Result;

/// Say what works on this machine, and how to mend the rest
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result {
    Err("doctor is not built yet".into())
}
