//! The build of a program or a graph, as a listener for declared work.

use std::sync::{Arc, Mutex};

use kernscope_trace::{BuiltWork, ScopeId};
use rustc_hash::FxHashMap;

use super::listeners;
use crate::backend::Origin;
use crate::lock::lock;
use crate::scope::Scope;
use crate::table::scope;

/// A program or a graph that is being built. Work that is declared around its ops moves to them.
/// A clone is the same build.
#[derive(Debug, Clone)]
pub struct Build {
    base: Scope,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    /// While the build listens, the serial number of the last declaration before it began.
    after: Option<u64>,
    /// The ID of each declaration that it has claimed, by serial number. IDs count from 0 in each
    /// build, so building the same program again makes no new origins.
    ids: FxHashMap<u64, u64>,
    /// How many child graphs it has.
    children: u64,
}

impl State {
    fn stop_listening(&mut self) {
        if self.after.take().is_some() {
            listeners::end_build();
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.stop_listening();
    }
}

impl Build {
    /// Begins a build in the current scope. Annotations evaluate their work until it is finished or
    /// dropped.
    pub fn begin() -> Self {
        let state =
            State { after: listeners::begin_build(), ids: FxHashMap::default(), children: 0 };
        Self { base: Scope::current(), state: Arc::new(Mutex::new(state)) }
    }

    /// Stops listening. Ops that are added later get their scopes, and no new work.
    pub fn finish(&self) {
        lock(&self.state).stop_listening();
    }

    /// The scope in which the build began.
    pub(crate) fn base(&self) -> ScopeId {
        self.base.id()
    }

    /// The work that is declared around an op that is built in `scope`. Its scopes are whole paths.
    pub(crate) fn claim(&self, scope: ScopeId) -> Vec<BuiltWork> {
        let mut state = lock(&self.state);
        let Some(after) = state.after else { return Vec::new() };
        let mut claimed = Vec::new();
        for claim in listeners::claim(self.base(), scope, after) {
            let next = state.ids.len() as u64;
            let id = *state.ids.entry(claim.serial).or_insert(next);
            claimed.push(BuiltWork { work: claim.work, id, scope: claim.scope });
        }
        claimed
    }

    /// A number for a child graph that is being added, to give to [`origin`](Self::origin) for each
    /// of its nodes.
    pub fn add_child(&self) -> u64 {
        let mut state = lock(&self.state);
        state.children += 1;
        state.children
    }

    /// [`Origin::new`] with the work that is declared around the node. `child` is 0 unless the node
    /// is in a child graph.
    pub fn origin(&self, scope: Scope, inner: Option<Origin>, child: u64) -> Option<Origin> {
        let origin = Origin::new(self.base, scope, inner)?;
        let mut work = self.claim(scope.id());
        for built in &mut work {
            built.scope = scope::relative(self.base(), built.scope);
        }
        Some(listeners::add_to_origin(origin.0, child, &work).map_or(origin, Origin))
    }
}
