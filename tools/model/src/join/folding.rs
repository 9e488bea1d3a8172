//! Turns stacks into paths of functions, and folds the frames that aren't the user's.
//!
//! | Frame | By default |
//! |---|---|
//! | The user's | Is kept. A function that calls itself, or its own closure, is one node |
//! | A library's | Is kept if no frame of the user's follows, up to [`LIBRARY_LEVELS`] of them |
//! | The system's | Is dropped |

use kernscope_trace::{Frame, FrameId, FrameKind, Site, SiteKind, StackId};
use rustc_hash::FxHashMap;

use super::stacks::{FrameDefinition, Stacks};
use super::tree::Label;
use super::{Filter, FunctionNode, ScopeTree};

/// The library function that the user called, and the one that it called in turn.
const LIBRARY_LEVELS: u8 = 2;
/// Deeper functions count for their ancestor at this depth, so that paths have a bounded size.
const MAX_DEPTH: u32 = 128;
/// The most functions that are taken as inlined at one address.
const MAX_INLINED: usize = 64;

/// Where a stack has led.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Position {
    pub node: FunctionNode,
    /// The node under which the user's next frame goes.
    base: FunctionNode,
    /// How many library frames lie between `base` and `node`.
    library_levels: u8,
    /// Whether any frame so far was the user's.
    pub has_user_frame: bool,
    /// Whether a library's frame has followed the last of those.
    pub is_in_library: bool,
}

pub(super) struct Folder<'a> {
    pub tree: ScopeTree<FunctionNode>,
    stacks: &'a Stacks,
    all_frames: bool,
    library_levels: u8,
    max_depth: u32,
    /// The functions of each frame, outermost first.
    labels: FxHashMap<FrameId, Vec<(Label, FrameKind)>>,
    /// Where each stack leads from each start.
    followed: FxHashMap<(Position, StackId), Position>,
}

impl<'a> Folder<'a> {
    pub fn new(stacks: &'a Stacks, filter: &Filter) -> Self {
        Self {
            tree: ScopeTree::default(),
            stacks,
            all_frames: filter.all_frames,
            library_levels: LIBRARY_LEVELS,
            max_depth: filter.depth.map_or(MAX_DEPTH, |depth| depth.min(MAX_DEPTH)),
            labels: FxHashMap::default(),
            followed: FxHashMap::default(),
        }
    }

    /// Keeps any number of library frames after the user's last.
    pub fn with_whole_libraries(self) -> Self {
        Self { library_levels: u8::MAX, ..self }
    }

    /// Where `stack` leads from the root.
    pub fn position(&mut self, stack: StackId) -> Position {
        self.follow(Position::default(), stack)
    }

    /// Where `stack` leads if its outermost frame is called at `start`.
    pub fn follow(&mut self, start: Position, mut stack: StackId) -> Position {
        let mut missing = Vec::new();
        let mut position = loop {
            if let Some(&known) = self.followed.get(&(start, stack)) {
                break known;
            }
            let Some(&(parent, frame)) = self.stacks.entries.get(stack.0) else { break start };
            missing.push((stack, frame));
            stack = parent;
        };
        for (stack, frame) in missing.into_iter().rev() {
            let labels = self.labels.remove(&frame).unwrap_or_else(|| labels(self.stacks, frame));
            for (label, kind) in &labels {
                position = self.call(position, label, *kind);
            }
            self.labels.insert(frame, labels);
            self.followed.insert((start, stack), position);
        }
        position
    }

    fn call(&mut self, from: Position, label: &Label, kind: FrameKind) -> Position {
        let from = match kind {
            FrameKind::User => Position { has_user_frame: true, is_in_library: false, ..from },
            FrameKind::Library => Position { is_in_library: true, ..from },
            FrameKind::System => from,
        };
        if kind == FrameKind::User || self.all_frames {
            let node = self.child(from.base, label);
            Position { node, base: node, library_levels: 0, ..from }
        } else if kind == FrameKind::Library && from.library_levels < self.library_levels {
            let node = self.child(from.node, label);
            let library_levels = from.library_levels + u8::from(node != from.node);
            Position { node, library_levels, ..from }
        } else {
            from
        }
    }

    fn child(&mut self, parent: FunctionNode, label: &Label) -> FunctionNode {
        let site = self.tree.site(parent);
        let is_recursion = parent != FunctionNode::ROOT
            && (&site.name, &site.file) == (&label.site().name, &label.site().file);
        if is_recursion || self.tree.depth(parent) >= self.max_depth {
            return parent;
        }
        self.tree.child(parent, label)
    }
}

fn labels(stacks: &Stacks, id: FrameId) -> Vec<(Label, FrameKind)> {
    let source = |id: &FrameId| match stacks.frames.get(id.0)? {
        FrameDefinition::Source(frame) => Some(label(frame)),
        FrameDefinition::Native(_) => None,
    };
    match stacks.frames.get(id.0) {
        Some(FrameDefinition::Native(native)) if native.frames.is_empty() => {
            let function = format!("{}+{:#x}", stacks.binary_name(native.binary), native.address);
            vec![label(&Frame { function, kind: FrameKind::System, ..Frame::default() })]
        }
        Some(FrameDefinition::Native(native)) => {
            native.frames.iter().take(MAX_INLINED).filter_map(source).collect()
        }
        _ => source(&id).into_iter().collect(),
    }
}

fn label(frame: &Frame) -> (Label, FrameKind) {
    let site = Site {
        name: frame.function.clone(),
        module: frame.module.clone(),
        file: frame.file.clone(),
        line: frame.line,
        kind: if frame.kind == FrameKind::User { SiteKind::User } else { SiteKind::Operator },
        ..Site::default()
    };
    (site.into(), frame.kind)
}
