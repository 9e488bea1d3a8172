//! Recording as the environment asks.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::{env, fmt};

use kernscope_core::process;

use crate::{Session, StartError};

/// Keeps what [`init`] started running. Dropping it finishes the trace.
#[derive(Debug)]
#[must_use = "recording stops when this is dropped: bind it, as in `let _profiler = ...`"]
pub struct Profiler {
    _session: Option<Session>,
    #[cfg(feature = "server")]
    _services: crate::server::Services,
}

/// Does what the environment asks. Call it at the top of `main`, and keep the result.
///
/// | Variable | Effect |
/// |---|---|
/// | `KERNSCOPE_OUT=FILE` | Records to `FILE`, in which `{pid}`, `{rank}` and `{host}` expand |
/// | `KERNSCOPE_STEPS=SKIP,RECORD` | With `KERNSCOPE_OUT`, lets `SKIP` steps pass and records the next `RECORD` |
/// | `KERNSCOPE_LISTEN=ADDR` | Serves `kernscope capture`, with feature `server` |
/// | `KERNSCOPE_TOKEN=TEXT` | With `KERNSCOPE_LISTEN`, serves only clients that have it, and allows any address |
/// | `KERNSCOPE_INSECURE=1` | With `KERNSCOPE_LISTEN`, allows any address without a token |
/// | `KERNSCOPE_FLIGHT=DIR` | Keeps the last seconds, and writes them on `SIGUSR2` or a panic, with feature `server` |
/// | `KERNSCOPE_SLOW_STEP_MS=N` | With `KERNSCOPE_FLIGHT`, also writes them after a step slower than this |
///
/// With none of them it records nothing. It never fails the program: a problem is a line on
/// standard error.
///
/// ```
/// let _profiler = kernscope::init();
/// ```
pub fn init() -> Profiler {
    kernscope_cupti::init();
    #[cfg(not(feature = "server"))]
    for name in ["KERNSCOPE_LISTEN", "KERNSCOPE_FLIGHT"] {
        if variable(name).is_some() {
            warn(format_args!(
                "{name} is set, but this program lacks kernscope's feature `server`."
            ));
        }
    }
    Profiler {
        _session: variable("KERNSCOPE_OUT").and_then(record_to),
        #[cfg(feature = "server")]
        _services: crate::server::Services::from_env(),
    }
}

pub(crate) fn variable(name: &str) -> Option<std::ffi::OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn record_to(pattern: std::ffi::OsString) -> Option<Session> {
    let mut builder = Session::builder();
    if let Some(steps) = variable("KERNSCOPE_STEPS") {
        let steps = steps.to_string_lossy();
        match steps
            .split_once(',')
            .map(|(skip, record)| (skip.trim().parse(), record.trim().parse()))
        {
            Some((Ok(skip), Ok(record))) => builder = builder.steps(skip, record),
            _ => warn(format_args!(
                "KERNSCOPE_STEPS is {steps:?}, and not SKIP,RECORD such as 10,3. Recording everything."
            )),
        }
    }
    let pattern = PathBuf::from(pattern);
    let started = match builder.clone().start(process::expand_path(&pattern)) {
        // Every child, and every rank of a launcher, inherits the variable.
        Err(StartError::Create { path, source }) if source.kind() == ErrorKind::ResourceBusy => {
            let own = process::expand_path(&process::with_pid(&pattern));
            let (taken, free) = (path.display(), own.display());
            warn(format_args!("another process is recording to {taken}, so this one uses {free}."));
            builder.start(own)
        }
        started => started,
    };
    started.map_err(warn).ok()
}

/// Unlike `eprintln!`, this doesn't panic when standard error is closed.
pub(crate) fn warn(message: impl fmt::Display) {
    _ = writeln!(io::stderr(), "kernscope: {message}");
}
