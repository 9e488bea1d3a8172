//! Follows graphs from capture to launch, so that a replayed kernel keeps the scope it was built in,
//! and the work that was declared there.
//!
//! A kernel's record names a node of an *executable*, which is a clone of a node of a graph, which
//! may be a clone in turn. CUPTI announces each node as it is created and cloned. The API call around
//! those announcements tells us what the clones are for.

pub mod launches;
mod nodes;
mod table;

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, ThreadId};

use kernscope_core::Scope;
use kernscope_core::backend::Origin;
use kernscope_core::work::Build;

use self::nodes::NodeId;
use self::table::{Batch, BuildSite, Table};
use crate::lock;
use crate::streams::{self, Stream};
use crate::sys::Handle;

struct Capture {
    stream: Stream,
    thread: ThreadId,
    build: Build,
}

static TABLE: Mutex<Table> = Mutex::new(Table::new());
/// The captures in progress that we saw begin.
static CAPTURES: Mutex<Vec<Capture>> = Mutex::new(Vec::new());
static CAPTURE_COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The nodes that have appeared during this thread's open call, if that is one that clones.
    static BATCH: RefCell<Option<Batch>> = const { RefCell::new(None) };
}

/// Adds to the open batch, and says whether there is one.
fn batched(add: impl FnOnce(&mut Batch)) -> bool {
    BATCH.try_with(|batch| batch.borrow_mut().as_mut().map(add).is_some()).unwrap_or(false)
}

fn build_site() -> BuildSite {
    let captures = lock(&CAPTURES);
    let own = captures.iter().rfind(|capture| capture.thread == thread::current().id());
    BuildSite {
        scope: Scope::current(),
        origin: Origin::running(),
        capture: own.map(|capture| capture.build.clone()),
    }
}

fn change_captures(change: impl FnOnce(&mut Vec<Capture>)) {
    let mut captures = lock(&CAPTURES);
    change(&mut captures);
    CAPTURE_COUNT.store(captures.len(), SeqCst);
}

#[inline]
pub fn any_capture() -> bool {
    CAPTURE_COUNT.load(SeqCst) != 0
}

/// Whether an event on `stream` could end up in a graph, or spoil a capture.
pub fn would_disturb_capture(stream: Stream) -> bool {
    let implicit = stream.default_of().is_some();
    lock(&CAPTURES).iter().any(|capture| implicit || capture.stream == stream)
}

/// Runs before the driver begins the capture.
pub fn begin_capture(stream: Stream) {
    let (thread, build) = (thread::current().id(), Build::begin());
    change_captures(|captures| captures.push(Capture { stream, thread, build }));
    streams::wait_until_unpinned();
}

/// Forgets the latest capture of `stream`.
pub fn end_capture(stream: Stream) {
    change_captures(|captures| {
        if let Some(at) = captures.iter().rposition(|capture| capture.stream == stream) {
            captures.remove(at).build.finish();
        }
    });
}

/// What a call that cloned nodes did with them.
pub enum Cloned {
    /// Nothing: the call failed.
    Discarded,
    /// It added a node, and perhaps a child graph, to this graph or to one that is being captured.
    Embedded(Option<Handle>),
    Graph {
        source: Handle,
        copy: Handle,
    },
    Executable {
        source: Handle,
        executable: Handle,
    },
}

pub fn begin_batch() {
    let _ = BATCH.try_with(|batch| batch.replace(Some(Batch::default())));
}

pub fn end_batch(cloned: Cloned) {
    let Ok(Some(batch)) = BATCH.try_with(RefCell::take) else { return };
    let site = build_site();
    let mut table = lock(&TABLE);
    match cloned {
        Cloned::Discarded => {}
        Cloned::Embedded(parent) => table.embed(&batch, parent, &site),
        Cloned::Graph { source, copy } => table.clone_graph(&batch, source, copy),
        Cloned::Executable { source, executable } => table.instantiate(&batch, source, executable),
    }
}

pub fn graph_created(graph: Handle) {
    if !batched(|_| {}) {
        lock(&TABLE).add_graph(graph, Build::begin());
    }
}

pub fn node_created(graph: Handle, node: NodeId) {
    if !batched(|batch| batch.created.push((node, graph))) {
        let site = build_site();
        lock(&TABLE).add_node(graph, node, &site);
    }
}

pub fn node_cloned(graph: Handle, node: NodeId, original: NodeId) {
    if !batched(|batch| _ = batch.originals.insert(node, original)) {
        lock(&TABLE).add_clone(graph, node, original);
    }
}

pub fn node_destroyed(node: NodeId) {
    lock(&TABLE).remove_node(node);
}

pub fn graph_destroyed(graph: Handle) {
    lock(&TABLE).remove_graph(graph);
}

/// `correlation` is the call's own, or `None` if no records are awaited.
pub fn executable_updated(executable: Handle, source: Handle, correlation: Option<u64>) {
    lock(&TABLE).update(executable, source, correlation);
}

/// `correlation` is the call's own, or `None` if no records are awaited.
pub fn executable_destroyed(executable: Handle, correlation: Option<u64>) {
    lock(&TABLE).remove_executable(executable, correlation);
}

/// Where `node` had been built when the launch `correlation` ran it, if we saw that.
pub fn origin_of(node: NodeId, correlation: u64) -> Option<Origin> {
    lock(&TABLE).nodes.at(node, correlation)
}

/// Forgets everything, for when we no longer get the callbacks that announce changes.
pub fn forget_all() {
    *lock(&TABLE) = Table::new();
    change_captures(Vec::clear);
}
