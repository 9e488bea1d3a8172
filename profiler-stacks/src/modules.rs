//! The list of loaded binaries, which follows `dlopen` and which a signal handler can read.
//!
//! A list never changes. [`refresh`] publishes a new one, and frees the old ones once it sees that
//! no reader is active. A reader counts itself before it loads the pointer, so one that is counted
//! later can only have the new list.

#![allow(unsafe_code, reason = "it calls the loader, and shares a list without a lock")]

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use framehop::{MustNotAllocateDuringUnwind, Unwinder, UnwinderNative};
use kernscope_core::TableLock;
use kernscope_core::stacks;
use kernscope_core::trace::StackId;
use libc::dl_phdr_info;

use crate::module::{Loaded, Module, Table};

#[derive(Default)]
pub struct Modules {
    pub unwinder: UnwinderNative<Table, MustNotAllocateDuringUnwind>,
    /// The loader's count of loads and unloads when the list was made.
    pub generation: u64,
    /// By address.
    list: Vec<Arc<Module>>,
}

static CURRENT: AtomicPtr<Modules> = AtomicPtr::new(ptr::null_mut());
static READERS: AtomicUsize = AtomicUsize::new(0);
/// Owns the lists that may have readers. The last is the current one.
static LISTS: TableLock<Vec<Arc<Modules>>> = TableLock::new(Vec::new());

impl Modules {
    /// The binary whose code holds `address`.
    pub fn find(&self, address: u64) -> Option<&Module> {
        let next = self.list.partition_point(|module| module.code.start <= address);
        self.list[..next].last().map(Arc::as_ref).filter(|module| module.code.contains(&address))
    }

    /// The ID of a stack that is given innermost first. Addresses in no binary, such as those of a
    /// JIT compiler's code, are left out.
    pub fn intern(&self, addresses: &[u64]) -> StackId {
        let frame = |&address: &u64| self.find(address)?.frame(address);
        stacks::intern(&addresses.iter().rev().filter_map(frame).collect::<Vec<_>>())
    }
}

/// Runs `read` on the current list. Returns `None` before the first [`refresh`].
#[inline]
pub fn with<R>(read: impl FnOnce(&Modules) -> R) -> Option<R> {
    READERS.fetch_add(1, SeqCst);
    // SAFETY: `LISTS` keeps a list alive while a reader that may have loaded it is counted.
    let result = unsafe { CURRENT.load(SeqCst).as_ref() }.map(read);
    READERS.fetch_sub(1, SeqCst);
    result
}

/// Makes a new list if a binary has been loaded or unloaded since the last one.
pub fn refresh() {
    LISTS.with(|lists| {
        let mut generation = 0;
        for_each_loaded(|info| {
            generation = info.dlpi_adds + info.dlpi_subs;
            false
        });
        let old = lists.last();
        if old.is_none_or(|old| old.generation != generation) {
            let new = Arc::new(scan(old.map_or(&[], |old| &old.list), generation));
            CURRENT.store(Arc::as_ptr(&new).cast_mut(), SeqCst);
            lists.push(new);
        }
        if READERS.load(SeqCst) == 0 {
            lists.drain(..lists.len() - 1);
        }
    });
}

fn scan(known: &[Arc<Module>], generation: u64) -> Modules {
    let mut modules = Modules { generation, ..Modules::default() };
    for_each_loaded(|info| {
        // SAFETY: this is the loader's callback.
        let loaded = unsafe { Loaded::new(info) };
        let same = known.iter().find(|module| module.is(&loaded)).cloned();
        modules.list.extend(same.or_else(|| Module::new(&loaded).map(Arc::new)));
        true
    });
    modules.list.sort_by_key(|module| module.code.start);
    for module in &modules.list {
        modules.unwinder.add_module(module.unwind.clone());
    }
    modules
}

/// Calls `visit` for each loaded binary, until it returns false.
fn for_each_loaded<F: FnMut(&dl_phdr_info) -> bool>(mut visit: F) {
    unsafe extern "C" fn call<F: FnMut(&dl_phdr_info) -> bool>(
        info: *mut dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes its own record, and the pointer to `visit` below.
        c_int::from(!unsafe { (*visit.cast::<F>())(&*info) })
    }
    // SAFETY: `visit` outlives the call, and has the type that `call` expects.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
}
