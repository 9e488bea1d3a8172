//! Recording as the environment asks.

pub(crate) mod env_session;
pub(crate) mod variables;

use std::sync::{Arc, Mutex, Weak};

use kernscope_core::fork::{Generation, PerProcess};
use kernscope_core::injection::{self, Event};
use kernscope_core::lock;

use self::env_session::{EnvSession, Finished};

/// Locked while anything starts or stops, so that a call of [`init`] never finds a session that is
/// half stopped.
static STATE: PerProcess<Mutex<State>> = PerProcess::new();

/// What earlier calls of [`init`] in this process have left.
#[derive(Default)]
struct State {
    running: Weak<Running>,
    /// The last recording, for the next call to resume.
    finished: Option<Finished>,
}

/// What the guards that are alive share.
#[derive(Debug)]
struct Running {
    made_in: Generation,
    session: Option<EnvSession>,
    #[cfg(feature = "server")]
    services: crate::server::Services,
}

/// Keeps what [`init`] started running. Dropping the last one finishes the trace, and so does the
/// exit of the process.
#[derive(Debug)]
#[must_use = "recording stops when this is dropped: bind it, as in `let _profiler = ...`"]
pub struct Profiler(Option<Arc<Running>>);

/// Does what the environment asks. Call it at the top of `main`, and keep the result.
///
/// | Variable | Effect |
/// |---|---|
/// | `KERNSCOPE_OUT=FILE` | Records to `FILE`, in which `{pid}`, `{rank}` and `{host}` expand |
/// | `KERNSCOPE_STEPS=SKIP,RECORD` | With `KERNSCOPE_OUT`, lets `SKIP` steps pass and records the next `RECORD` |
/// | `KERNSCOPE_ROTATE=SIZE,KEEP` | With `KERNSCOPE_OUT`, makes `FILE` a folder of parts of `SIZE`, such as `64M`, and keeps the latest `KEEP` |
/// | `KERNSCOPE_LISTEN=ADDR` | Serves `kernscope capture`, with feature `server` |
/// | `KERNSCOPE_TOKEN=TEXT` | With `KERNSCOPE_LISTEN`, serves only clients that have it, and allows any address |
/// | `KERNSCOPE_INSECURE=1` | With `KERNSCOPE_LISTEN`, allows any address without a token |
/// | `KERNSCOPE_FLIGHT=DIR` | Keeps the last seconds, and writes them on `SIGUSR2` or a panic, with feature `server` |
/// | `KERNSCOPE_SLOW_STEP_MS=N` | With `KERNSCOPE_FLIGHT`, also writes them after a step slower than this |
///
/// With none of them it records nothing. It never fails the program: a problem is a line on
/// standard error.
///
/// `kernscope run` records a program without it. In a program that does call it, the trace has only
/// what happens while a guard is alive.
///
/// It may be called many times, as at the top of each test. Guards that are alive together share
/// one recording, and a later call adds to the same trace.
///
/// ```
/// let _profiler = kernscope::init();
/// ```
pub fn init() -> Profiler {
    injection::notify(Event::TakeOver);
    crate::register_built_in_backends();
    kernscope_cupti::init();
    let mut state = lock(STATE.get());
    if let Some(running) = state.running.upgrade() {
        return Profiler(Some(running));
    }
    #[cfg(not(feature = "server"))]
    for name in ["KERNSCOPE_LISTEN", "KERNSCOPE_FLIGHT"] {
        if variables::variable(name).is_some() {
            kernscope_core::warn(format_args!(
                "{name} is set, but this program lacks kernscope's feature `server`."
            ));
        }
    }
    let running = Running {
        made_in: Generation::current(),
        session: EnvSession::start(state.finished.take()),
        #[cfg(feature = "server")]
        services: crate::server::Services::from_env(),
    };
    if running.is_idle() {
        return Profiler(None);
    }
    let running = Arc::new(running);
    state.running = Arc::downgrade(&running);
    Profiler(Some(running))
}

impl Running {
    fn is_idle(&self) -> bool {
        #[cfg(feature = "server")]
        if !self.services.is_idle() {
            return false;
        }
        self.session.is_none()
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        let Some(running) = self.0.take_if(|running| !running.made_in.is_inherited()) else {
            return;
        };
        let mut state = lock(STATE.get());
        if let Some(last) = Arc::into_inner(running) {
            state.finished = last.session.and_then(EnvSession::stop);
        }
    }
}
