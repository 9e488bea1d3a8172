//! The marks of some rows, as the page takes them.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::describe::Label;
use crate::index::{Line, Timeline};
use crate::kind::Kind;
use crate::row::{Mark, Window};
use crate::search::Hits;

/// No window's answer is larger.
pub const MAX_ANSWER_BYTES: usize = 2_000_000;

/// About as many marks as fit in an answer. More are not worth serialising.
const MAX_WINDOW_MARKS: usize = 64_000;

/// A window has at most this many rows, so that an answer always fits at some resolution.
pub(crate) const MAX_WINDOW_LINES: usize = 500;

/// The marks of each of some lines.
pub(crate) type Marks = Vec<(usize, Vec<Mark>)>;

#[derive(Debug, Serialize)]
pub(crate) struct Frame {
    /// Events shorter than this may be merged.
    resolution: u64,
    labels: Vec<Label>,
    /// Each line's number, and seven numbers for each of its marks: see [`Frame::new`].
    lines: Vec<(usize, Vec<u64>)>,
    /// By label: its process and its kind.
    #[serde(skip)]
    pub kinds: Vec<(usize, Kind)>,
}

impl Frame {
    pub fn new(timeline: &Timeline, marks: &Marks, resolution: u64) -> Self {
        let (mut kinds, mut labels) = (Vec::new(), FxHashMap::default());
        let encode = |(number, marks): &(usize, Vec<Mark>)| {
            let line = &timeline.lines[*number];
            let numbering = timeline.processes[line.process].numbering;
            let mut label_of = |kind| {
                *labels.entry((line.process, kind)).or_insert_with(|| {
                    kinds.push((line.process, numbering.kind(kind)));
                    kinds.len() - 1
                })
            };
            let mut numbers = Vec::with_capacity(marks.len() * 7);
            let (mut last_start, mut last_first) = (0, 0);
            for &Mark { summary, first, count, hits } in marks {
                let is_curve = line.role.is_curve();
                numbers.extend([
                    summary.start - last_start,
                    summary.end - summary.start,
                    if is_curve { 0 } else { label_of(summary.kind) as u64 },
                    (first - last_first) as u64,
                    count as u64,
                    // A lone event's amount equals its length, so it is left out.
                    if count == 1 && !is_curve { 0 } else { summary.amount },
                    hits as u64,
                ]);
                (last_start, last_first) = (summary.start, first);
            }
            (*number, numbers)
        };
        let lines = marks.iter().map(encode).collect();
        let labels = kinds.iter().map(|&(process, kind)| timeline.label(process, kind));
        Self { resolution, labels: labels.collect(), lines, kinds }
    }
}

impl Timeline {
    /// The marks of every line, unless there are more than `limit`.
    pub(crate) fn all_marks(&self, window: Window, limit: usize) -> Option<Marks> {
        let mut count = 0;
        let of_line = |(number, line): (usize, &Line)| {
            let own = line.row.marks(window, |_| 0);
            count += own.len();
            (count <= limit).then_some((number, own))
        };
        self.lines.iter().enumerate().map(of_line).collect()
    }

    /// A window's frame as JSON: as fine as `window` asks, or as fits in [`MAX_ANSWER_BYTES`].
    ///
    /// At the coarsest resolution a row is a mark or two, which always fits, so both loops end.
    pub(crate) fn window(
        &self,
        lines: &[usize],
        mut window: Window,
        hits: Option<&Hits>,
    ) -> Vec<u8> {
        let (mut marks, mut count) = (Marks::new(), 0);
        for &line in lines {
            let row = &self.lines[line].row;
            let own = match hits {
                Some(hits) => row.marks(window, |events| hits.among(line, events)),
                None => row.marks(window, |_| 0),
            };
            count += own.len();
            marks.push((line, own));
            while count > MAX_WINDOW_MARKS {
                let expected = count * lines.len() / marks.len();
                count = self.coarsen(&mut marks, &mut window, expected / MAX_WINDOW_MARKS);
            }
        }
        loop {
            let json = crate::to_json(&Frame::new(self, &marks, window.resolution));
            if json.len() <= MAX_ANSWER_BYTES {
                return json;
            }
            self.coarsen(&mut marks, &mut window, json.len() / MAX_ANSWER_BYTES);
        }
    }

    /// Merges marks that are over a limit `excess` times, rounded down. Returns how many are left.
    fn coarsen(&self, marks: &mut Marks, window: &mut Window, excess: usize) -> usize {
        window.resolution = window.resolution.max(1).saturating_mul(excess.min(7) as u64 + 1);
        for (line, own) in marks.iter_mut() {
            *own = self.lines[*line].row.coarsen(own, *window);
        }
        marks.iter().map(|(_, own)| own.len()).sum()
    }
}
