//! A plugin whose table has any size, and whose executions are ready when a test says so.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;

use kernscope_xla::Plugin;

use crate::sys::{self, Function, Handle, Header, Table};

/// What the plugin has been asked, on this thread.
#[derive(Default)]
pub struct Log {
    pub callbacks: Vec<sys::EventOnReady>,
    pub events_made: usize,
    pub events_destroyed: Vec<usize>,
}

thread_local! {
    pub static LOG: RefCell<Log> = RefCell::default();
}

/// A function table under construction.
pub struct Words(pub Vec<usize>);

impl Words {
    /// A table with room for `functions`, of which those that fit and are needed here exist.
    pub fn new(functions: usize) -> Self {
        let mut words = Self(vec![0; size_of::<Header>() / size_of::<usize>() + functions]);
        words.0[0] = size_of_val(words.0.as_slice());
        words.of_version(0, 81).with(on_execute).with(on_ready).with(destroy_event)
    }

    pub fn of_version(mut self, major: i32, minor: i32) -> Self {
        let header = self.0.as_mut_ptr().cast::<Header>();
        // SAFETY: the words begin with a header.
        unsafe { ((*header).major_version, (*header).minor_version) = (major, minor) };
        self
    }

    pub fn with<A: Function>(mut self, function: unsafe extern "C" fn(*mut A) -> Handle) -> Self {
        if let Some(word) = self.0.get_mut(Table::word_of::<A>()) {
            *word = function as usize;
        }
        self
    }

    pub fn leak(self) -> *const c_void {
        self.0.leak().as_ptr().cast()
    }

    pub fn instrument(self) -> Plugin {
        // SAFETY: the table is leaked.
        unsafe { Plugin::from_api(self.leak()) }.unwrap()
    }
}

pub fn table(plugin: Plugin) -> Table {
    // SAFETY: an instrumented table is never freed.
    unsafe { Table::new(plugin.api()) }
}

/// Executes a program on one device, and returns the arguments as the call left them.
pub fn execute(plugin: Plugin, complete_events: *mut Handle) -> sys::Execute {
    let loaded = ptr::dangling_mut();
    let args = sys::Execute { loaded, num_devices: 1, complete_events, ..Function::new() };
    // SAFETY: the fake looks at nothing but the events.
    unsafe { table(plugin).call(args) }.unwrap()
}

/// Makes the executions submitted so far ready, oldest first.
pub fn make_ready() {
    for waiting in LOG.with_borrow_mut(|log| std::mem::take(&mut log.callbacks)) {
        // SAFETY: each callback is called once, with its own argument and no error.
        unsafe { waiting.callback.unwrap()(ptr::null_mut(), waiting.user_arg) };
    }
}

unsafe extern "C" fn on_execute(args: *mut sys::Execute) -> Handle {
    // SAFETY: the list of events is null, or has room for the one device.
    let event = unsafe { sys::is_whole(args).then(|| (*args).complete_events.as_mut()) };
    if let Some(event) = event.flatten() {
        LOG.with_borrow_mut(|log| {
            log.events_made += 1;
            *event = ptr::without_provenance_mut(log.events_made);
        });
    }
    ptr::null_mut()
}

unsafe extern "C" fn on_ready(args: *mut sys::EventOnReady) -> Handle {
    // SAFETY: the arguments are whole.
    LOG.with_borrow_mut(|log| log.callbacks.push(unsafe { *args }));
    ptr::null_mut()
}

unsafe extern "C" fn destroy_event(args: *mut sys::EventDestroy) -> Handle {
    // SAFETY: the arguments are whole.
    LOG.with_borrow_mut(|log| log.events_destroyed.push(unsafe { (*args).event }.addr()));
    ptr::null_mut()
}
