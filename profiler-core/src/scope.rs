//! A scope as a value, to hand to another thread.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use kernscope_trace::ScopeId;

use crate::mode::ENABLED;
use crate::table::scope;
use crate::thread::{self, Opening, Ticket, token};

/// A whole path of names, such as `train/layer[3]/attention`.
///
/// A new thread starts outside every scope. Take [`Scope::current`] before handing work over, and
/// [`enter`](Scope::enter) it on the other side. The default is the empty path.
#[derive(Clone, Copy, Default)]
pub struct Scope {
    id: ScopeId,
    /// The token of the `measure` call that it was taken in, or 0.
    token: u32,
}

impl Scope {
    /// The calling thread's current scope. It is tracked whether or not anything records.
    #[inline]
    pub fn current() -> Self {
        Self::from_id(if ENABLED { thread::current() } else { ScopeId::ROOT })
    }

    /// Makes this the calling thread's scope until the guard is dropped, in place of whatever it
    /// was. That is no new call of the scope, but its time and its launches count.
    #[inline]
    pub fn enter(self) -> Entered {
        let matters = ENABLED || self.token != 0;
        let ticket = if matters { thread::open_any(self.opening()) } else { Ticket::NONE };
        Entered { ticket, not_send: PhantomData }
    }

    /// Whether this is the empty path.
    pub fn is_root(self) -> bool {
        self.id == ScopeId::ROOT
    }

    /// The names in the path, outermost first. Use this rather than split the printed form, since
    /// a name may hold a `/`.
    pub fn names(self) -> Vec<String> {
        scope::path(self.id).iter().map(ToString::to_string).collect()
    }

    pub(crate) fn opening(self) -> Opening {
        Opening { scope: self.id, resume: true, token: self.token, ..Opening::default() }
    }

    /// A scope of the table, as handed over from the calling thread.
    #[inline]
    pub(crate) fn from_id(id: ScopeId) -> Self {
        Self { id, token: token::innermost() }
    }

    /// Another path, handed over from where this one was.
    pub(crate) fn with_id(self, id: ScopeId) -> Self {
        Self { id, ..self }
    }

    /// The scope's place in the table.
    #[inline]
    pub(crate) fn id(self) -> ScopeId {
        self.id
    }
}

/// The names, joined by `/`.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.names().join("/"))
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(&self.to_string()).finish()
    }
}

/// Scopes are equal when they are the same annotations, nested in the same way.
impl PartialEq for Scope {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Scope {}

impl Hash for Scope {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

/// Keeps a [`Scope`] current on this thread until it is dropped.
#[derive(Debug)]
#[must_use = "the scope is left when this guard is dropped: bind it, as in `let _entered = ...`"]
pub struct Entered {
    ticket: Ticket,
    not_send: PhantomData<*const ()>,
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        if self.ticket != Ticket::NONE {
            thread::close(self.ticket);
        }
    }
}

/// Enters the scope of `site` under the current one, to carry on with a range that has lost its
/// parent. That is no new call.
pub fn resume_child(site: kernscope_trace::SiteId) -> Option<Entered> {
    Some(Scope::from_id(thread::child_or_count(thread::current(), site)?).enter())
}
