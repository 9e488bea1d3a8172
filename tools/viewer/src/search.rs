//! Finding events by name, scope or correlation ID.
//!
//! `page/embedded.js` follows the same rules for the single file.

use std::ops::Range;

use kernscope_model::join::{NodeId, ScopeTree};

use crate::details::Place;
use crate::index::{Line, Process, Role, Timeline};
use crate::kind::Kind;

/// The events that a query finds.
pub(crate) struct Hits {
    pub count: usize,
    /// By line.
    lines: Vec<Bits>,
}

/// A set of indices that counts any range of them in constant time.
#[derive(Default)]
struct Bits {
    /// Each word of 64 members, with the number of members before it.
    words: Vec<(u64, usize)>,
    count: usize,
}

impl Bits {
    fn new(len: usize, has: impl Fn(usize) -> bool) -> Self {
        let mut bits = Self::default();
        for first in (0..len).step_by(64) {
            let indices = first..len.min(first + 64);
            let word = indices.fold(0, |word, at| word | u64::from(has(at)) << (at - first));
            bits.words.push((word, bits.count));
            bits.count += word.count_ones() as usize;
        }
        bits
    }

    /// How many members are below `index`.
    #[inline]
    fn rank(&self, index: usize) -> usize {
        self.words.get(index / 64).map_or(self.count, |(word, before)| {
            before + (word & ((1 << (index % 64)) - 1)).count_ones() as usize
        })
    }

    /// The member that has `rank` members below it.
    fn select(&self, rank: usize) -> Option<usize> {
        let word = self.words.partition_point(|word| word.1 <= rank).checked_sub(1)?;
        (word * 64..(word + 1) * 64).find(|&index| self.rank(index + 1) > rank)
    }
}

impl Hits {
    fn new(timeline: &Timeline, of_line: impl Fn(&Line) -> Bits) -> Self {
        let lines: Vec<_> = timeline.lines.iter().map(of_line).collect();
        Self { count: lines.iter().map(|bits| bits.count).sum(), lines }
    }

    /// How many of some events of a line are hits.
    #[inline]
    pub fn among(&self, line: usize, events: Range<usize>) -> usize {
        let bits = &self.lines[line];
        if bits.count == 0 { 0 } else { bits.rank(events.end) - bits.rank(events.start) }
    }
}

impl Timeline {
    /// A number finds its correlation ID. Anything else, and a number that is no ID, finds the
    /// events that have it in their name, or in the path of their scope, operator or function, in any
    /// case.
    pub(crate) fn search(&self, query: &str) -> Hits {
        let id = query.parse::<u64>().ok().filter(|id| id.to_string() == query);
        let by_id = id.map(|id| {
            Hits::new(self, |line| {
                let has_ids = line.role.has_ops() || line.role == Role::Calls;
                let count = if has_ids { line.row.len() } else { 0 };
                Bits::new(count, |index| self.correlation(line, line.row.get(index)) == Some(id))
            })
        });
        by_id.filter(|hits| hits.count > 0).unwrap_or_else(|| {
            let text = query.to_lowercase();
            let matches: Vec<_> = self.processes.iter().map(|p| Matches::new(p, &text)).collect();
            Hits::new(self, |line| {
                let Matches { kinds, operators } = &matches[line.process];
                let process = &self.processes[line.process];
                let has_operator = line.role.has_ops() && operators.contains(&true);
                let in_operator = |event| {
                    let launch = self.op_link(line, event).and_then(|link| link.launch);
                    let operator = launch.and_then(|call| process.call_groups[call.group].operator);
                    operator.is_some_and(|node| operators[node.index()])
                };
                Bits::new(if line.role.has_events() { line.row.len() } else { 0 }, |index| {
                    let event = line.row.get(index);
                    kinds[event.kind as usize] || (has_operator && in_operator(event))
                })
            })
        })
    }

    /// The hit after `from`, or before it, with its number among the hits. The search wraps.
    pub(crate) fn next_hit(&self, hits: &Hits, from: Place, back: bool) -> Option<(Place, usize)> {
        // How many events of a line come before a place, or at it too.
        let split = |line: usize, place: Place, inclusive: bool| {
            let row = &self.lines[line].row;
            match line.cmp(&place.line) {
                std::cmp::Ordering::Less => row.count_until(place.start),
                std::cmp::Ordering::Equal => place.index.saturating_add(inclusive.into()),
                std::cmp::Ordering::Greater => row.count_before(place.start),
            }
        };
        let lines = || hits.lines.iter().enumerate().filter(|(_, bits)| bits.count > 0);
        let nearest = |rank_of: &dyn Fn(usize, &Bits) -> usize| {
            let candidates = lines().filter_map(|(line, bits)| {
                let rank = rank_of(line, bits).checked_sub(back.into())?;
                Some(self.place(line, bits.select(rank)?))
            });
            if back { candidates.max() } else { candidates.min() }
        };
        let hit = nearest(&|line, bits| bits.rank(split(line, from, !back)))
            .or_else(|| nearest(&|_, bits| if back { bits.count } else { 0 }))?;
        Some((hit, lines().map(|(line, bits)| bits.rank(split(line, hit, true))).sum()))
    }
}

/// What in one process holds a query's text.
struct Matches {
    /// By kind's number.
    kinds: Vec<bool>,
    /// By operator's node.
    operators: Vec<bool>,
}

impl Matches {
    /// `text` is in lower case.
    fn new(process: &Process, text: &str) -> Self {
        let operators = matching_paths(&process.names.operators, text);
        Self { kinds: matching_kinds(process, text, &operators), operators }
    }
}

fn matching_kinds(process: &Process, text: &str, operators: &[bool]) -> Vec<bool> {
    let numbering = process.numbering;
    let holds = |name: &str| name.to_lowercase().contains(text);
    let scopes = matching_paths(&process.names.scopes, text);
    let functions = matching_paths(&process.names.functions, text);
    let matches = |number| match numbering.kind(number) {
        Kind::Op(group) if process.op_groups[group].is_none() => false,
        Kind::Scope(node) | Kind::Projection(node) => scopes[node.index()],
        Kind::Operator(node) => operators[node.index()],
        kind => {
            scopes[process.scope_of(kind).index()]
                || functions[process.function_of(kind).index()]
                || process.operator_of(kind).is_some_and(|node| operators[node.index()])
                || process.names_of(kind).iter().any(|name| holds(name))
        }
    };
    (0..numbering.number(Kind::Call(process.call_groups.len()))).map(matches).collect()
}

/// By node: whether its path, in lower case and joined by `/`, holds `text`.
///
/// A match that the parent's path lacks ends in the node's own name. So each node needs only that
/// name and the last few bytes before it, however long the whole path is.
fn matching_paths<N: NodeId>(tree: &ScopeTree<N>, text: &str) -> Vec<bool> {
    let (mut matches, mut endings) = (vec![text.is_empty()], vec![String::new()]);
    for node in tree.nodes().skip(1) {
        let parent = tree.parent(node).index();
        let separator = if parent == 0 { "" } else { "/" };
        let path = format!("{}{separator}{}", endings[parent], tree.name(node).to_lowercase());
        matches.push(matches[parent] || path.contains(text));
        let ending = path.floor_char_boundary(path.len().saturating_sub(text.len()));
        endings.push(path[ending..].to_owned());
    }
    matches
}
