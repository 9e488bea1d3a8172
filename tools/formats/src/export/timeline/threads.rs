//! A thread's own track: its ranges, marks and calls.

use kernscope_model::join::{Launch, ScopeNode};
use kernscope_model::timeline::{Argument, Declared, Mark, Range};
use kernscope_trace::{Call, Entry, ThreadId, Work};

use super::{Output, Slice, SliceKind, SliceWriter, TrackGroup};

pub struct ThreadTrack {
    id: ThreadId,
    /// The slices that are open, outermost first.
    open: Vec<OpenSlice>,
    /// How many of them the writer has been told of, or has no need of. A slice waits until it or
    /// something in it is known to be in the chosen times.
    announced: usize,
    call: Option<Launch>,
}

struct OpenSlice {
    scope: ScopeNode,
    /// `None` for an ancestor of a handed-over scope, which is drawn to show the whole path.
    entry: Option<Entry>,
    /// See [`Range::is_redundant`].
    is_redundant: bool,
    start_ns: i64,
    step: Option<u64>,
    work: Work,
    /// What the writer was told when it began, if anything.
    written_as: Option<SliceKind<'static>>,
}

impl OpenSlice {
    fn new(scope: ScopeNode, entry: Option<Entry>, start_ns: i64) -> Self {
        Self {
            scope,
            entry,
            is_redundant: false,
            start_ns,
            step: None,
            work: Work::NONE,
            written_as: None,
        }
    }

    fn slice(&self, thread: ThreadId, kind: SliceKind<'static>, end_ns: i64) -> Slice<'static> {
        Slice {
            step: self.step,
            work: self.work,
            ..Slice::new(TrackGroup::Thread(thread), kind, self.start_ns, end_ns)
        }
    }
}

impl ThreadTrack {
    pub fn new(id: ThreadId) -> Self {
        Self { id, open: Vec::new(), announced: 0, call: None }
    }

    pub fn begin_range(&mut self, range: &Range, output: &mut Output<'_, impl SliceWriter>) {
        let Range { scope, outer, entry, start_ns, .. } = *range;
        self.end_call(Some(start_ns), output);
        let tree = &output.view.joined.scopes;
        let shared = tree.common_ancestor(outer, tree.parent(scope));
        let first = self.open.len();
        let missing = tree.ancestors(tree.parent(scope)).take_while(|&above| above != shared);
        self.open.extend(missing.map(|above| OpenSlice::new(above, None, start_ns)));
        self.open[first..].reverse();
        let is_redundant = range.is_redundant();
        self.open.push(OpenSlice { is_redundant, ..OpenSlice::new(scope, Some(entry), start_ns) });
    }

    pub fn set_step(&mut self, number: u64) {
        if let Some(innermost) = self.open.last_mut() {
            innermost.step = Some(number);
        }
    }

    /// Gives work to the innermost open range of its scope, or takes it back.
    pub fn set_work(&mut self, declared: &Declared) {
        if let Some(open) = self.open.iter_mut().rfind(|open| open.scope == declared.scope) {
            open.work = if declared.withdrawn { Work::NONE } else { declared.work };
        }
    }

    pub fn end_range(
        &mut self,
        range: &Range,
        mut arguments: &[Argument],
        output: &mut Output<'_, impl SliceWriter>,
    ) {
        let Range { start_ns, end_ns, unfinished, .. } = *range;
        self.end_call((!unfinished).then_some(end_ns), output);
        if output.view.joined.selection.overlaps(start_ns, end_ns) {
            self.announce(output);
        }
        // The range's own slice ends, and then the ancestors that were drawn for it.
        let mut ending = self.open.pop();
        while let Some(open) = ending {
            if let Some(kind) = open.written_as {
                output.end(&Slice { unfinished, arguments, ..open.slice(self.id, kind, end_ns) });
            }
            arguments = &[];
            ending = self.open.pop_if(|above| above.entry.is_none());
        }
        self.announced = self.announced.min(self.open.len());
    }

    /// Begins the slices that have waited, if the filter keeps their scopes.
    fn announce(&mut self, output: &mut Output<'_, impl SliceWriter>) {
        for open in &mut self.open[self.announced..] {
            let is_kept =
                !open.is_redundant && output.view.joined.selection.keeps_scope(open.scope);
            let range = is_kept.then_some(SliceKind::Range(open.scope, open.entry));
            open.written_as = range.or(open.step.map(|_| SliceKind::Step));
            if let Some(kind) = open.written_as {
                output.begin(&open.slice(self.id, kind, open.start_ns));
            }
        }
        self.announced = self.open.len();
    }

    pub fn mark(
        &mut self,
        mark: &Mark,
        arguments: &[Argument],
        output: &mut Output<'_, impl SliceWriter>,
    ) {
        let (Mark { scope, time_ns, .. }, selection) = (*mark, &output.view.joined.selection);
        if selection.keeps_scope(scope) && selection.contains(time_ns) {
            self.announce(output);
            let slice =
                Slice::new(TrackGroup::Thread(self.id), SliceKind::Mark(scope), time_ns, time_ns);
            output.leaf(&Slice { arguments, ..slice });
            if let Some(level) = output.view.joined.payload_level(mark, arguments) {
                output.level(level);
            }
        }
    }

    pub fn begin_call(
        &mut self,
        call: &Call,
        time_ns: i64,
        output: &mut Output<'_, impl SliceWriter>,
    ) {
        self.end_call(Some(time_ns), output);
        let joined = output.view.joined;
        let Some(mut launch) = joined.call(call.backend, call.correlation) else { return };
        // Of several calls with one ID, the join finds only the one that has the operations.
        if (launch.thread, launch.start_ns, launch.api) != (self.id, time_ns, call.api) {
            (launch.thread, launch.start_ns, launch.api) = (self.id, time_ns, call.api);
            (launch.kind, launch.duration_ns, launch.has_ops) = (call.kind, 0, false);
            launch.scope = joined.selection.fold(joined.scope(call.scope));
        }
        self.call = Some(launch);
    }

    /// Writes the open call, if there is one, up to `end_ns` or else to its own end. A call is a
    /// leaf, so the edge of a range cuts it short.
    pub fn end_call(&mut self, end_ns: Option<i64>, output: &mut Output<'_, impl SliceWriter>) {
        let Some(call) = self.call.take() else { return };
        let selection = &output.view.joined.selection;
        // A kept operation keeps its launch, even from before the chosen times.
        if selection.keeps_scope(call.scope) && selection.contains(call.start_ns)
            || !output.view.arrows(&call).is_empty()
        {
            self.announce(output);
            let (track, end_ns) = (TrackGroup::Thread(self.id), end_ns.unwrap_or(call.end_ns()));
            output.leaf(&Slice::new(track, SliceKind::Call(call), call.start_ns, end_ns));
        }
    }
}
