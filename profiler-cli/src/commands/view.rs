//! `kernscope view`.

use crate::exit::Result;

/// Open the timeline in a browser
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result {
    Err("view is not built yet".into())
}
