//! `kernscope report`.

use crate::exit::Result;

/// Say where the time went, and what to try
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result {
    Err("report is not built yet".into())
}
