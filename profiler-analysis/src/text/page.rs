//! Laying out paragraphs and tables within a width.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::TextOptions;
use super::format::{ends, head, kernel};
use crate::printable;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const ALERT: Style = AnsiColor::Yellow.on_default().bold();

/// No name is cut below this many columns, however narrow the terminal.
const NARROWEST: usize = 12;
const GUTTER: &str = "  ";

/// How a column is aligned and cut.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    /// To the right, never cut.
    Figure,
    /// To the left, cut at the end, or before a template's arguments.
    Name,
    /// To the left, cut in the middle.
    Ends,
}

/// Text that is being written. Everything that goes in is made printable.
pub(super) struct Page {
    pub options: TextOptions,
    text: String,
}

impl Page {
    pub fn new(options: &TextOptions) -> Self {
        Self {
            options: TextOptions { width: options.width.max(40), ..*options },
            text: String::new(),
        }
    }

    pub fn finish(self) -> String {
        self.text
    }

    /// How many rows a table may have that has `usual` by default.
    pub fn limit(&self, usual: usize) -> usize {
        self.options.rows.unwrap_or(usual)
    }

    /// One empty line, unless there is one already.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    fn line(&mut self, style: Style, line: &str) {
        let style = if self.options.color { style } else { PLAIN };
        self.text += &format!("{style}{}{style:#}\n", line.trim_end());
    }

    /// A paragraph, with its later lines indented.
    pub fn say(&mut self, style: Style, text: &str) {
        self.wrap(style, "", "  ", text);
    }

    pub fn wrap(&mut self, style: Style, first: &str, later: &str, text: &str) {
        let options = textwrap::Options::new(self.options.width)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .initial_indent(first)
            .subsequent_indent(later);
        // A figure stays with its unit.
        let mut text = printable(text).into_owned();
        for unit in [" ns", " µs", " ms", " s ", " s,", " s."] {
            text = text.replace(unit, &unit.replacen(' ', "\u{a0}", 1));
        }
        for line in textwrap::wrap(&text, options) {
            self.line(style, &line.replace('\u{a0}', " "));
        }
    }

    /// A table without its empty columns. Names are cut, the widest first, until it fits.
    pub fn table(&mut self, columns: &[(&str, Fit)], rows: &[Vec<String>]) {
        let mut widths = vec![0; columns.len()];
        for (width, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            widths[width] = widths[width].max(printable(cell).width().min(self.options.width));
        }
        let shown: Vec<_> = (0..columns.len()).filter(|&column| widths[column] > 0).collect();
        for &column in &shown {
            widths[column] = widths[column].max(columns[column].0.width());
        }
        // The first column says what a row is, so it keeps half as much again as the others.
        let weight = |column: usize, width: usize| width * if column == 0 { 2 } else { 3 };
        while widths.iter().sum::<usize>() + GUTTER.len() * shown.len().saturating_sub(1)
            > self.options.width
        {
            let names =
                shown.iter().filter(|&&c| columns[c].1 != Fit::Figure && widths[c] > NARROWEST);
            let Some(&widest) = names.max_by_key(|&&c| weight(c, widths[c])) else { break };
            widths[widest] -= 1;
        }

        let lay_out = |cells: &mut dyn Iterator<Item = &str>| {
            let cells = cells.enumerate().filter(|&(column, _)| widths[column] > 0);
            let padded = cells.map(|(column, cell)| {
                let (fit, width) = (columns[column].1, widths[column]);
                let cell = match fit {
                    Fit::Figure => head(cell, width),
                    Fit::Name => kernel(cell, width),
                    Fit::Ends => ends(cell, width),
                };
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                if fit == Fit::Figure { padding + &cell } else { cell + &padding }
            });
            padded.collect::<Vec<_>>().join(GUTTER)
        };
        self.line(BOLD, &lay_out(&mut columns.iter().map(|column| column.0)));
        for row in rows {
            self.line(PLAIN, &lay_out(&mut row.iter().map(String::as_str)));
        }
    }
}
