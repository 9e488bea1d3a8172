//! The text form of a prediction.

use super::TextOptions;
use super::format::{count, head, plural, tail, time};
use super::page::{BOLD, DIM, PLAIN, Page};
use super::table::{Fit, Table};
use crate::{Target, WhatIf};

const SERIES: usize = 3;
const RANKS: usize = 8;

fn describe(target: &Target) -> String {
    let change = match target.factor {
        f64::INFINITY => "took no time".to_owned(),
        factor => format!("were {factor} times as fast"),
    };
    let ops = format!("{} in {}", time(target.device_ns), plural(target.device_ops, "operation"));
    let work = match (target.is_scope, target.device_ops) {
        (true, 0) => format!("{} on the host", time(target.host_ns)),
        (true, _) => format!("{} on the host, and {ops}", time(target.host_ns)),
        (false, _) => ops,
    };
    let kind = match (target.is_scope, target.is_function) {
        (true, _) => "scope",
        (false, true) => "the device work of function",
        (false, false) => "kernel",
    };
    format!("{kind} `{}` ({work}) {change}", head(&target.name, 60))
}

fn cells(name: String, base_ns: u64, predicted_ns: u64) -> Vec<String> {
    let (sign, apart_ns) =
        (if predicted_ns > base_ns { '+' } else { '-' }, base_ns.abs_diff(predicted_ns));
    let [change, share] = match apart_ns {
        0 => ["none".to_owned(), String::new()],
        _ => [
            format!("{sign}{}", time(apart_ns)),
            format!("{sign}{:.1}%", 100.0 * crate::stats::ratio(apart_ns, base_ns)),
        ],
    };
    vec![name, time(base_ns), time(predicted_ns), change, share]
}

impl WhatIf {
    /// The text form.
    pub fn to_text(&self, options: &TextOptions) -> String {
        let mut page = Page::new(options);
        let changes: Vec<_> = self.changes.iter().map(describe).collect();
        page.paragraph(PLAIN, &format!("If {}:", changes.join(", and ")));

        let mut rows = vec![cells("Run".into(), self.base_ns, self.predicted_ns)];
        for series in self.steps.iter().take(page.limit(SERIES)) {
            let name = format!("Median step of {}", tail(&series.path.names(), 40));
            rows.push(cells(name, series.base_ns, series.predicted_ns));
        }
        let ranks = if self.ranks.len() > 1 { &self.ranks[..] } else { &[] };
        let (shown, rest) = ranks.split_at(page.limit(RANKS).min(ranks.len()));
        for rank in shown {
            let label = rank.label.clone().unwrap_or_else(|| format!("Rank {}", rank.rank));
            rows.push(cells(label, rank.base_ns, rank.predicted_ns));
        }
        let figures = ["recorded", "predicted", "change", ""].map(|title| (title, Fit::Figure));
        let columns = [&[("Time", Fit::Ends)], &figures[..]].concat();
        page.gap();
        page.table(&Table { columns: &columns, spare: &[] }, &rows);
        if !rest.is_empty() {
            page.paragraph(DIM, &format!("… and {} (--all)", count(rest.len() as u64) + " more"));
        }
        if self.predicted_ns == self.base_ns
            && self.changes.iter().all(|target| target.factor > 1.0)
        {
            page.paragraph(PLAIN, "That work is not on the critical path: other work hides it.");
        }

        page.gap();
        page.paragraph(BOLD, "What this can't know");
        self.caveats.iter().for_each(|caveat| page.wrap(PLAIN, "- ", "  ", caveat));
        page.finish()
    }
}
