//! Building a program's table.

use std::collections::HashSet;
use std::panic::Location;

use super::place::{Place, PlaceWork};
use super::table::{Op, OpId, Program};
use crate::Scope;
use crate::table::scope;
use crate::work::Build;

/// Notes where each op of a program is built.
///
/// Mark the functions between the user's code and [`op`](Self::op) or [`place`](Self::place) with
/// `#[track_caller]`, so that the source line is the user's.
#[derive(Debug, Clone)]
pub struct Builder {
    name: String,
    build: Build,
    ops: Vec<Op>,
}

impl Builder {
    /// Begins a program. The scopes that are open now are left out of its ops' build scopes.
    ///
    /// Until the builder is finished or dropped, annotations evaluate the work that they declare.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), build: Build::begin(), ops: Vec::new() }
    }

    /// The current scope, relative to where the build began, and the caller's source line. The place
    /// also takes the work that the open ranges have declared since the build began.
    #[track_caller]
    pub fn place(&self) -> Place {
        let (current, caller) = (Scope::current(), Location::caller());
        let shared = scope::depth(scope::common_ancestor(self.build.base(), current.id()));
        let work = self.build.claim(current.id()).into_iter().map(|built| PlaceWork {
            path: Scope::from_id(built.scope).names().into_iter().skip(shared.into()).collect(),
            id: built.id,
            work: built.work,
        });
        Place::new(current.names().into_iter().skip(shared.into()), caller.file(), caller.line())
            .with_work(work.collect())
    }

    /// Adds an op that is built here and now.
    #[track_caller]
    pub fn op(&mut self, name: impl Into<String>) -> OpId {
        self.op_at(name, [self.place()])
    }

    /// Adds an op that was built in `places`. Repeats are dropped.
    pub fn op_at(
        &mut self,
        name: impl Into<String>,
        places: impl IntoIterator<Item = Place>,
    ) -> OpId {
        let mut seen = HashSet::new();
        let places = places.into_iter().filter(|place| seen.insert(place.clone())).collect();
        self.ops.push(Op::new(name.into(), places));
        OpId(self.ops.len() - 1)
    }

    /// Adds an op that does the work of `ops`, and so has all their places. They may be fused
    /// already, and stay in the table. An ID that this builder has not given out adds nothing.
    pub fn fuse(&mut self, name: impl Into<String>, ops: impl IntoIterator<Item = OpId>) -> OpId {
        let parts = ops.into_iter().filter_map(|op| self.ops.get(op.0));
        let places: Vec<_> = parts.flat_map(Op::places).cloned().collect();
        self.op_at(name, places)
    }

    /// Ends the build.
    pub fn finish(self) -> Program {
        Program::new(self.name, self.ops)
    }
}
