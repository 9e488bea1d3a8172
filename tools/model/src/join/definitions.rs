//! From the scope IDs of records to the nodes of a tree.

use kernscope_trace::{ScopeId, Site, SiteId, SiteKind};

use super::tree::Label;
use super::{NodeId, ScopeTree};
use crate::table::IdMap;

/// The sites and scopes that a process has defined.
#[derive(Debug, Default)]
pub(super) struct Definitions {
    sites: IdMap<Label>,
    scopes: IdMap<(ScopeId, SiteId)>,
}

impl Definitions {
    #[inline]
    pub fn define_site(&mut self, id: SiteId, site: Site) {
        self.sites.insert(id.0, site.into());
    }

    /// The printed name of a site.
    pub fn site_name(&self, id: SiteId) -> &str {
        self.sites.get(id.0).map_or("", Label::name)
    }

    #[inline]
    pub fn define_scope(&mut self, id: ScopeId, parent: ScopeId, site: SiteId) {
        // Defining each scope once, under a known parent, rules out cycles.
        let known = |id: ScopeId| id == ScopeId::ROOT || self.scopes.get(id.0).is_some();
        if known(parent) && !known(id) {
            self.scopes.insert(id.0, (parent, site));
        }
    }
}

/// Maps scope IDs to the nodes of one tree. A scope is added to the tree when it is first used, so
/// that the tree has no path that was only defined, such as a build scope.
#[derive(Debug, Default, Clone)]
pub(super) struct NodeMap<N> {
    nodes: IdMap<N>,
    with_operators: bool,
}

impl<N: NodeId> NodeMap<N> {
    /// A map whose paths keep their framework operators.
    pub fn with_operators() -> Self {
        Self { nodes: IdMap::default(), with_operators: true }
    }

    #[inline(always)]
    pub fn get(&self, id: ScopeId) -> Option<N> {
        self.nodes.get(id.0).copied()
    }

    #[inline(always)]
    pub fn get_or_add(&mut self, id: ScopeId, defined: &Definitions, tree: &mut ScopeTree<N>) -> N {
        match self.get(id) {
            Some(node) => node,
            None => self.add(id, defined, tree),
        }
    }

    #[cold]
    fn add(&mut self, mut id: ScopeId, defined: &Definitions, tree: &mut ScopeTree<N>) -> N {
        if self.get(ScopeId::ROOT).is_none() {
            self.nodes.insert(ScopeId::ROOT.0, N::default());
        }
        let mut missing = Vec::new();
        while let (None, Some(&(parent, site))) = (self.get(id), defined.scopes.get(id.0)) {
            missing.push((id, site));
            id = parent;
        }
        let mut node = self.get(id).unwrap_or_default();
        for (id, site) in missing.into_iter().rev() {
            if let Some(label) = defined.sites.get(site.0)
                && (self.with_operators || label.site().kind == SiteKind::User)
            {
                node = tree.child(node, label);
            }
            self.nodes.insert(id.0, node);
        }
        node
    }
}
