//! The real Nsight Systems, through both NVTX clients.

use std::collections::BTreeMap;
use std::process::Command;

use kernscope_test_support::{build, run, tool};
use rusqlite::Connection;

const PUSH_POP: u32 = 59;
const START_END: u32 = 60;
const MARK: u32 = 34;

#[derive(Debug, Clone, PartialEq)]
struct Event {
    kind: u32,
    /// The names of the ranges around it on its thread, in any domain, then its own.
    path: String,
    domain: String,
    category: String,
    color: u32,
    payload: Option<f64>,
    on_main_thread: bool,
}

const EVENTS: &str = "
    select e.eventType, s.value, coalesce(d.text, ''), coalesce(c.text, cast(e.category as text), ''),
           e.color, coalesce(e.doubleValue, e.int64Value, e.uint64Value), e.globalTid, e.start, e.end
    from NVTX_EVENTS e join StringIds s on s.id = e.textId
    left join NVTX_EVENTS d on d.eventType = 75 and d.domainId = e.domainId
    left join NVTX_EVENTS c on c.eventType = 33 and c.domainId = e.domainId and c.category = e.category
    where e.eventType in (34, 59, 60) order by e.start";

/// Builds a program and runs it under nsys. Names that were not registered strings are left out.
fn profile(package: &str, kind: &str, name: &str, features: &str) -> Vec<Event> {
    let program = build(&["-p", package, kind, name, "--features", features], name);
    let folder = tempfile::tempdir().unwrap();
    let nsys = |arguments: &str| {
        let mut nsys = Command::new(tool("KERNSCOPE_TEST_NSYS"));
        nsys.current_dir(&folder).args(arguments.split(' '));
        nsys
    };
    run(nsys("profile --trace=nvtx --sample=none --cpuctxsw=none -o out").arg(program));
    run(&mut nsys("export --type sqlite -o out.sqlite out.nsys-rep"));

    let database = Connection::open(folder.path().join("out.sqlite")).unwrap();
    let mut open = BTreeMap::<i64, Vec<(String, i64)>>::new();
    let event = |row: &rusqlite::Row<'_>| {
        let (kind, name, thread, start): (u32, String, i64, i64) =
            (row.get(0)?, row.get(1)?, row.get(6)?, row.get(7)?);
        let open = open.entry(thread).or_default();
        open.retain(|range| range.1 > start);
        let path = open.last().map_or(name.clone(), |parent| format!("{} > {name}", parent.0));
        if kind == PUSH_POP {
            open.push((path.clone(), row.get(8)?));
        }
        let on_main_thread = thread & 0xFF_FFFF == thread >> 24 & 0xFF_FFFF;
        Ok(Event {
            kind,
            path,
            domain: row.get(2)?,
            category: row.get(3)?,
            color: row.get(4)?,
            payload: row.get(5)?,
            on_main_thread,
        })
    };
    database.prepare(EVENTS).unwrap().query_map([], event).unwrap().map(Result::unwrap).collect()
}

fn check_the_transformer(features: &str) {
    let mut seen = BTreeMap::new();
    for event in profile("kernscope", "--example", "transformer", features) {
        *seen.entry(format!("{} #{:X} {}", event.path, event.color, event.domain)).or_insert(0) +=
            1;
    }
    let mut expected = BTreeMap::from([
        ("forward #FF4682B4 ".to_owned(), 5),
        ("forward > read output #FF808080 ".into(), 5),
    ]);
    for layer in 0..2 {
        let inside = [
            (" #FF6A5ACD ", 5),
            (" > norm #FF800080 ops", 10),
            (" > attention #FF008000 ", 5),
            (" > attention > softmax #FF76B900 ops", 5),
            (" > mlp #FFFFA500 ", 5),
        ];
        expected
            .extend(inside.map(|(rest, count)| (format!("forward > layer[{layer}]{rest}"), count)));
    }
    assert_eq!(seen, expected);
}

fn check_every_annotation(features: &str) {
    let events = profile("kernscope-sdk-tests", "--bin", "every_annotation", features);
    let outline: Vec<_> =
        events.iter().map(|e| (e.kind, &*e.path, e.payload, e.on_main_thread)).collect();
    let expected = [
        (PUSH_POP, "train", Some(7.0), true),
        (PUSH_POP, "train > layer[3]", Some(-5.0), true),
        (MARK, "train > layer[3] > loss", Some(0.25), true),
        (START_END, "train > layer[3] > request/1", None, true),
        (PUSH_POP, "worker", None, false),
        (PUSH_POP, "train", None, false),
        (PUSH_POP, "train > layer[3]", None, false),
        (PUSH_POP, "train > layer[3] > inner", None, false),
        (PUSH_POP, "worker", None, false),
    ];
    assert_eq!(outline, expected);
    let look = |at: usize| (&*events[at].domain, &*events[at].category, events[at].color);
    assert_eq!([look(0), look(1)], [("", "12", 0xFFFF_0000), ("model", "compute", 0xFF10_2030)]);
    assert_eq!((look(6), look(3).2), (look(1), 0xFF00_FFFF));
}

#[test]
#[ignore = "needs nsys, libclang and a C compiler"]
fn nsys_sees_names_nesting_colors_and_domains_through_both_clients() {
    for features in ["", "nvtx-sdk"] {
        check_the_transformer(features);
        check_every_annotation(features);
    }
}
