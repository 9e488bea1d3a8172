//! `kernscope view`.

use std::path::Path;

use kernscope_viewer::{Server, Timeline};

use crate::exit::Result;
use crate::inputs::{InputArgs, Inputs};
use crate::peaks::PeakArgs;
use crate::{allocator, output};

/// Open the timeline in a browser
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kernscope view run.kscope
  kernscope view logs/ --rank 0-3                     Four ranks, from a folder of traces
  kernscope view run.kscope --port 8731 --no-open     On a remote machine, for ssh -L

It prints the page's address, and serves until interrupted. BROWSER chooses the browser.")]
pub struct Args {
    /// The port to serve on, at 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    peaks: PeakArgs,
}

pub fn run(args: Args) -> Result {
    let port = args.port.unwrap_or(0);
    let server = Server::bind(port)
        .map_err(|error| format!("can't listen on port {port}: {error}. Choose another --port."))?;
    // The timeline has all that it needs, so the job and an import's events are dropped here.
    let timeline = allocator::returning_large_blocks(|| -> Result<_> {
        let inputs = Inputs { peaks: args.peaks.to_peaks(), ..args.inputs.open()? };
        let timeline = Timeline::new(&inputs.join()?, &inputs.sources(), &title(&inputs))?;
        inputs.progress.clear();
        Ok(timeline)
    })?;

    let url = format!("http://{}/", server.address());
    output::print(&url)?;
    output::say("serving the timeline. Press Ctrl-C to stop.");
    if !args.no_open {
        // A browser in the terminal doesn't return until it quits, and needs the page meanwhile.
        std::thread::spawn(move || {
            if let Err(error) = opener::open_browser(&url) {
                output::say(&format!("no browser opened ({error}). Visit the address."));
            }
        });
    }
    server.serve(&timeline)
}

/// What the page calls a job: the file or folder that was named, or the folder that holds them all.
pub(super) fn title(inputs: &Inputs) -> String {
    let paths: Vec<_> =
        inputs.paths.iter().map(|path| path.canonicalize().unwrap_or(path.clone())).collect();
    let holds_all = |folder: &&Path| paths.iter().all(|path| path.starts_with(folder));
    let name = paths.first().and_then(|first| first.ancestors().find(holds_all)?.file_name());
    name.map_or_else(|| format!("{} traces", paths.len()), |name| name.to_string_lossy().into())
}
