//! The scope table: interned `(parent, site)` pairs, so that a whole path is one number.
//!
//! All threads share it without a lock, and a lookup is one load.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use kernscope_trace::{ScopeId, Site, SiteId};

use super::site::{self, NO_SITE, SITE_BITS};
use super::slots::Slots;
use crate::runtime::{self, Maybe};

pub(crate) const SCOPE_BITS: u32 = 18;
/// How many scopes the table holds.
pub const MAX_SCOPES: usize = 1 << SCOPE_BITS;
/// How many of them may have an index or a run-time name in their path.
pub(super) const MAX_DYNAMIC_SCOPES: u32 = MAX_SCOPES as u32 / 2;
/// The most names in a path, and the most ranges open on a thread.
pub(crate) const MAX_DEPTH: u8 = u8::MAX;

/// A hash table from `(parent, site)` to the child.
///
/// ```text
/// bit   63 ..................... 32 | 31 ............ 0
///       the two cursors, XORed      | the parent's cursor, and perhaps DETOUR
/// ```
///
/// A key's home slot is `hash(parent) + site`. An entry in its home slot doesn't store its site,
/// because slot and parent determine it. So to step from `train` to `train/layer`, a thread loads
/// the home slot and compares its low half with its own cursor. Any other entry has [`DETOUR`], fails
/// that comparison, and is found by a search that checks [`NODES`].
static SLOTS: Slots<{ 2 * MAX_SCOPES }> = Slots::new();
/// A packed [`Node`] for each scope. The root's is 0.
static NODES: [AtomicU64; MAX_SCOPES] = [const { AtomicU64::new(0) }; MAX_SCOPES];
static LAST_ID: AtomicU32 = AtomicU32::new(0);
static DYNAMIC_SCOPES: AtomicU32 = AtomicU32::new(0);

/// Why a scope could not be made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overflow {
    /// The path would be too long.
    TooDeep,
    /// The table is full.
    TableFull,
}

/// A scope in the form that the table stores, so that stepping to a child is a load and a compare.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cursor(pub u32);

/// Tells the root from an empty slot.
const PRESENT: u32 = 1 << 30;
/// Set on the parent in an entry that [`Cursor::child`] must miss: one that is not in its home slot,
/// or is deeper than [`CURSOR_DEPTH_LIMIT`].
const DETOUR: u32 = 1 << 29;
/// [`Cursor::child`] goes no deeper than this.
pub(crate) const CURSOR_DEPTH_LIMIT: u8 = 128;

impl Cursor {
    #[inline(always)]
    pub const fn of(scope: ScopeId) -> Self {
        Self(scope.0 | PRESENT)
    }

    /// A cursor that equals no stored one, and so has no children.
    pub const fn childless(scope: ScopeId) -> Self {
        Self(scope.0 | 1 << 28)
    }

    #[inline(always)]
    pub fn scope(self) -> ScopeId {
        ScopeId(self.0 % MAX_SCOPES as u32)
    }

    /// The [`child`] of `site`, if its entry is in its home slot.
    #[inline(always)]
    pub fn child(self, site: SiteId) -> Option<Self> {
        self.change_to_child(site).map(|change| Self(self.0 ^ change))
    }

    /// The bits in which that child's cursor differs from this one. With them, one instruction moves
    /// a position, of which the cursor is only a part.
    #[inline(always)]
    pub fn change_to_child(self, site: SiteId) -> Option<u32> {
        let word = SLOTS.first(self.0, site.0);
        (word as u32 == self.0).then_some((word >> 32) as u32)
    }
}

fn id_in(word: u64) -> ScopeId {
    Cursor((word >> 32 ^ word) as u32).scope()
}

/// What the table knows of a scope.
#[derive(Clone, Copy)]
#[repr(C)]
struct Node {
    parent: ScopeId,
    site: SiteId,
    depth: u8,
    /// Whether its path has an index or a run-time name.
    is_dynamic: bool,
}

impl Node {
    fn pack(self) -> u64 {
        let key = u64::from(self.parent.0) << SITE_BITS | u64::from(self.site.0);
        key << 9 | u64::from(self.is_dynamic) << 8 | u64::from(self.depth)
    }

    #[inline]
    fn unpack(word: u64) -> Self {
        Self {
            parent: ScopeId((word >> (9 + SITE_BITS)) as u32),
            site: SiteId((word >> 9) as u32 % (1 << SITE_BITS)),
            depth: word as u8,
            is_dynamic: word >> 8 & 1 != 0,
        }
    }
}

runtime::section! {
    ScopeCalls = 3 {
        fn node(scope: ScopeId) -> Node { node(scope) }
        fn child(parent: ScopeId, site: SiteId) -> Maybe<ScopeId> { child(parent, site).ok().into() }
    }
}

#[inline]
fn node(scope: ScopeId) -> Node {
    if let Some(runtime) = runtime::foreign::<ScopeCalls>() {
        return (runtime.node)(scope);
    }
    Node::unpack(NODES[scope.index() % MAX_SCOPES].load(Acquire))
}

/// The number of names in the path of `scope`.
pub fn depth(scope: ScopeId) -> u8 {
    node(scope).depth
}

/// The parent of `scope`. The root is its own.
pub fn parent(scope: ScopeId) -> ScopeId {
    node(scope).parent
}

/// The last site in the path of `scope`.
pub fn site(scope: ScopeId) -> SiteId {
    node(scope).site
}

/// The scope of `site` under `parent`. When indices and run-time names have had their share of
/// the table, it is the same path with `*` in their places.
pub fn child(parent: ScopeId, site: SiteId) -> Result<ScopeId, Overflow> {
    if depth(parent) == MAX_DEPTH {
        return Err(Overflow::TooDeep);
    }
    let child = match runtime::foreign::<ScopeCalls>() {
        Some(runtime) => (runtime.child)(parent, site).get(),
        None => exact_child(parent, site).or_else(|| starred_child(parent, site)),
    };
    child.ok_or(Overflow::TableFull)
}

fn exact_child(parent: ScopeId, site: SiteId) -> Option<ScopeId> {
    let from = Cursor::of(parent);
    let make = || {
        if site == NO_SITE {
            return None;
        }
        let above = node(parent);
        let is_dynamic = above.is_dynamic || site::is_dynamic(site);
        if is_dynamic {
            take_one(&DYNAMIC_SCOPES, MAX_DYNAMIC_SCOPES)?;
        }
        let id = take_one(&LAST_ID, MAX_SCOPES as u32 - 1)?;
        let new = Node { parent, site, depth: above.depth + 1, is_dynamic };
        NODES[id as usize].store(new.pack(), Release);
        let detour = if above.depth < CURSOR_DEPTH_LIMIT { 0 } else { DETOUR };
        Some(u64::from(Cursor::of(ScopeId(id)).0 ^ from.0) << 32 | u64::from(from.0 | detour))
    };
    let matches = |word| {
        let found = node(id_in(word));
        (found.parent, found.site) == (parent, site)
    };
    SLOTS.find_or_add(from.0, site.0, DETOUR.into(), matches, make).map(id_in)
}

/// Counts one more, up to `limit`, and returns the new count.
fn take_one(count: &AtomicU32, limit: u32) -> Option<u32> {
    count.try_update(Relaxed, Relaxed, |n| (n < limit).then_some(n + 1)).ok().map(|n| n + 1)
}

pub(super) fn has_no_room_for_dynamic() -> bool {
    DYNAMIC_SCOPES.load(Relaxed) >= MAX_DYNAMIC_SCOPES
}

/// The child with `*` for every index and run-time name in its path.
fn starred_child(under: ScopeId, last: SiteId) -> Option<ScopeId> {
    let above = node(under);
    let under = if above.is_dynamic { starred_child(above.parent, above.site)? } else { under };
    exact_child(under, site::starred(last))
}

/// The deepest scope that both are in.
pub fn common_ancestor(mut a: ScopeId, mut b: ScopeId) -> ScopeId {
    while a != b {
        if depth(a) >= depth(b) { a = parent(a) } else { b = parent(b) }
    }
    a
}

/// The scopes from just below `ancestor` down to `scope`.
pub(crate) fn descent(ancestor: ScopeId, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
    let steps = depth(scope).saturating_sub(depth(ancestor));
    (0..steps).rev().map(move |up| (0..up).fold(scope, |scope, _| parent(scope)))
}

/// The part of the path of `scope` that it doesn't share with `base`, as a scope under the root.
/// This is the build scope of an op, where `base` is the scope in which the build began.
pub fn relative(base: ScopeId, scope: ScopeId) -> ScopeId {
    descent(common_ancestor(base, scope), scope)
        .fold(ScopeId::ROOT, |path, part| child(path, site(part)).unwrap_or(path))
}

/// The sites of the path of `scope`, outermost first.
pub fn path(scope: ScopeId) -> Vec<Site> {
    descent(ScopeId::ROOT, scope).map(|part| site::describe(site(part))).collect()
}
