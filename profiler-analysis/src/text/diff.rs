//! The text form of a diff.

use super::TextOptions;
use super::format::{count, plural, tail, time};
use super::page::{ALERT, DIM, Fit, PLAIN, Page};
use crate::stats::ratio;
use crate::{Change, Diff, Measure, Subject, short_name};

const ROWS: usize = 12;

impl Diff {
    /// The text form.
    pub fn to_text(&self, options: &TextOptions) -> String {
        let mut page = Page::new(options);
        if !self.complete {
            page.say(ALERT, "A trace is incomplete or lost records, so its times may be too low.");
        }
        page.say(
            PLAIN,
            &match self.steps {
                Some([base, new]) => format!(
                    "Times are for one step: the mean of {} before and {} after, warm-up apart.",
                    count(base),
                    count(new),
                ),
                None => "Times are for the whole run.".into(),
            },
        );
        self.table(&mut page, "Total", |subject| matches!(subject, Subject::Total));
        self.table(&mut page, "Scope", |subject| matches!(subject, Subject::Scope { .. }));
        self.table(&mut page, "Kernel", |subject| matches!(subject, Subject::Kernel { .. }));

        page.gap();
        let regressions = self.changes.iter().filter(|change| change.regressed).count() as u64;
        match self.fail_above {
            Some(limit) if self.regressed => {
                page.say(ALERT, &format!("{} above {limit}%.", plural(regressions, "regression")));
            }
            Some(limit) => page.say(PLAIN, &format!("No regression above {limit}%.")),
            None if self.changes.iter().any(|change| change.significant) => {}
            None => page.say(PLAIN, "Nothing changed by more than noise."),
        }
        page.finish().trim_end().to_owned() + "\n"
    }

    fn table(&self, page: &mut Page, title: &str, belongs: fn(&Subject) -> bool) {
        let mut changes: Vec<_> = self.changes.iter().filter(|c| belongs(&c.subject)).collect();
        let all = changes.len();
        let is_new_or_gone = |change: &Change| change.base_ns.is_none() || change.new_ns.is_none();
        changes.retain(|change| {
            page.options.rows.is_some()
                || change.significant
                || change.subject == Subject::Total
                || is_new_or_gone(change)
        });
        changes.sort_by_key(|change| !change.regressed);
        changes.truncate(page.limit(ROWS));
        if changes.is_empty() {
            return;
        }
        let columns = [
            (title, if title == "Kernel" { Fit::Name } else { Fit::Ends }),
            ("time", Fit::Name),
            ("base", Fit::Figure),
            ("new", Fit::Figure),
            ("change", Fit::Figure),
            ("", Fit::Figure),
            ("", Fit::Name),
        ];
        let width = page.options.width.saturating_sub(54);
        let rows: Vec<_> = changes.iter().map(|change| self.cells(change, width)).collect();
        page.gap();
        page.table(&columns, &rows);
        if rows.len() < all {
            page.say(
                DIM,
                &format!("… and {} (--all)", plural((all - rows.len()) as u64, "smaller change")),
            );
        }
    }

    fn cells(&self, change: &Change, name_width: usize) -> Vec<String> {
        let (name, measure) = match (&change.subject, change.measure) {
            (Subject::Total, Measure::Host) => ("Step".into(), ""),
            (Subject::Total, Measure::Device) => ("Device time".into(), ""),
            (Subject::Scope { path }, Measure::Host) => (tail(path, name_width), "host"),
            (Subject::Scope { path }, Measure::Device) => (tail(path, name_width), "device"),
            (Subject::Kernel { name }, _) => (short_name(name), ""),
        };
        let sign = if change.new_ns < change.base_ns { '-' } else { '+' };
        let relative = match (change.base_ns, change.new_ns) {
            (None, _) => "appeared".into(),
            (_, None) => "vanished".into(),
            (Some(0), _) => String::new(),
            (Some(base_ns), _) => {
                let most = if sign == '-' && change.new_ns > Some(0) { 99.9 } else { f64::MAX };
                format!("{sign}{:.1}%", (ratio(change.size_ns(), base_ns) * 100.0).min(most))
            }
        };
        let remark = match (change.regressed, self.steps.is_some() && !change.per_step) {
            (true, true) => "REGRESSED, whole run",
            (true, false) => "REGRESSED",
            (false, true) => "whole run",
            (false, false) => "",
        };
        vec![
            name,
            measure.into(),
            change.base_ns.map(time).unwrap_or_default(),
            change.new_ns.map(time).unwrap_or_default(),
            format!("{sign}{}", time(change.size_ns())),
            relative,
            remark.into(),
        ]
    }
}
