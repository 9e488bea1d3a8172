//! Profiles candle's BERT, unmodified, through the `tracing` spans that it already has.

mod embedder;
mod hub;
mod slowdown;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, value_parser};
use kernscope::{Session, step};
use tracing_subscriber::prelude::*;

use crate::embedder::Embedder;

const SENTENCES: [&str; 4] = [
    "The kernel finished long after the host had moved on.",
    "Bake the bread until its crust turns golden.",
    "GPU work runs asynchronously from the CPU that launches it.",
    "Leave the loaf in the oven for forty minutes.",
];

/// Embeds sentences with candle's BERT, and reports where the time went.
#[derive(Parser)]
struct Options {
    /// A name on the Hugging Face hub, or a folder with config.json, tokenizer.json and
    /// model.safetensors
    #[arg(long, default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: String,
    /// Where downloaded models are kept
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target/models"))]
    cache: PathBuf,
    /// How many times to embed the sentences
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    passes: u32,
    /// Times that many passes with recording and without, in place of a report
    #[arg(long)]
    slowdown: bool,
    /// The trace to write
    #[arg(short, long, default_value = "bert.kscope")]
    out: PathBuf,
    /// The sentences to compare
    #[arg(default_values = SENTENCES, hide_default_value = true)]
    sentences: Vec<String>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let folder = hub::folder(&options.model, &options.cache)?;
    if options.slowdown {
        return slowdown::measure(&folder, &options.sentences, options.passes, &options.out);
    }

    // candle makes its spans as it loads a model, so the layer comes first.
    tracing_subscriber::registry().with(kernscope::layer()).init();
    let embedder = Embedder::load(&folder)?;
    let batch = embedder.tokenize(&options.sentences)?;

    let session = Session::start(&options.out)?;
    let mut similarities = Vec::new();
    for pass in 0..options.passes {
        let _step = step!("embed", pass);
        similarities = embedder.similarities(&batch)?;
    }
    let recording = session.stop()?;

    print_nearest(&options.sentences, &similarities);
    println!("\n{}", recording.report()?);
    Ok(())
}

fn print_nearest(sentences: &[String], similarities: &[Vec<f32>]) {
    for (at, (sentence, row)) in sentences.iter().zip(similarities).enumerate() {
        let others = row.iter().enumerate().filter(|&(other, _)| other != at);
        if let Some((nearest, score)) = others.max_by(|a, b| a.1.total_cmp(b.1)) {
            println!("{at} is nearest to {nearest} ({score:.2}): {}", sentence.escape_debug());
        }
    }
}
