//! Plugins and callers of other versions, and plugins that are missing or leave things out.

use std::ptr;

use kernscope::range;
use kernscope_xla::{Error, Plugin};

use crate::fake::{LOG, Words, execute, make_ready, table};
use crate::support::{assert_no_overlap, calls, path, record, timed, turn};
use crate::sys::{self, Execute, Function, Handle, Table};

fn words(table: Table) -> &'static [usize] {
    // SAFETY: the table is as large as it says.
    unsafe { sys::items(table.as_ptr().cast(), table.header().struct_size / size_of::<usize>()) }
}

#[test]
fn a_newer_plugin_keeps_its_header_and_every_function_that_is_not_recorded() {
    let mut newer = Words::new(300);
    *newer.0.last_mut().unwrap() = 0xfeed;
    let before = newer.0.clone();
    let api = newer.leak();
    // SAFETY: the table is leaked.
    let (original, plugin) = unsafe { (Table::new(api), Plugin::from_api(api).unwrap()) };
    let after = words(table(plugin));
    let changed: Vec<_> = (0..before.len()).filter(|&word| after[word] != before[word]).collect();
    assert_eq!(changed, [Table::word_of::<Execute>()]);
    assert_eq!(words(original), before);
    for again in [api, plugin.api()] {
        // SAFETY: both tables are leaked.
        assert_eq!(unsafe { Plugin::from_api(again) }.unwrap().api(), plugin.api());
    }
}

#[test]
fn an_older_plugin_gains_no_function_and_is_still_recorded() {
    let _turn = turn();
    let mut older = Words::new(120);
    // What lies past its end would crash if it were called.
    let end = Table::word_of::<Execute>() + 1;
    older.0[end..].fill(1);
    older.0[0] = end * size_of::<usize>();
    let plugin = older.instrument();
    assert_eq!(words(table(plugin)).len(), end);
    let trace = record(|| {
        execute(plugin, ptr::null_mut());
        make_ready();
    });
    assert_eq!(timed(&trace).len(), 1);
}

#[test]
fn a_call_with_too_few_arguments_is_passed_on_untouched() {
    let _turn = turn();
    let plugin = Words::new(120).instrument();
    let trace = record(|| {
        let short = Execute { struct_size: 24, num_devices: usize::MAX, ..Function::new() };
        // SAFETY: the fake respects the size.
        unsafe { table(plugin).call(short) }.unwrap();
    });
    assert_eq!((trace.calls().count(), calls(&trace, "xla.execute")), (0, 0));
}

#[test]
fn executions_that_wait_together_share_no_time_and_only_our_own_events_are_destroyed() {
    let _turn = turn();
    let plugin = Words::new(120).instrument();
    let mut callers_event = ptr::null_mut();
    let trace = record(|| {
        for (name, events) in [("first", ptr::null_mut()), ("second", &raw mut callers_event)] {
            let _range = range!(name = name);
            assert_eq!(execute(plugin, events).complete_events, events);
        }
        make_ready();
    });
    let executions = timed(&trace);
    assert_eq!(
        executions.iter().map(|&op| path(&trace, op)).collect::<Vec<_>>(),
        ["first", "second"]
    );
    assert_no_overlap(&executions);
    assert_eq!(callers_event.addr(), 2);
    LOG.with_borrow(|log| assert_eq!(log.events_destroyed, [1]));
}

#[test]
fn while_nothing_listens_the_plugin_is_asked_for_nothing_more() {
    let _turn = turn();
    execute(Words::new(120).instrument(), ptr::null_mut());
    LOG.with_borrow(|log| assert_eq!((log.events_made, log.callbacks.len()), (0, 0)));
}

#[test]
fn an_execution_is_untimed_if_the_plugin_cannot_say_when_it_is_ready() {
    let _turn = turn();
    let mut words = Words::new(120);
    words.0[Table::word_of::<sys::EventOnReady>()] = 0;
    let plugin = words.instrument();
    let trace = record(|| {
        execute(plugin, ptr::null_mut());
    });
    assert_eq!(trace.ops().map(|op| op.duration_ns()).collect::<Vec<_>>(), [None]);
    assert!(matches!(plugin.enable_markers(), Err(Error::NoExtension { name: "FFI", .. })));
    assert!(matches!(plugin.start_profiler(), Err(Error::NoExtension { name: "Profiler", .. })));
}

#[test]
fn every_kind_of_transfer_and_an_offline_compile_is_a_range() {
    unsafe extern "C" fn succeed<A>(_: *mut A) -> Handle {
        ptr::null_mut()
    }
    let _turn = turn();
    macro_rules! call_each {
        ($($args:ident)*) => {{
            let plugin = Words::new(120)$(.with(succeed::<sys::$args>))*.instrument();
            // SAFETY: the functions do nothing.
            record(|| unsafe { $(table(plugin).call(sys::$args::new()).unwrap();)* })
        }};
    }
    let trace =
        call_each!(Compile TransferData BufferFromHost RawToHost ToHost CopyToDevice CopyToMemory);
    let names = ["compile", "transfer_to_device", "transfer_to_host", "transfer_between_devices"];
    // `ToHost` with no destination only asks for a size.
    assert_eq!(names.map(|name| calls(&trace, &format!("xla.{name}"))), [1, 2, 1, 2]);
}

#[test]
fn what_is_not_a_plugin_is_refused_with_the_reason() {
    let next_major = Words::new(0).of_version(1, 0);
    // SAFETY: the C library is loaded already, and the table is leaked.
    let refusals = unsafe {
        [
            (Plugin::load("/nonexistent/plugin.so"), "/nonexistent/plugin.so"),
            (Plugin::load("/nonexistent/plugin.so"), "No such file"),
            (Plugin::load("libc.so.6"), "undefined symbol: GetPjrtApi"),
            (Plugin::from_api(ptr::null()), "is null"),
            (Plugin::from_api(next_major.leak()), "version is 1.0"),
        ]
    };
    for (result, reason) in refusals {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}
