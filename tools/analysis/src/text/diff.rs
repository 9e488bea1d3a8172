//! The text form of a diff, and the sentences and cells that its Markdown form shares.

use super::format::{count, head, plural, tail, time};
use super::page::{ALERT, DIM, PLAIN, Page};
use super::table::{Fit, Table, number_duplicates};
use super::{TextOptions, diff_rates};
use crate::stats::ratio;
use crate::{Change, Diff, DiffBy, Measure, Subject, short_name};

const ROWS: usize = 12;

/// The tables of a diff.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Section {
    Totals,
    Scopes,
    Kernels,
    Operators,
    Functions,
    Kinds,
    Rates,
}

impl Section {
    pub const ALL: [Self; 7] = [
        Self::Totals,
        Self::Scopes,
        Self::Kernels,
        Self::Operators,
        Self::Functions,
        Self::Kinds,
        Self::Rates,
    ];

    fn of(subject: &Subject) -> Self {
        match subject {
            Subject::Scope { .. } => Self::Scopes,
            Subject::Kernel { .. } => Self::Kernels,
            Subject::Operator { .. } => Self::Operators,
            Subject::Function { .. } => Self::Functions,
            Subject::KernelKind { .. } => Self::Kinds,
            _ => Self::Totals,
        }
    }

    /// The titles of its columns.
    pub fn titles(self) -> [&'static str; 8] {
        let first = match self {
            Self::Totals => "Total",
            Self::Scopes => "Scope",
            Self::Kernels => "Kernel",
            Self::Operators => "Operator",
            Self::Functions => "Function",
            Self::Kinds => "Kind",
            Self::Rates => "Whole-run rate",
        };
        [first, "time", "base", "new", "change", "", "noise", ""]
    }
}

impl Diff {
    /// The text form.
    pub fn to_text(&self, options: &TextOptions) -> String {
        let mut page = Page::new(options);
        self.inconclusive.iter().for_each(|reason| page.paragraph(ALERT, reason));
        self.notes.iter().for_each(|note| page.paragraph(PLAIN, note));
        page.paragraph(PLAIN, &self.basis());
        for section in Section::ALL {
            let (rows, left_out) = self.rows(section, options.rows);
            if rows.is_empty() {
                continue;
            }
            let has_paths =
                matches!(section, Section::Scopes | Section::Functions | Section::Rates);
            let first = if has_paths { Fit::ScopePath } else { Fit::Name };
            let mut columns = section.titles().map(|title| (title, Fit::Figure));
            (columns[0].1, columns[1].1, columns[7].1) = (first, Fit::Name, Fit::Remark);
            page.gap();
            page.table(&Table { columns: &columns, spare: &["change", "noise"] }, &rows);
            if left_out > 0 {
                page.paragraph(DIM, &format!("… and {} (--all)", plural(left_out, "more change")));
            }
        }
        page.gap();
        let is_alarming = self.regressed || !self.inconclusive.is_empty();
        page.paragraph(if is_alarming { ALERT } else { PLAIN }, &self.conclusion());
        if let Some(warning) = self.noise_warning() {
            page.paragraph(PLAIN, &warning);
        }
        page.finish()
    }

    /// Why the sides can't be compared, in one line. `None` if they can.
    pub fn obstacle(&self) -> Option<String> {
        let first = self.inconclusive.first()?;
        Some(match self.inconclusive.len() as u64 - 1 {
            0 => first.clone(),
            more => format!("{first} See above for {}.", plural(more, "more reason")),
        })
    }

    /// One sentence that sums it up.
    pub(crate) fn conclusion(&self) -> String {
        let how_many =
            |is: fn(&Change) -> bool| self.changes.iter().filter(|c| is(c)).count() as u64;
        match (self.fail_above, how_many(|change| change.significant)) {
            _ if !self.inconclusive.is_empty() => {
                "Inconclusive: the runs can't be compared.".into()
            }
            (Some(limit), _) if self.regressed => {
                format!("{} above {limit}%.", plural(how_many(|c| c.regressed), "regression"))
            }
            (Some(limit), _) => format!("No regression above {limit}%."),
            (None, _) if matches!(self.by, DiffBy::Kind | DiffBy::Operator) => {
                self.largest_difference()
            }
            (None, 0) => "Nothing changed by more than noise.".into(),
            (None, changed) => format!("{} changed by more than noise.", plural(changed, "time")),
        }
    }

    /// The row that explains most of the difference between two programs.
    fn largest_difference(&self) -> String {
        let rows =
            self.changes.iter().filter(|change| Section::of(&change.subject) != Section::Totals);
        let mut differences = rows.filter(|change| change.size_ns() > change.noise_ns);
        let Some(largest) = differences.next() else {
            return "Nothing changed by more than noise.".into();
        };
        let cells = self.cells(largest);
        format!("The largest difference is in {}: {}.", head(&cells[0], 60), cells[4])
    }

    /// What to do if noise may hide a regression.
    pub(crate) fn noise_warning(&self) -> Option<String> {
        let hidden = self.changes.iter().filter(|change| change.hidden_by_noise).count() as u64;
        (hidden > 0 && !self.regressed && self.inconclusive.is_empty()).then(|| {
            format!(
                "{} grew by more than the limit, but within the noise. More steps or runs would \
                 tell.",
                plural(hidden, "time")
            )
        })
    }

    /// What the times are means over.
    pub(crate) fn basis(&self) -> String {
        let both = |base, new| format!("{} before and {} after", count(base), count(new));
        let is_other = |change: &Change| change.per_step && change.series != self.series;
        let name = match &self.series {
            Some(series) if self.changes.iter().any(is_other) => {
                format!(" of {}", tail(&series.names(), 40))
            }
            _ => String::new(),
        };
        let mut text = match self.base.steps.zip(self.new.steps) {
            Some((base, new)) => {
                format!(
                    "Times are for one step{name}: the mean of {}, warm-up apart.",
                    both(base, new)
                )
            }
            None => "Times are for the whole run.".into(),
        };
        let (base, new) = (&self.base, &self.new);
        if (base.ranks, new.ranks) != (1, 1) {
            text +=
                &format!(" They are for one rank: the mean of {}.", both(base.ranks, new.ranks));
        }
        if (base.runs, new.runs) != (1, 1) {
            text += &if crate::diff::are_paired(base.runs as usize, new.runs as usize) {
                format!(" Each is from the median of {} pairs of runs.", base.runs)
            } else {
                format!(" Each is the median of the runs: {}.", both(base.runs, new.runs))
            };
        }
        text
    }

    /// The rows of one table, regressions first, and how many changes are left out. With no `limit`,
    /// only the changes that are worth reading are there.
    pub(crate) fn rows(&self, section: Section, limit: Option<usize>) -> (Vec<Vec<String>>, u64) {
        if section == Section::Rates {
            return diff_rates::rows(&self.rates, limit);
        }
        let belongs = |change: &&Change| Section::of(&change.subject) == section;
        let mut changes: Vec<_> = self.changes.iter().filter(belongs).collect();
        let all = changes.len();
        changes.retain(|change| {
            let is_new_or_gone = change.base_ns.is_none() || change.new_ns.is_none();
            let is_headline = section == Section::Totals && change.subject != Subject::Unscoped;
            // These are few, and what didn't change is part of the answer.
            let is_listed_whole = matches!(section, Section::Operators | Section::Kinds);
            limit.is_some()
                || is_listed_whole
                || is_headline
                || is_new_or_gone
                || change.significant
                || change.hidden_by_noise
        });
        changes.sort_by_key(|change| !change.regressed);
        changes.truncate(limit.unwrap_or(ROWS));
        let mut rows: Vec<_> = changes.iter().map(|change| self.cells(change)).collect();
        if section == Section::Kernels {
            number_duplicates(&mut rows);
        }
        let left_out =
            if section == Section::Totals && limit.is_none() { 0 } else { all - rows.len() };
        (rows, left_out as u64)
    }

    fn cells(&self, change: &Change) -> Vec<String> {
        let (name, measure) = match (&change.subject, change.measure) {
            (Subject::Total, Measure::Host) => ("Step".into(), ""),
            (Subject::Total, Measure::Device) => ("Device time".into(), ""),
            (Subject::Period, _) => ("Period".into(), ""),
            (Subject::Wall, _) => ("Wall time".into(), ""),
            (Subject::Unscoped, _) if change.per_step => {
                ("Outside every scope".into(), "between steps")
            }
            (Subject::Unscoped, _) if self.series.is_some() => {
                ("Outside every scope".into(), "before and after")
            }
            (Subject::Unscoped, _) => ("Outside every scope".into(), ""),
            (Subject::Scope { path } | Subject::Function { path }, Measure::Host) => {
                (path.to_string(), "host")
            }
            (Subject::Scope { path } | Subject::Function { path }, Measure::Device) => {
                (path.to_string(), "device")
            }
            (Subject::Kernel { name }, _) => (short_name(name), ""),
            (Subject::Operator { name }, Measure::Host) => (name.clone(), "host"),
            (Subject::Operator { name } | Subject::KernelKind { name }, _) => (name.clone(), ""),
        };
        let sign = if change.new_ns < change.base_ns { '-' } else { '+' };
        let relative = match (change.base_ns, change.new_ns) {
            (None, _) => "appeared".into(),
            (_, None) => "vanished".into(),
            (Some(0), _) => String::new(),
            (Some(base_ns), _) => match ratio(change.size_ns(), base_ns) * 100.0 {
                percent @ 10_000.0.. => format!("×{:.0}", percent / 100.0 + 1.0),
                // Only what took no time at all has fallen by 100%.
                percent if sign == '-' && change.new_ns > Some(0) => {
                    format!("-{:.1}%", percent.min(99.9))
                }
                percent => format!("{sign}{percent:.1}%"),
            },
        };
        let unit = match &change.series {
            series if *series == self.series => None,
            Some(series) => Some(format!("per {}", head(series.last().unwrap_or("step"), 12))),
            // The time before and after the steps is plainly not that of one step.
            None if change.subject == Subject::Unscoped => None,
            None => Some("whole run".to_owned()),
        };
        let judgements =
            [(change.regressed, "REGRESSED"), (change.hidden_by_noise, "within noise")];
        let judgement =
            judgements.into_iter().find(|(holds, _)| *holds && self.inconclusive.is_empty());
        let remark: Vec<_> =
            judgement.map(|(_, word)| word.to_owned()).into_iter().chain(unit).collect();
        vec![
            name,
            measure.into(),
            change.base_ns.map(time).unwrap_or_default(),
            change.new_ns.map(time).unwrap_or_default(),
            format!("{sign}{}", time(change.size_ns())),
            relative,
            if change.noise_ns > 0 {
                format!("±{}", time(change.noise_ns))
            } else {
                String::new()
            },
            remark.join(", "),
        ]
    }
}
