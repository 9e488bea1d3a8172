//! A diff as a comment for a pull request, in GitHub's and GitLab's Markdown.

use crate::text::diff::Section;
use crate::text::format::{ends, plural};
use crate::{Diff, printable};

/// Longer names are cut in the middle, so that a comment stays far below the size that hosts accept.
const NAME_WIDTH: usize = 100;
/// The columns of figures, which are aligned to the right.
const FIGURES: std::ops::RangeInclusive<usize> = 2..=6;

impl Diff {
    /// The Markdown form. `rows` is the most that a table may have, as in the text form.
    pub fn to_markdown(&self, rows: Option<usize>) -> String {
        let mut blocks =
            vec![format!("### kernscope: {}", plain(self.conclusion().trim_end_matches('.')))];
        let remarks =
            self.inconclusive.iter().chain(&self.notes).cloned().chain(self.noise_warning());
        let remarks: Vec<_> = remarks.map(|remark| format!("- {}", plain(&remark))).collect();
        if !remarks.is_empty() {
            blocks.push(remarks.join("\n"));
        }
        for section in Section::ALL {
            let (rows, left_out) = self.rows(section, rows);
            if !rows.is_empty() {
                blocks.push(table(section, &rows));
                blocks.extend(
                    (left_out > 0).then(|| format!("… and {}.", plural(left_out, "more change"))),
                );
            }
        }
        blocks.push(plain(&self.basis()));
        blocks.join("\n\n") + "\n"
    }
}

/// A table, without the columns that are empty.
fn table(section: Section, rows: &[Vec<String>]) -> String {
    let titles = section.titles();
    let is_used = |&column: &usize| rows.iter().any(|row| !row[column].is_empty());
    let columns: Vec<_> = (0..titles.len()).filter(is_used).collect();
    let line = |cell: &dyn Fn(usize) -> String| {
        let cells: Vec<_> = columns.iter().map(|&column| cell(column)).collect();
        format!("| {} |", cells.join(" | "))
    };
    let mut lines = vec![
        line(&|column| titles[column].to_owned()),
        line(&|column| if FIGURES.contains(&column) { "---:" } else { "---" }.to_owned()),
    ];
    for row in rows {
        lines.push(line(&|column| match column {
            0 if section != Section::Totals => code(&row[column]),
            _ if FIGURES.contains(&column) => row[column].clone(),
            _ => plain(&row[column]).replace("REGRESSED", "**regressed**"),
        }));
    }
    lines.join("\n")
}

/// Text that may hold a user's names, with everything escaped that Markdown or HTML would act on.
fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        match c {
            // Mentions and links are found after escapes are resolved. A word joiner breaks them.
            '@' | '#' | '/' => escaped.extend(['\\', c, '\u{2060}']),
            '\\' | '`' | '*' | '_' | '~' | '[' | ']' | '<' | '>' | '|' | '&' | '$' | '!' => {
                escaped.extend(['\\', c]);
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A name as a code span in a table's cell.
fn code(name: &str) -> String {
    // Even within a code span, a bar ends the cell unless exactly one backslash precedes it.
    let name = ends(name, NAME_WIDTH).replace("\\|", "\\ |").replace('|', "\\|");
    let longest_run = name.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    match "`".repeat(longest_run + 1) {
        fence if longest_run == 0 && !name.is_empty() && !name.ends_with('\\') => {
            format!("{fence}{name}{fence}")
        }
        fence => format!("{fence} {name} {fence}"),
    }
}
