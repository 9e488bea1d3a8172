//! The page as one file, and the data inside it.

use std::io::BufReader;

use base64::Engine;
use flate2::read::GzDecoder;
use kernscope_model::join::{Job, Options};
use kernscope_viewer::Timeline;
use serde_json::Value;

use crate::client::{decode, lines_of};
use crate::{MARKUP, Mark, Training};

/// The page of a run, and what it says of merged events.
pub fn page_of(training: Training, budget_bytes: usize) -> (String, Option<String>) {
    let job = Job::read(&[&training], &Options::default()).expect("a job");
    let timeline = Timeline::new(&job, &[&training], MARKUP).expect("a timeline");
    timeline.to_html(budget_bytes).expect("a page")
}

/// The data that a page holds.
pub fn data_of(html: &str) -> Value {
    let (_, rest) = html.split_once(r#"type="application/octet-stream">"#).expect("a data block");
    let packed = rest.split_once('<').expect("its end").0;
    let packed = base64::engine::general_purpose::STANDARD.decode(packed).expect("Base64");
    serde_json::from_reader(BufReader::new(GzDecoder::new(&packed[..]))).expect("JSON")
}

/// The marks of every lane with this role, in the data of a page.
pub fn lane_of(data: &Value, role: &str) -> Vec<Mark> {
    let (mut frame, wanted) = (data["frame"].clone(), lines_of(&data["overview"], role));
    let lines = frame["lines"].as_array_mut().expect("a list");
    lines.retain(|line| wanted.iter().any(|&number| line[0] == number));
    decode(&frame, matches!(role, "memory" | "counter"))
}
