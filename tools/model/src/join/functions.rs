//! The tree of source functions, and what is charged to each of them.

use kernscope_trace::{Sample, SiteKind, StackId, ThreadId};
use rustc_hash::FxHashMap;

use super::folding::{Folder, Position};
use super::{Filter, FunctionNode, Joined, JoinedOp, ScopeNode, ScopeTree};

/// The node of [`Joined::functions`] for everything that has one.
#[derive(Debug, Default)]
pub(super) struct FunctionIndex {
    by_stack: FxHashMap<StackId, FunctionNode>,
    by_group: Vec<FunctionNode>,
    /// With whether the sample is charged to the thread that started its own.
    by_sample: Vec<(FunctionNode, bool)>,
}

/// What a thread was running at one instant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct JoinedSample {
    /// The thread.
    pub thread: ThreadId,
    /// When.
    pub time_ns: i64,
    /// The CPU time that it stands for, which is an estimate.
    pub cpu_ns: u64,
    /// The scope that it is charged to.
    pub scope: ScopeNode,
    /// The function that it is charged to.
    pub function: FunctionNode,
    /// Whether the thread ran none of the user's code, so that the sample is charged to the thread
    /// that had started it, and was calling a library.
    pub inferred: bool,
}

/// One call of a function that an import timed exactly.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionRun {
    /// The thread.
    pub thread: ThreadId,
    /// The function, or the one that it is folded into.
    pub function: FunctionNode,
    /// The same for its caller. It equals `function` if the call is folded.
    pub caller: FunctionNode,
    /// When it began.
    pub start_ns: i64,
    /// When it ended.
    pub end_ns: i64,
}

/// The timed calls of one function.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionHost {
    /// How often it was called.
    pub calls: u64,
    /// How long it ran, without the functions under it.
    pub self_ns: u64,
}

impl ScopeTree<FunctionNode> {
    /// Whether a function is a library's or the system's, and not the user's.
    pub fn is_library(&self, node: FunctionNode) -> bool {
        self.site(node).kind != SiteKind::User
    }
}

impl JoinedOp<'_> {
    /// The function that it is charged to, or the root if it has no stack.
    #[inline]
    pub fn function(self) -> FunctionNode {
        self.process().function_index.by_group.get(self.group()).copied().unwrap_or_default()
    }
}

impl Joined {
    /// The node of `functions` for the stack of a call.
    pub fn function(&self, stack: StackId) -> FunctionNode {
        self.function_index.by_stack.get(&stack).copied().unwrap_or_default()
    }

    /// Whether the process was sampled, whatever the filter.
    pub fn is_sampled(&self) -> bool {
        !self.stacks.samples.is_empty()
    }

    /// Whether calls of its functions were timed, whatever the filter.
    pub fn has_frame_runs(&self) -> bool {
        !self.stacks.runs.is_empty()
    }

    /// The samples that the filter keeps, by time.
    pub fn samples(&self) -> impl Iterator<Item = JoinedSample> {
        self.kept_samples(self.function_index.by_sample.iter().copied())
    }

    /// The same samples, with functions from a tree of their own, which has all the library frames
    /// that follow the user's last.
    pub fn samples_inside_libraries(&self) -> (ScopeTree<FunctionNode>, Vec<JoinedSample>) {
        let mut folder = Folder::new(&self.stacks, &Filter::default()).with_whole_libraries();
        let charges = self.stacks.samples.iter().map(|sample| charge(&mut folder, sample));
        let samples = self.kept_samples(charges).collect();
        (folder.tree, samples)
    }

    fn kept_samples(
        &self,
        charges: impl Iterator<Item = (FunctionNode, bool)>,
    ) -> impl Iterator<Item = JoinedSample> {
        self.stacks.samples.iter().zip(charges).filter_map(|(sample, (function, inferred))| {
            let scope = match (self.scope(sample.scope), sample.creator) {
                (ScopeNode::ROOT, Some((creator, _))) if inferred => self.scope(creator),
                (own, _) => own,
            };
            let is_kept = self.selection.chooses(scope) && self.selection.contains(sample.time_ns);
            is_kept.then(|| JoinedSample {
                thread: sample.thread,
                time_ns: sample.time_ns,
                cpu_ns: sample.cpu_ns,
                scope: self.selection.fold(scope),
                function,
                inferred,
            })
        })
    }

    /// The timed calls that begin in the filter's scopes, whatever its times, in no order.
    pub fn frame_runs(&self) -> impl Iterator<Item = FunctionRun> {
        let runs = self.stacks.runs.iter();
        runs.filter(|run| self.selection.chooses(self.scope(run.scope))).map(|run| FunctionRun {
            thread: run.thread,
            function: self.function(run.stack),
            caller: self.function(self.stacks.parent(run.stack)),
            start_ns: run.start_ns,
            end_ns: run.start_ns.saturating_add_unsigned(run.duration_ns),
        })
    }

    /// By node of `functions`: its timed calls, as far as the filter keeps them.
    pub fn function_host(&self) -> Vec<FunctionHost> {
        let mut totals = vec![(0, 0_i128); self.functions.nodes().len()];
        for run in self.frame_runs().filter(|run| run.function != run.caller) {
            let kept_ns = i128::from(self.selection.overlap_ns(run.start_ns, run.end_ns));
            totals[run.function.index()].0 += u64::from(self.selection.contains(run.start_ns));
            totals[run.function.index()].1 += kept_ns;
            totals[run.caller.index()].1 -= kept_ns;
        }
        // A caller whose own call wasn't timed would have less than nothing left.
        let clamp = |time_ns: i128| time_ns.clamp(0, u64::MAX.into()) as u64;
        totals.into_iter().map(|(calls, ns)| FunctionHost { calls, self_ns: clamp(ns) }).collect()
    }

    /// Builds the tree of functions, folded as `filter` asks.
    pub(super) fn build_functions(&mut self, filter: &Filter) {
        self.stacks.samples.sort_by_key(|sample| sample.time_ns);
        let mut folder = Folder::new(&self.stacks, filter);
        let mut index = FunctionIndex::default();

        let calls = self.call_descriptions.iter().map(|call| call.stack);
        let runs =
            (self.stacks.runs.iter()).flat_map(|run| [self.stacks.parent(run.stack), run.stack]);
        for stack in runs.chain(calls) {
            index.by_stack.entry(stack).or_insert_with(|| folder.position(stack).node);
        }
        for group in &self.groups {
            let launch = folder.position(group.stack);
            let origin = group.description.origin.and_then(|id| self.origin(id));
            let stacks = origin.into_iter().flat_map(|origin| &origin.parts).map(|part| part.stack);
            let built: Vec<_> = (stacks.filter(|&stack| stack != StackId::ROOT))
                .map(|stack| built_at(&mut folder, launch, stack))
                .collect();
            let common = built.into_iter().reduce(|a, b| folder.tree.common_ancestor(a, b));
            index.by_group.push(common.unwrap_or(launch.node));
        }
        index.by_sample = self.stacks.samples.iter().map(|it| charge(&mut folder, it)).collect();
        (self.functions, self.function_index) = (folder.tree, index);
    }
}

/// The function of a sample, and whether that is under the thread that started the sample's own.
fn charge(folder: &mut Folder<'_>, sample: &Sample) -> (FunctionNode, bool) {
    let own = folder.position(sample.stack);
    let creator = sample.creator.filter(|_| !own.has_user_frame);
    let creator = creator.map(|(_, stack)| folder.position(stack));
    match creator.filter(|creator| creator.has_user_frame && creator.is_in_library) {
        Some(creator) => (folder.follow(creator, sample.stack).node, true),
        None => (own.node, false),
    }
}

/// The function of a program's op that was built with `stack`, and launched at `launch`.
fn built_at(folder: &mut Folder<'_>, launch: Position, stack: StackId) -> FunctionNode {
    let alone = folder.position(stack).node;
    let outermost = |node| folder.tree.ancestors(node).last();
    // Stacks that begin alike both start at the program's entry, so neither goes under the other.
    if outermost(alone) == outermost(launch.node) {
        alone
    } else {
        folder.follow(launch, stack).node
    }
}
