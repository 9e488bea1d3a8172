//! A plugin that links its own copy of the SDK.
//!
//! One compiler builds it and its hosts, so they call each other with Rust's ABI. The SDK doesn't
//! rely on that.

use std::future::poll_fn;
use std::path::Path;
use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kernscope::backend::{self, Backend, BackendError, Operation, Port};
use kernscope::host::Stream;
use kernscope::{
    FutureExt, Name, Recording, Scope, Session, SessionBuilder, StartError, cuda, mark, program,
    range, start_range, step,
};
use tracing_subscriber::prelude::*;

/// Code of the caller's, which a function runs in the middle of its own.
pub type Inside<'a> = &'a mut dyn FnMut();

/// What a `measure` call found: `SCOPE NAME` for each kernel and their total, or the error's text.
pub type Kernels = Result<(Vec<String>, Option<Duration>), String>;

/// The functions of one copy.
#[allow(missing_docs, reason = "each is the function of its name")]
pub struct Api {
    pub in_range: fn(&str, Inside<'_>),
    pub in_step: fn(u64, Inside<'_>),
    pub in_span: fn(Inside<'_>),
    pub in_scope: fn(Scope, Inside<'_>),
    pub current: fn() -> (Scope, String),
    pub annotate_everything: fn(),
    pub launch: fn(&str),
    pub launch_on_own_backend: fn(),
    pub backend_calls: fn() -> [u32; 2],
    pub run_program: fn(),
    pub declare_work: fn(),
    pub measure_flops: fn(Inside<'_>) -> Option<u64>,
    pub record: fn(SessionBuilder, &Path, Inside<'_>) -> Result<Recording, StartError>,
    pub measure: fn(Inside<'_>) -> Kernels,
    pub disable_cuda: fn(),
    pub now_ns: fn() -> i64,
}

/// This copy's functions.
pub static API: Api = Api {
    in_range,
    in_step,
    in_span,
    in_scope,
    current,
    annotate_everything,
    launch,
    launch_on_own_backend,
    backend_calls,
    run_program,
    declare_work,
    measure_flops,
    record,
    measure,
    disable_cuda,
    now_ns: backend::now_ns,
};

/// What a host that links the SDK looks up.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
pub fn plugin_api() -> &'static Api {
    &API
}

/// What a host that doesn't link the SDK looks up: `range`, `launch` or `record`, with an argument.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
pub fn plugin_command(command: &str, argument: &str, inside: Inside<'_>) {
    match command {
        "range" => in_range(argument, inside),
        "launch" => launch(argument),
        "record" => drop(record(Session::builder(), argument.as_ref(), inside).unwrap()),
        _ => panic!("there is no command {command}"),
    }
}

fn in_range(name: &str, inside: Inside<'_>) {
    let _range = range!(name);
    inside();
}

fn in_step(number: u64, inside: Inside<'_>) {
    let _step = step!("train", number);
    inside();
}

fn in_span(inside: Inside<'_>) {
    let layer = kernscope::layer().with_arguments(true).with_marks(true);
    let _default = tracing_subscriber::registry().with(layer).set_default();
    let _span = tracing::info_span!("span", user = "ada").entered();
    tracing::info!(name: "event", hits = 3);
    inside();
}

fn in_scope(scope: Scope, inside: Inside<'_>) {
    let _entered = scope.enter();
    inside();
}

fn current() -> (Scope, String) {
    (Scope::current(), Scope::current().to_string())
}

/// Makes one annotation of every kind.
fn annotate_everything() {
    let _step = step!("train", 7);
    let _layer = range!("layer", green, index = 3, payload = 0.5, domain = "model");
    drop(range!(Name::new("named"), index = "label"));
    mark!("saved", payload = 2);
    start_range!("request").end();
    in_span(&mut || drop(range!("in_span")));

    let mut has_yielded = false;
    let yield_once = poll_fn(move |_| {
        if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
    });
    let task = async {
        let _held = range!("held");
        yield_once.await;
    };
    let mut task = pin!(task.annotate("task"));
    while task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        mark!("between polls");
    }
}

/// Runs a kernel on a host stream.
fn launch(kernel: &str) {
    let stream = Stream::new("compute");
    stream.launch(kernel, || {});
    stream.synchronize();
}

static STARTS: AtomicU32 = AtomicU32::new(0);
static STOPS: AtomicU32 = AtomicU32::new(0);

/// Reports its one kernel, of 10 µs, only when it is asked to flush.
struct LateBackend(std::sync::Mutex<Option<u64>>);

impl Backend for &'static LateBackend {
    fn start(&self, _: Port) -> Result<(), BackendError> {
        STARTS.fetch_add(1, Relaxed);
        Ok(())
    }

    fn flush(&self, port: Port) {
        if let Some(correlation) = self.0.lock().unwrap().take() {
            let kernel = Operation::kernel(port.device(0, "late device"), correlation, "late");
            let now_ns = backend::now_ns();
            port.report(kernel.stream(1, Some(Name::new("queue"))).time(
                now_ns - 10_000,
                now_ns,
                0,
            ));
        }
    }

    fn stop(&self, _: Port) {
        STOPS.fetch_add(1, Relaxed);
    }
}

fn launch_on_own_backend() {
    static BACKEND: LateBackend = LateBackend(std::sync::Mutex::new(None));
    static PORT: std::sync::LazyLock<Port> =
        std::sync::LazyLock::new(|| backend::register("late", &BACKEND));
    assert!(PORT.is_listening());
    let correlation = PORT.new_correlation();
    PORT.launch(Name::new("submit"), correlation, || Ok::<_, ()>(())).unwrap();
    *BACKEND.0.lock().unwrap() = Some(correlation);
}

/// How often that back end has been started and stopped.
fn backend_calls() -> [u32; 2] {
    [STARTS.load(Relaxed), STOPS.load(Relaxed)]
}

/// Runs an op that was built in the scope `built`.
fn run_program() {
    let mut builder = program::Builder::new("program");
    let op = {
        let _built = range!("built");
        builder.op("op")
    };
    let _running = builder.finish().run(op);
    launch("op");
}

/// Declares 5 FLOPs directly and 70 in a program that runs twice, and counts a value.
fn declare_work() {
    drop(range!("direct", flops = 5));
    let mut builder = program::Builder::new("program");
    let op = {
        let _built = range!("built", flops = 70);
        builder.op("op")
    };
    let program = builder.finish();
    (0..2).for_each(|_| drop(program.run(op)));
    kernscope::counter!("loss", 0.5);
}

fn measure_flops(inside: Inside<'_>) -> Option<u64> {
    kernscope::measure(inside).unwrap().work().flops
}

fn record(
    builder: SessionBuilder,
    path: &Path,
    inside: Inside<'_>,
) -> Result<Recording, StartError> {
    let session = builder.start(path)?;
    inside();
    Ok(session.stop().unwrap())
}

fn measure(inside: Inside<'_>) -> Kernels {
    let measured = kernscope::measure(inside).map_err(|error| error.to_string())?;
    let line = |kernel: &kernscope::Kernel| format!("{} {}", kernel.scope, kernel.name);
    Ok((measured.kernels().iter().map(line).collect(), measured.total()))
}

fn disable_cuda() {
    cuda::Options::new().enabled(false).apply();
}
