//! The second pass that infers a scope for calls whose thread had none, such as those of PyTorch's
//! backward pass. Such a call takes the scope of the only other thread that had one open.

use kernscope_trace::{Source, SourceError, ThreadId};

use super::ScopeNode;
use super::collect::Collector;
use super::rows::CallDescription;
use crate::table::{gallop, slot};
use crate::timeline::{Visitor, visit_source};

/// More than one thread had a scope open.
const AMBIGUOUS: ScopeNode = ScopeNode(u32::MAX);

/// A call that was made outside every scope.
struct UnscopedCall {
    row: u32,
    /// The scope of the one other thread seen to have one, the root, or [`AMBIGUOUS`].
    inferred: ScopeNode,
}

struct Inference<'a> {
    collector: &'a Collector,
    /// By start.
    calls: Vec<UnscopedCall>,
    /// By thread: the first of `calls` that began after the last interval of that thread.
    cursors: Vec<usize>,
}

impl<'a> Inference<'a> {
    /// `None` if there is nothing to infer.
    fn new(collector: &'a Collector) -> Option<Self> {
        if collector.joined.scopes.nodes().len() == 1 {
            return None;
        }
        let (rows, described) = (&collector.call_rows, &collector.call_descriptions.values);
        let mut calls: Vec<_> = (0..rows.len() as u32)
            .filter(|&row| described[rows[row as usize].description()].scope == ScopeNode::ROOT)
            .map(|row| UnscopedCall { row, inferred: ScopeNode::ROOT })
            .collect();
        calls.sort_unstable_by_key(|call| rows[call.row as usize].start_ns);
        (!calls.is_empty()).then_some(Self { collector, calls, cursors: Vec::new() })
    }
}

impl Visitor for Inference<'_> {
    const ONLY_RANGES: bool = true;

    fn current(&mut self, thread: ThreadId, scope: ScopeNode, start_ns: i64, end_ns: i64) {
        let Collector { joined, call_rows, call_descriptions, .. } = self.collector;
        let row = |call: &UnscopedCall| &call_rows[call.row as usize];
        // A range that never ended holds the last instant of the trace too.
        let is_open = end_ns == joined.end_ns && joined.host[scope.index()].open > 0;
        let end_ns = end_ns.saturating_add(is_open.into());
        let cursor = slot(&mut self.cursors, thread.index());
        let first = gallop(&self.calls, *cursor, |call| row(call).start_ns < start_ns);
        *cursor = gallop(&self.calls, first, |call| row(call).start_ns < end_ns);
        for call in &mut self.calls[first..*cursor] {
            if call_descriptions.values[row(call).description()].thread != thread {
                call.inferred = if call.inferred == ScopeNode::ROOT { scope } else { AMBIGUOUS };
            }
        }
    }
}

/// Infers scopes in `collectors`, which have read all of `source` and been closed. If `choice` is
/// `None`, only imports infer.
pub(super) fn infer(
    source: &dyn Source,
    collectors: &mut [Collector],
    choice: Option<bool>,
) -> Result<(), SourceError> {
    let (mut wanted, mut visitors) = (Vec::new(), Vec::new());
    for (index, collector) in collectors.iter().enumerate() {
        if choice.unwrap_or(collector.joined.process.imported)
            && let Some(inference) = Inference::new(collector)
        {
            wanted.push((index, &collector.joined));
            visitors.push(inference);
        }
    }
    let visited = visit_source(source, wanted, visitors)?;
    let results: Vec<_> = visited.into_iter().map(|(index, found)| (index, found.calls)).collect();
    for (index, calls) in results {
        let Collector { call_rows, call_descriptions, .. } = &mut collectors[index];
        for call in calls {
            if call.inferred != ScopeNode::ROOT && call.inferred != AMBIGUOUS {
                let row = &mut call_rows[call.row as usize];
                let own = call_descriptions.values[row.description()];
                let inferred = CallDescription { scope: call.inferred, inferred: true, ..own };
                row.shared = call_descriptions.intern(inferred);
            }
        }
    }
    Ok(())
}
