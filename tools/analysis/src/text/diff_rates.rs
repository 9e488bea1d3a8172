//! The rows of a diff's table of rates.

use kernscope_model::peaks::Rate;

use crate::{RateChange, Worker};

const ROWS: usize = 8;

/// The rows, with the columns of the other tables, and how many are left out.
pub(super) fn rows(changes: &[RateChange], limit: Option<usize>) -> (Vec<Vec<String>>, u64) {
    let rows: Vec<_> = changes.iter().take(limit.unwrap_or(ROWS)).map(cells).collect();
    let left_out = changes.len() - rows.len();
    (rows, left_out as u64)
}

fn cells(change: &RateChange) -> Vec<String> {
    let name = match &change.worker {
        Worker::Scope { path } => path.to_string(),
        Worker::Operators { name } => (*name).to_owned(),
    };
    let unit = match change.unit {
        "flops" => Rate::Flops,
        "bytes" => Rate::Bytes,
        _ => Rate::Items,
    };
    let [base, new] = [change.base_per_s, change.new_per_s]
        .map(|rate| rate.map(|rate| unit(rate).to_string()).unwrap_or_default());
    let relative = match (change.base_per_s, change.new_per_s) {
        (None, _) => "appeared".into(),
        (_, None) => "vanished".into(),
        (Some(base), Some(new)) if base > 0.0 => format!("{:+.1}%", (new / base - 1.0) * 100.0),
        _ => String::new(),
    };
    let blank = String::new;
    vec![name, change.time.into(), base, new, blank(), relative, blank(), blank()]
}
