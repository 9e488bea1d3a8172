use std::fmt::Debug;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::{panic, thread};

use kernscope::{Name, Scope, annotate, mark, range, start_range, step};

use crate::common::*;

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return value;
        }
        assert_eq!(here(), "", "no scope is open between polls");
    }
}

async fn yield_once() {
    let mut yielded = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut yielded, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

#[test]
#[allow(unsafe_code)]
fn every_kind_of_function_can_be_annotated() {
    #[annotate]
    fn plain() -> String {
        #![allow(unused)]
        here()
    }

    #[annotate("named", green)]
    pub(crate) fn generic<T: Fn(u8) -> u8, const N: usize>(_: T) -> String
    where
        [u8; N]: Debug,
    {
        here()
    }

    #[annotate(color = 0x76B900)]
    unsafe extern "C" fn r#unsafe() -> usize {
        here().len()
    }

    #[annotate(name = name, index = depth, payload = depth * 2)]
    fn from_arguments(name: &str, depth: usize) -> String {
        here()
    }

    assert_eq!(plain(), "plain");
    assert_eq!(generic::<_, 2>(|x| x), "named");
    // SAFETY: it has no conditions.
    assert_eq!(unsafe { r#unsafe() }, "unsafe".len());
    assert_eq!(from_arguments("given", 4), "given[4]");
    assert_eq!(here(), "");
}

#[test]
fn async_functions_are_in_scope_on_each_poll_and_keep_their_conversions() {
    #[annotate]
    async fn fetch(early: bool, text: &str) -> Result<Box<dyn Debug>, Box<dyn std::error::Error>> {
        if early {
            return Ok(Box::new(text.parse::<u8>()?));
        }
        let _held = range!("held");
        yield_once().await;
        Ok(Box::new(here()))
    }

    #[annotate]
    async fn opaque() -> impl Debug {
        here()
    }

    #[annotate]
    fn boxed() -> Pin<Box<dyn Future<Output = String> + Send>> {
        Box::pin(async move {
            yield_once().await;
            here()
        })
    }

    assert_eq!(format!("{:?}", block_on(fetch(false, "")).unwrap()), "\"fetch/held\"");
    assert!(block_on(fetch(true, "x")).is_err());
    assert_eq!(format!("{:?}", block_on(opaque())), "\"opaque\"");
    assert_eq!(block_on(boxed()), "boxed");
}

#[test]
fn an_impl_block_names_its_methods_after_its_type() {
    struct Layer<const N: usize>(usize);

    #[annotate(domain = "model")]
    impl<const N: usize> Layer<N> {
        const MAKE: fn() -> Self = || Self(3);

        const fn constant() -> usize {
            N
        }

        fn wider(&self) -> (String, Layer<{ 1 + 1 }>) {
            (here(), Layer(self.0))
        }

        #[annotate("layer", index = self.0)]
        fn forward(&self) -> String {
            here()
        }

        /// Has a colour of its own.
        #[kernscope::annotate(color = red)]
        async fn load(&self) -> String {
            here()
        }

        #[annotate(skip)]
        fn quiet(&self) -> String {
            here()
        }
    }

    #[annotate]
    impl<const N: usize> From<&Layer<N>> for String {
        fn from(_: &Layer<N>) -> Self {
            here()
        }
    }

    let layer = Layer::<1>::MAKE();
    assert_eq!(Layer::<1>::constant(), 1);
    assert_eq!(layer.wider().0, "Layer::wider");
    assert_eq!(layer.forward(), "layer[3]");
    assert_eq!(block_on(layer.load()), "Layer::load");
    assert_eq!(layer.quiet(), "");
    assert_eq!(String::from(&layer), "String::from");
}

#[test]
fn annotations_work_inside_the_users_own_macros() {
    macro_rules! define {
        ($vis:vis $function:ident, $name:literal, $color:expr, $type:ty, $body:block, $method:item) => {
            #[annotate($name, color = $color)]
            $vis fn $function() -> String $body

            #[annotate]
            impl $type { $method }
        };
    }
    struct Wrapper<T>(T);
    define!(pub made, "by macro", "teal", Wrapper<u8>, { here() }, fn get(&self) -> (u8, String) { (self.0, here()) });
    assert_eq!(made(), "by macro");
    assert_eq!(Wrapper(1).get(), (1, "Wrapper::get".into()));
}

#[test]
fn early_exits_and_panics_leave_the_stack_right() {
    #[annotate]
    fn leave(how: &str) -> Option<u8> {
        let _inner = range!("inner");
        match how {
            "return" => return None,
            "panic" => panic::resume_unwind(Box::new(())),
            _ => {}
        }
        Some(how.parse::<u8>().ok()? + 1)
    }

    let _outer = range!("outer");
    for how in ["return", "?", "panic", "7"].repeat(2) {
        _ = panic::catch_unwind(|| leave(how));
        assert_eq!(here(), "outer", "after {how}");
    }
}

#[test]
fn guards_dropped_in_any_order_leave_the_stack_right() {
    let _outer = range!("outer");
    // The second round finds its scopes in the table, and so takes the fast path.
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]].repeat(2) {
        let mut guards = [range!("a"), range!("b"), range!("c")].map(Some);
        for at in order {
            guards[at] = None;
            let innermost = guards.iter().rposition(Option::is_some).map_or(0, |at| at + 1);
            assert_eq!(
                here(),
                ["outer", "outer/a", "outer/a/b", "outer/a/b/c"][innermost],
                "{order:?}"
            );
        }
    }
}

#[test]
fn names_and_indices_can_be_made_at_run_time() {
    let interned = Name::new(format!("expert {}", 2));
    assert_eq!(interned, Name::new("expert 2"));
    let owned = String::from("a/b:c");
    let _ranges = [
        range!(interned),
        range!(owned, index = -1),
        range!(&owned[..1], index = u64::MAX),
        range!("head", index = "query"),
        range!("size", index = std::cmp::max::<u8>(1, 2), payload = 1.5,),
    ];
    let names = ["expert 2", "a/b:c[-1]", "a[18446744073709551615]", "head[query]", "size[2]"];
    assert_eq!(Scope::current().names(), names);
}

#[test]
fn an_entered_scope_replaces_the_threads_own_until_it_is_left() {
    let _outer = range!("outer");
    let scope = Scope::current();
    let worker = thread::spawn(move || {
        let _own = range!("own");
        let entered = scope.enter();
        let inside = {
            let _inner = range!("inner");
            here()
        };
        drop(entered);
        (inside, here())
    });
    assert_eq!(worker.join().unwrap(), ("outer/inner".into(), "own".into()));
}

#[test]
fn each_annotation_is_recorded_with_its_attributes() {
    isolated(|| {
        let line = line!() + 2;
        let trace = Trace::of(|| {
            let _step = step!("train", 7, green, domain = "model", category = "compute");
            let _layer = range!("layer", "#102030", index = 3, payload = -5, category = 12);
            mark!("loss", payload = 0.25);
            let request = start_range!("request");
            let scope = request.scope();
            drop(scope.enter());
            request.end();
        });
        let log = trace.log();
        let expected = [
            "Call train",
            "Step(7)",
            "Call train/layer[3]",
            "payload = Int(-5)",
            "Mark train/layer[3]/loss",
            "payload = Float(0.25)",
            "Start train/layer[3]/request",
            "Resume train/layer[3]/request",
            "End",
            "Finish",
            "End",
            "End",
        ];
        assert_eq!(log.lines, expected);
        let (train, layer) = (log.site("train"), log.site("layer"));
        assert_eq!(
            (train.color, &*train.domain, &*train.category),
            (Some(0x008000), "model", "compute")
        );
        assert_eq!((&*train.module, &*train.file, train.line), (module_path!(), file!(), line));
        assert_eq!((layer.color, &*layer.category), (Some(0x102030), "12"));
    });
}

#[test]
fn an_omitted_color_depends_on_the_name_alone_and_methods_have_their_own_lines() {
    struct Model;

    const LINE: u32 = line!();
    #[annotate]
    impl Model {
        fn run() {
            for name in ["attention", "mlp"] {
                drop(range!(name));
            }
            drop(range!("attention", index = 1));
        }
    }

    isolated(|| {
        let log = Trace::of(Model::run).log();
        let colors = |name| {
            log.sites
                .values()
                .filter(|site| site.name == name)
                .map(|site| site.color)
                .collect::<Vec<_>>()
        };
        assert_eq!(colors("attention"), [colors("attention")[0]; 2]);
        assert_ne!(colors("attention")[0], colors("mlp")[0]);
        assert_eq!(log.site("Model::run").line, LINE + 3);
    });
}
