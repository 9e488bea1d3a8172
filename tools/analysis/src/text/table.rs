//! Fitting a table to a width.

use rustc_hash::{FxHashMap, FxHashSet};
use unicode_width::UnicodeWidthStr;

use super::format::{ends, head, kernel, tail};
use crate::printable;

/// No name is cut below this many columns, however narrow the terminal.
const NARROWEST: usize = 12;
/// Spare columns go before the first column is cut below one part in this many of the width.
const FIRST_COLUMN_DIVISOR: usize = 4;
const GUTTER: &str = "  ";

/// How a column is aligned and cut.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    /// To the right, never cut.
    Figure,
    /// To the left, never cut.
    Remark,
    /// To the left, cut at the end, or before a template's arguments.
    Name,
    /// To the left, cut in the middle.
    Ends,
    /// To the left, cut to the last names of a path.
    ScopePath,
}

impl Fit {
    fn cut(self, cell: &str, width: usize) -> String {
        match self {
            Self::Figure | Self::Remark => head(cell, width),
            Self::Name => kernel(cell, width),
            Self::Ends => ends(cell, width),
            Self::ScopePath => tail(&cell.split('/').collect::<Vec<_>>(), width),
        }
    }
}

/// A table's columns. The first says what a row is.
pub(super) struct Table<'a> {
    pub columns: &'a [(&'a str, Fit)],
    /// The titles of the columns to leave out, in this order, if cutting names is not enough.
    pub spare: &'a [&'a str],
}

impl Table<'_> {
    /// The heading and then each row, without the columns that are empty.
    pub fn lines(&self, rows: &[Vec<String>], width: usize) -> Vec<String> {
        let mut lines = vec![Vec::new(); rows.len() + 1];
        for (column, width) in self.widths(rows, width).into_iter().enumerate().filter(|w| w.1 > 0)
        {
            let (title, fit) = self.columns[column];
            let whole: Vec<_> = rows.iter().map(|row| row[column].as_str()).collect();
            let mut cells: Vec<_> = whole.iter().map(|cell| fit.cut(cell, width)).collect();
            if column == 0 {
                tell_apart(&whole, &mut cells, fit, width);
            }
            for (line, cell) in lines.iter_mut().zip([head(title, width)].into_iter().chain(cells))
            {
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                line.push(if fit == Fit::Figure { padding + &cell } else { cell + &padding });
            }
        }
        lines.into_iter().map(|cells| cells.join(GUTTER)).collect()
    }

    /// Each column's width, or 0 if it is left out. Names are cut, the widest first, until all fit.
    fn widths(&self, rows: &[Vec<String>], room: usize) -> Vec<usize> {
        let natural = |(column, (title, _)): (usize, &(&str, Fit))| {
            let widest = rows.iter().map(|row| printable(&row[column]).width().min(room)).max();
            widest.filter(|&width| width > 0).map_or(0, |width| width.max(title.width()))
        };
        let mut widths: Vec<_> = self.columns.iter().enumerate().map(natural).collect();
        let least = |column: usize, width: usize| match self.columns[column].1 {
            Fit::Figure | Fit::Remark => width,
            _ => width.min(NARROWEST),
        };
        let fits = |widths: &mut dyn Iterator<Item = usize>| {
            let padded = widths.filter(|&width| width > 0).map(|width| width + GUTTER.len());
            padded.sum::<usize>() <= room.saturating_add(GUTTER.len())
        };

        let place = |title: &&str| self.columns.iter().position(|column| column.0 == *title);
        let legible = |(column, &width): (usize, &usize)| match column {
            0 => width.min(NARROWEST.max(room / FIRST_COLUMN_DIVISOR)),
            _ => least(column, width),
        };
        for spare in self.spare.iter().filter_map(place) {
            if !fits(&mut widths.iter().enumerate().map(legible)) {
                widths[spare] = 0;
            }
        }
        // The first column keeps half as much again as the others.
        let weight = |column: usize, width: usize| width * if column == 0 { 2 } else { 3 };
        while !fits(&mut widths.iter().copied()) {
            let names = (0..widths.len()).filter(|&c| widths[c] > least(c, widths[c]));
            let Some(widest) = names.max_by_key(|&c| weight(c, widths[c])) else { break };
            widths[widest] -= 1;
        }
        widths
    }
}

/// Where different names were cut to the same text, cuts them again around what differs.
fn tell_apart(whole: &[&str], cells: &mut [String], fit: Fit, width: usize) {
    let mut alike = FxHashMap::<_, Vec<_>>::default();
    for (row, cell) in cells.iter().enumerate() {
        alike.entry(cell.clone()).or_default().push(row);
    }
    for rows in alike.into_values() {
        let (first, names) = (whole[rows[0]], || rows.iter().map(|&row| whole[row]));
        if names().all(|name| name == first) {
            continue;
        }
        let shortest = |lengths: &mut dyn Iterator<Item = usize>| lengths.min().unwrap_or(0);
        let before = shortest(&mut names().map(|name| shared_bytes(first.chars(), name.chars())));
        let backwards = |name| str::chars(name).rev();
        let after = shortest(
            &mut names()
                .map(|name| shared_bytes(backwards(&first[before..]), backwards(&name[before..]))),
        );
        let own = |row: usize| &whole[row][before..whole[row].len() - after];
        let distinct = |cut: &dyn Fn(&str) -> String| {
            rows.iter().map(|&row| cut(own(row))).collect::<FxHashSet<_>>().len()
        };
        // Most names show how they differ at once, which leaves more room for the rest.
        let is_brief = distinct(&|own| head(own, width / 3)) == distinct(&str::to_owned);
        let (lead, trail) = (&first[..before], &first[first.len() - after..]);
        for &row in &rows {
            let own =
                if is_brief { head(own(row), width / 3) } else { ends(own(row), width * 2 / 3) };
            let room = width.saturating_sub(own.width());
            let trail = match own.ends_with('…') {
                true => String::new(),
                false => ends(trail, (room / 4).max(room.saturating_sub(lead.width()))),
            };
            let lead_fit = if fit == Fit::Name { fit } else { Fit::Ends };
            cells[row] = lead_fit.cut(lead, room.saturating_sub(trail.width())) + &own + &trail;
        }
    }
}

/// The length of the start that two texts share.
fn shared_bytes(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

/// Numbers the first cells that repeat an earlier row's: kernels can share a short name.
pub(super) fn number_duplicates(rows: &mut [Vec<String>]) {
    let mut seen = FxHashMap::<_, u64>::default();
    for row in rows {
        let count = seen.entry(row[0].clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            row[0] += &format!(" #{count}");
        }
    }
}
