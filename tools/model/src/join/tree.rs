//! Trees of scopes, merged so that each printed path occurs once.

use std::fmt::Debug;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use kernscope_trace::Site;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::ScopePath;

/// The ID of a node in one kind of [`ScopeTree`]. Each kind has a type of its own, declared with
/// [`node_id!`](crate::node_id), so that a node can't be looked up in the wrong tree.
///
/// The root's index is 0, and a parent's index is below its children's.
pub trait NodeId: Copy + Debug + Default + Ord + Hash {
    /// The node with this index.
    fn from_index(index: u32) -> Self;

    /// The node as an index into a table.
    fn index(self) -> usize;
}

/// Declares a [`NodeId`].
#[macro_export]
macro_rules! node_id {
    ($(#[$doc:meta])* $visibility:vis $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(pub u32);

        #[allow(dead_code, reason = "not every kind of node needs both")]
        impl $name {
            /// The empty path.
            pub const ROOT: Self = Self(0);

            /// The node as an index into a table.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl $crate::join::NodeId for $name {
            #[inline]
            fn from_index(index: u32) -> Self {
                Self(index)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

node_id! {
    /// A path of the user's scopes in one process: a node of [`Joined::scopes`](super::Joined::scopes).
    pub ScopeNode
}

node_id! {
    /// A path with a framework's operators in it: a node of
    /// [`Joined::operators`](super::Joined::operators).
    pub OperatorNode
}

node_id! {
    /// A path in which a program's op was built: a node of
    /// [`Joined::build_scopes`](super::Joined::build_scopes).
    pub BuildNode
}

node_id! {
    /// A path of source functions: a node of [`Joined::functions`](super::Joined::functions). The
    /// site of a function that isn't the user's has the kind `Operator`.
    pub FunctionNode
}

/// A site with its printed name, cheap to share between nodes and trees. Labels that print alike
/// are equal.
#[derive(Debug, Default, Clone)]
pub(super) struct Label(Arc<LabelData>);

#[derive(Debug, Default)]
struct LabelData {
    site: Site,
    /// The name with its index, if the site has one.
    indexed_name: Option<Box<str>>,
    /// Of the printed name, which may be long and may occur under many parents.
    hash: u64,
}

impl Label {
    pub fn name(&self) -> &str {
        self.0.indexed_name.as_deref().unwrap_or(&self.0.site.name)
    }

    pub fn site(&self) -> &Site {
        &self.0.site
    }
}

impl From<Site> for Label {
    #[inline]
    fn from(site: Site) -> Self {
        let indexed_name: Option<Box<str>> = site.index.is_some().then(|| site.to_string().into());
        let hash = FxBuildHasher.hash_one(indexed_name.as_deref().unwrap_or(&site.name));
        Self(Arc::new(LabelData { site, indexed_name, hash }))
    }
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.name() == other.name()
    }
}

impl Eq for Label {}

impl Hash for Label {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash.hash(state);
    }
}

#[derive(Debug, Default, Clone)]
pub(super) struct TreeEntry {
    pub parent: u32,
    pub depth: u32,
    pub label: Label,
}

/// A tree in which siblings have distinct printed names.
#[derive(Debug, Clone)]
pub struct ScopeTree<N = ScopeNode> {
    /// Shared with the [`ScopePath`]s that have been handed out.
    entries: Arc<Vec<TreeEntry>>,
    children: FxHashMap<(N, Label), N>,
}

impl<N> Default for ScopeTree<N> {
    fn default() -> Self {
        Self { entries: Arc::new(vec![TreeEntry::default()]), children: FxHashMap::default() }
    }
}

impl<N: NodeId> ScopeTree<N> {
    /// Every node, the root first and parents before their children.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = N> + ExactSizeIterator + use<N> {
        (0..self.entries.len() as u32).map(N::from_index)
    }

    /// The root is its own parent.
    #[inline]
    pub fn parent(&self, node: N) -> N {
        N::from_index(self.entries[node.index()].parent)
    }

    /// The number of names in the path.
    #[inline]
    pub fn depth(&self, node: N) -> u32 {
        self.entries[node.index()].depth
    }

    /// The last name of the path, with its index: `layer[3]`. Empty for the root.
    pub fn name(&self, node: N) -> &str {
        self.entries[node.index()].label.name()
    }

    /// The first of the sites that print as this node's name.
    pub fn site(&self, node: N) -> &Site {
        self.entries[node.index()].label.site()
    }

    /// The node, its parent and so on, without the root.
    pub fn ancestors(&self, node: N) -> impl Iterator<Item = N> {
        std::iter::successors(Some(node), |&node| Some(self.parent(node)))
            .take_while(|&node| node.index() != 0)
    }

    /// The names of the path, outermost first.
    pub fn path(&self, node: N) -> Vec<&str> {
        let mut path: Vec<_> = self.ancestors(node).map(|node| self.name(node)).collect();
        path.reverse();
        path
    }

    /// The path as a value that can outlive the tree. It copies no names.
    pub fn shared_path(&self, node: N) -> ScopePath {
        ScopePath::new(&self.entries, node.index() as u32)
    }

    /// The node with the same names as `path`, which may come from another tree.
    pub fn find(&self, path: &ScopePath) -> Option<N> {
        let labels: Vec<_> = path.labels().collect();
        let child = |parent: N, label: &Label| self.children.get(&(parent, label.clone())).copied();
        labels.into_iter().try_rfold(N::default(), child)
    }

    /// The deepest node that both paths begin with.
    #[inline]
    pub fn common_ancestor(&self, mut a: N, mut b: N) -> N {
        while a != b {
            if a > b { a = self.parent(a) } else { b = self.parent(b) }
        }
        a
    }

    /// Adds every path of `other`, and returns the node here for each node there.
    pub fn merge<M: NodeId>(&mut self, other: &ScopeTree<M>) -> Vec<N> {
        self.merge_renamed(other, |_| None)
    }

    /// Like [`Self::merge`], with the name that `rename` gives, if any, in place of a site's own.
    /// Siblings that end up with one name become one node.
    pub fn merge_renamed<M: NodeId>(
        &mut self,
        other: &ScopeTree<M>,
        rename: impl Fn(&str) -> Option<String>,
    ) -> Vec<N> {
        let mut here = vec![N::default()];
        for TreeEntry { parent, label, .. } in &other.entries[1..] {
            let site = label.site();
            let renamed = rename(&site.name).map(|name| Site { name, ..site.clone() }.into());
            here.push(self.child(here[*parent as usize], renamed.as_ref().unwrap_or(label)));
        }
        here
    }

    /// Adds the path of `node` in `other` beneath `under`.
    pub(super) fn graft<M: NodeId>(&mut self, under: N, other: &ScopeTree<M>, node: M) -> N {
        self.graft_last(under, other, node, other.depth(node))
    }

    /// Adds the last `count` names of the path of `node` in `other` beneath `under`.
    pub fn graft_last<M: NodeId>(
        &mut self,
        under: N,
        other: &ScopeTree<M>,
        node: M,
        count: u32,
    ) -> N {
        let path: Vec<_> = other.ancestors(node).take(count as usize).collect();
        path.iter().rfold(under, |at, node| self.child(at, &other.entries[node.index()].label))
    }

    pub(super) fn child(&mut self, parent: N, label: &Label) -> N {
        let depth = self.depth(parent) + 1;
        *self.children.entry((parent, label.clone())).or_insert_with(|| {
            let entries = Arc::make_mut(&mut self.entries);
            entries.push(TreeEntry { parent: parent.index() as u32, depth, label: label.clone() });
            N::from_index(entries.len() as u32 - 1)
        })
    }
}
