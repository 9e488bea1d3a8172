//! `kernscope diff`.

use crate::exit::Result;

/// Compare two jobs by scope and kernel
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result {
    Err("diff is not built yet".into())
}
