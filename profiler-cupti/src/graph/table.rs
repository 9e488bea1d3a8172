//! Which nodes each graph and executable has, and where each node was built.

use std::collections::BTreeMap;

use kernscope_core::Scope;
use kernscope_core::backend::Origin;
use kernscope_core::work::Build;

use super::nodes::{NodeId, Nodes};
use crate::map::{self, Map};
use crate::sys::Handle;

/// The nodes that appeared during one API call.
#[derive(Default)]
pub struct Batch {
    /// Each with its graph. A clone is announced as created too, before or after.
    pub created: Vec<(NodeId, Handle)>,
    /// The original of each clone.
    pub originals: Map<NodeId, NodeId>,
}

impl Batch {
    /// Each clone, with the node from before the call that it descends from.
    fn clones(&self) -> impl Iterator<Item = (NodeId, NodeId)> {
        let copies: Map<_, _> = self.originals.iter().map(|(&clone, &of)| (of, clone)).collect();
        let last = self.originals.keys().filter(move |clone| !copies.contains_key(clone));
        last.map(|&clone| {
            let ancestry =
                std::iter::successors(Some(clone), |node| self.originals.get(node).copied());
            (clone, ancestry.take(self.originals.len() + 1).last().unwrap_or(clone))
        })
    }
}

/// Where the calling thread is in the program when it adds a node.
pub struct BuildSite {
    pub scope: Scope,
    /// The op of a compiled program that the thread is running, if it is in one.
    pub origin: Option<Origin>,
    /// The capture that it adds to.
    pub capture: Option<Build>,
}

pub struct Table {
    pub nodes: Nodes,
    /// The build of each graph. It listens for declared work until the graph is first used.
    builds: Map<Handle, Build>,
    /// The nodes of each graph, those of its children included, in the order of their creation.
    members: BTreeMap<(Handle, u64), NodeId>,
    positions_by_node: Map<NodeId, (Handle, u64)>,
    /// Counts the nodes that were ever added, to order `members`.
    nodes_added: u64,
    /// The nodes of each executable, each with the position of its original in its graph.
    executables: Map<Handle, Executable>,
}

struct Executable {
    nodes: Vec<(NodeId, Option<usize>)>,
    source_len: usize,
}

impl Table {
    pub const fn new() -> Self {
        Self {
            nodes: Nodes::new(),
            builds: map::new(),
            members: BTreeMap::new(),
            positions_by_node: map::new(),
            nodes_added: 0,
            executables: map::new(),
        }
    }

    fn members(&self, graph: Handle) -> Vec<NodeId> {
        self.members.range((graph, 0)..=(graph, u64::MAX)).map(|(_, node)| *node).collect()
    }

    fn insert_node(&mut self, graph: Handle, node: NodeId, origin: Option<Origin>) {
        self.remove_node(node);
        self.nodes_added += 1;
        self.members.insert((graph, self.nodes_added), node);
        self.positions_by_node.insert(node, (graph, self.nodes_added));
        self.nodes.insert(node, origin);
    }

    /// The build of `graph`, if we saw it begin.
    fn build_of(&mut self, graph: Handle, site: &BuildSite) -> Option<Build> {
        let build = self.builds.get(&graph).or(site.capture.as_ref())?.clone();
        self.builds.insert(graph, build.clone());
        Some(build)
    }

    fn finish_build(&self, graph: Handle) {
        if let Some(build) = self.builds.get(&graph) {
            build.finish();
        }
    }

    /// The batch's clones, in the order of their originals.
    fn ordered_clones(&self, batch: &Batch) -> Vec<(NodeId, NodeId)> {
        let mut clones: Vec<_> = batch.clones().collect();
        clones.sort_unstable_by_key(|&(clone, original)| {
            (self.positions_by_node.get(&original), original, clone)
        });
        clones
    }

    pub fn add_graph(&mut self, graph: Handle, build: Build) {
        // The driver reuses addresses.
        self.remove_graph(graph);
        self.builds.insert(graph, build);
    }

    pub fn add_node(&mut self, graph: Handle, node: NodeId, site: &BuildSite) {
        let origin = self
            .build_of(graph, site)
            .map_or(site.origin, |build| build.origin(site.scope, site.origin, 0));
        self.insert_node(graph, node, origin);
    }

    /// Adds a clone that was made in a call that we don't know.
    pub fn add_clone(&mut self, graph: Handle, node: NodeId, original: NodeId) {
        self.insert_node(graph, node, self.nodes.live(original));
    }

    /// Adds the batch's new node. Its clones are a child graph, which lies where that node does.
    pub fn embed(&mut self, batch: &Batch, mut parent: Option<Handle>, site: &BuildSite) {
        for &(node, graph) in
            batch.created.iter().filter(|new| !batch.originals.contains_key(&new.0))
        {
            self.add_node(*parent.get_or_insert(graph), node, site);
        }
        let Some(parent) = parent else { return };
        let build = self.build_of(parent, site).unwrap_or_else(Build::begin);
        let child = build.add_child();
        for (clone, original) in self.ordered_clones(batch) {
            if let Some(&(graph, _)) = self.positions_by_node.get(&original) {
                self.finish_build(graph);
            }
            let origin = self
                .nodes
                .live(original)
                .and_then(|origin| build.origin(site.scope, Some(origin), child));
            self.insert_node(parent, clone, origin);
        }
    }

    pub fn clone_graph(&mut self, batch: &Batch, source: Handle, copy: Handle) {
        self.remove_graph(copy);
        self.builds.extend(self.builds.get(&source).map(|build| (copy, build.clone())));
        for (clone, original) in self.ordered_clones(batch) {
            self.insert_node(copy, clone, self.nodes.live(original));
        }
    }

    pub fn instantiate(&mut self, batch: &Batch, source: Handle, executable: Handle) {
        self.remove_executable(executable, None);
        self.finish_build(source);
        let positions: Map<_, _> = self.members(source).into_iter().zip(0..).collect();
        let mut nodes = Vec::new();
        for (clone, original) in batch.clones() {
            self.nodes.insert(clone, self.nodes.live(original));
            nodes.push((clone, positions.get(&original).copied()));
        }
        self.executables.insert(executable, Executable { nodes, source_len: positions.len() });
    }

    /// The driver pairs the nodes of two graphs of one shape, which are usually built in the same order.
    /// Where we can't pair them, the node loses its name rather than keep an outdated one.
    pub fn update(&mut self, executable: Handle, source: Handle, correlation: Option<u64>) {
        self.finish_build(source);
        let members = self.members(source);
        let Some(executable) = self.executables.get(&executable) else { return };
        for &(node, position) in &executable.nodes {
            let position = position.filter(|_| members.len() == executable.source_len);
            let origin = position.and_then(|position| self.nodes.live(members[position]));
            self.nodes.replace(node, origin, correlation);
        }
    }

    /// Forgets a node of a graph. An executable's nodes go with the executable.
    pub fn remove_node(&mut self, node: NodeId) {
        if let Some(place) = self.positions_by_node.remove(&node) {
            self.members.remove(&place);
            self.nodes.retire(node, None);
        }
    }

    pub fn remove_graph(&mut self, graph: Handle) {
        self.builds.remove(&graph);
        self.members(graph).into_iter().for_each(|node| self.remove_node(node));
    }

    pub fn remove_executable(&mut self, executable: Handle, correlation: Option<u64>) {
        for (node, _) in self.executables.remove(&executable).into_iter().flat_map(|e| e.nodes) {
            self.nodes.retire(node, correlation);
        }
    }
}
