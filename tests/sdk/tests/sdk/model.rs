//! Random programs, run through the whole SDK and through a plain model.

use std::any::Any;
use std::collections::BTreeMap;
use std::thread;

use kernscope::backend::{Operation, now_ns};
use kernscope::{Scope, Session, range};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::backends::Manual;
use crate::common::*;

const NAMES: [&str; 3] = ["a", "b", "c d"];

#[derive(Debug, Clone)]
enum Action {
    Open(usize),
    /// Drops a live guard, counted from the innermost.
    Drop(usize),
    /// Enters a scope that this thread or its ancestors have been in.
    Enter(usize),
    /// Its kernel is delivered in the order of the second number.
    Launch(u16, u8),
    Spawn(Vec<Action>),
}

fn programs() -> impl Strategy<Value = Vec<Action>> {
    let simple = prop_oneof![
        4 => (0..NAMES.len()).prop_map(Action::Open),
        2 => Just(Action::Drop(0)),
        2 => (0..8_usize).prop_map(Action::Drop),
        1 => (0..8_usize).prop_map(Action::Enter),
        3 => any::<(u16, u8)>().prop_map(|(duration, order)| Action::Launch(duration, order)),
    ];
    let action = simple.prop_recursive(2, 40, 12, |inner| {
        prop::collection::vec(inner, 0..12).prop_map(Action::Spawn)
    });
    prop::collection::vec(action, 0..40)
}

#[derive(Default)]
struct Expected {
    calls: BTreeMap<String, u64>,
    self_ns: BTreeMap<String, u64>,
    kernels: Vec<(u8, Operation)>,
}

/// In the model, the current path is that of the newest live guard.
struct Walker {
    device: Manual,
    guards: Vec<(Box<dyn Any>, String)>,
    seen: Vec<(Scope, String)>,
}

impl Walker {
    fn new(device: Manual, seen: Vec<(Scope, String)>) -> Self {
        Self { device, guards: Vec::new(), seen }
    }

    fn path(&self) -> String {
        self.guards.last().map(|guard| guard.1.clone()).unwrap_or_default()
    }

    fn run(&mut self, actions: &[Action], expected: &mut Expected) {
        for action in actions {
            self.act(action, expected);
            assert_eq!(here(), self.path());
            self.seen.push((Scope::current(), self.path()));
        }
    }

    fn act(&mut self, action: &Action, expected: &mut Expected) {
        match *action {
            Action::Open(name) => {
                let path =
                    format!("{}/{}", self.path(), NAMES[name]).trim_start_matches('/').to_owned();
                *expected.calls.entry(path.clone()).or_default() += 1;
                self.guards.push((Box::new(range!(NAMES[name])), path));
            }
            Action::Drop(_) if self.guards.is_empty() => {}
            Action::Drop(back) => {
                _ = self.guards.remove(self.guards.len() - 1 - back % self.guards.len())
            }
            Action::Enter(back) => {
                let (scope, path) = self.seen.iter().rev().nth(back).cloned().unwrap_or_default();
                self.guards.push((Box::new(scope.enter()), path));
            }
            Action::Launch(duration, order) => {
                let duration = u64::from(duration) + 1;
                *expected.self_ns.entry(self.path()).or_default() += duration;
                expected
                    .kernels
                    .push((order, self.device.launch("kernel").time(0, duration as i64, now_ns())));
            }
            Action::Spawn(ref actions) => {
                let (device, seen) = (self.device, self.seen.clone());
                thread::scope(|scope| {
                    _ = scope.spawn(|| Walker::new(device, seen).run(actions, expected))
                });
            }
        }
    }
}

#[test]
fn random_programs_match_a_plain_model_and_the_books_balance() {
    isolated(|| {
        let device = Manual::new();
        let config = Config {
            cases: 150,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        };
        let check = |(before, during): (Vec<Action>, Vec<Action>)| {
            let mut walker = Walker::new(device, Vec::new());
            walker.run(&before, &mut Expected::default());
            let mut expected = Expected::default();
            let (trace, recording) = Trace::with(Session::builder(), || {
                walker.run(&during, &mut expected);
                expected.kernels.sort_by_key(|kernel| kernel.0);
                expected.kernels.iter().for_each(|kernel| device.port.report(kernel.1));
            });
            let report = trace.report();
            let total: u64 = expected.self_ns.values().sum();
            let unscoped = expected.self_ns.remove("").unwrap_or(0);
            prop_assert_eq!(recording.lost() + recording.unfinished(), 0);
            prop_assert_eq!(column(&report, "calls"), expected.calls);
            prop_assert_eq!(column(&report, "device_self_ns"), expected.self_ns);
            let class = |name: &str| report["attribution"][name]["sum_ns"].as_u64().unwrap_or(0);
            prop_assert_eq!((class("launch"), class("no_scope")), (total - unscoped, unscoped));
            prop_assert_eq!(&report["totals"]["sum_ns"], total);
            Ok(())
        };
        TestRunner::new(config).run(&(programs(), programs()), check).unwrap();
    });
}
