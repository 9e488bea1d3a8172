//! The Profiler extension.

use std::cell::RefCell;
use std::ptr;

use kernscope_xla::{Error, Plugin};

use crate::fake::Words;

/// An XSpace with one plane, which ends in a zero of its own.
const XSPACE: &[u8] = b"\x0a\x0d\x12\x09/host:CPU\x08\x00";
const PADDED: &[u8] = b"\x0a\x0d\x12\x09/host:CPU\x08\x00\x00";
const REFUSAL: &str = "CUPTI is in use";

thread_local! {
    static CALLS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

/// A function of the extension, which sees its arguments as words.
type Function = unsafe extern "C" fn(*mut usize) -> usize;

macro_rules! functions {
    ($($name:ident($args:ident) $body:block)*) => {$(
        #[allow(unused_unsafe, unused_variables, reason = "some use no arguments")]
        unsafe extern "C" fn $name($args: *mut usize) -> usize {
            CALLS.with_borrow_mut(|calls| calls.push(stringify!($name)));
            // SAFETY: the words that are used are fields of this function's struct.
            unsafe { $body }
        }
    )*};
}

functions! {
    free_error(args) { 0 }
    message(args) { (*args.add(3), *args.add(4)) = (REFUSAL.as_ptr() as usize, REFUSAL.len()); 0 }
    create(args) { *args.add(3) = 1; 0 }
    destroy(args) { 0 }
    start(args) { 0 }
    refuse(args) { 1 }
    stop(args) { 0 }
    lend(args) { (*args.add(2), *args.add(3)) = (PADDED.as_ptr() as usize, PADDED.len()); 0 }
    fill(args) {
        *args.add(3) = XSPACE.len();
        if *args.add(2) != 0 {
            ptr::copy_nonoverlapping(XSPACE.as_ptr(), *args.add(2) as *mut u8, XSPACE.len());
        }
        0
    }
}

fn leak(words: Vec<usize>) -> usize {
    words.leak().as_ptr() as usize
}

fn api(start: Function, collect: Function) -> Vec<usize> {
    let functions: [Function; 8] =
        [free_error, message, refuse, create, destroy, start, stop, collect];
    [&[80, 0], &functions.map(|function| function as usize)[..]].concat()
}

fn plugin(start: Function, collect: Function) -> Plugin {
    plugin_with(api(start, collect))
}

fn plugin_with(api: Vec<usize>) -> Plugin {
    let mut words = Words::new(0);
    // An extension of another kind comes first in the list.
    words.0[1] = leak(vec![24, 99, leak(vec![32, 1, 0, leak(api)])]);
    words.instrument()
}

#[test]
fn the_xspace_is_collected_whole_whether_the_plugin_lends_a_buffer_or_fills_ours() {
    for collect in [lend as Function, fill] {
        assert_eq!(plugin(start, collect).start_profiler().unwrap().stop().unwrap(), XSPACE);
    }
    let lent = ["create", "start", "stop", "lend", "destroy"];
    let filled = ["create", "start", "stop", "fill", "fill", "destroy"];
    assert_eq!(CALLS.take(), [&lent[..], &filled].concat());
}

#[test]
fn a_profiler_that_cannot_start_says_why_and_is_destroyed() {
    let error = plugin(refuse, lend).start_profiler().unwrap_err();
    assert_eq!(error.to_string(), "the PJRT plugin could not start its profiler: CUPTI is in use");
    assert_eq!(CALLS.take(), ["create", "refuse", "message", "free_error", "destroy"]);
}

#[test]
fn a_profiler_that_lacks_a_function_is_never_called() {
    let mut api = api(start, lend);
    *api.last_mut().unwrap() = 0;
    assert!(matches!(plugin_with(api).start_profiler(), Err(Error::NoExtension { .. })));
    assert_eq!(CALLS.take(), [""; 0]);
}

#[test]
fn extensions_from_before_they_had_a_size_are_not_read() {
    let mut words = Words::new(0).of_version(0, 44);
    // Its kind, the next extension and a field. Today's layout has the next one where that field is.
    words.0[1] = leak(vec![0, 0, 1]);
    let plugin = words.instrument();
    assert!(matches!(plugin.start_profiler(), Err(Error::NoExtension { .. })));
    assert!(matches!(plugin.enable_markers(), Err(Error::NoExtension { .. })));
}
