//! Measures what recording costs a forward pass.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use cpu_time::ProcessTime;
use kernscope::Session;
use tracing_subscriber::prelude::*;

use crate::embedder::Embedder;

/// Times a model whose spans are disabled against one whose spans are recorded, in turns.
pub fn measure(folder: &Path, sentences: &[String], pairs: u32, out: &Path) -> Result<()> {
    // A span belongs to the subscriber that there was when it was made.
    let plain = Embedder::load(folder)?;
    tracing_subscriber::registry().with(kernscope::layer()).init();
    let traced = plain.twin()?;
    let batch = plain.tokenize(sentences)?;
    let time = |model: &Embedder| -> Result<[f64; 2]> {
        // This pass warms the caches, and takes the cost of a session's start.
        model.similarities(&batch)?;
        let (wall, cpu) = (Instant::now(), ProcessTime::now());
        model.similarities(&batch)?;
        Ok([wall.elapsed(), cpu.elapsed()].map(|time| time.as_secs_f64() * 1e3))
    };

    let (mut without, mut with) = (Vec::new(), Vec::new());
    for pair in 0..pairs {
        for recorded in [pair % 2 == 0, pair % 2 != 0] {
            if recorded {
                let session = Session::start(out)?;
                with.push(time(&traced)?);
                ensure!(session.stop()?.lost() == 0, "the recording lost ranges");
            } else {
                without.push(time(&plain)?);
            }
        }
    }
    for (at, clock) in ["Wall time", "CPU time, all threads"].into_iter().enumerate() {
        println!("{clock:<24}{:>10}{:>10}{:>10}", "25%", "median", "75%");
        print_quartiles("no subscriber, ms", without.iter().map(|times| times[at]));
        print_quartiles("recorded, ms", with.iter().map(|times| times[at]));
        print_quartiles("ratio in a pair", with.iter().zip(&without).map(|(a, b)| a[at] / b[at]));
    }
    Ok(())
}

fn print_quartiles(name: &str, values: impl Iterator<Item = f64>) {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let [first, median, third] = [1, 2, 3].map(|quarter| values[values.len() * quarter / 4]);
    println!("  {name:<22}{first:>10.3}{median:>10.3}{third:>10.3}");
}
