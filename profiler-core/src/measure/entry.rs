//! The entry points of `measure`. A call always runs in the copy of the SDK that serves the process,
//! and any other copy receives its result as plain data: see [`crate::runtime`].

use std::time::Duration;

use kernscope_trace::file::{decode_record, encode_record};
use kernscope_trace::{BackendId, Call, CallKind, Declaration, OriginId, ScopeId, StringId};

use super::call::MeasureCall;
use super::collected::Collected;
use super::error::MeasureError;
use crate::backend::BackendError;
use crate::backend::registry::Subscription;
use crate::runtime::{self, Callback, Maybe, Opaque};

/// Runs `work`, and collects the launches of this thread and of the scopes that it hands over, or
/// of all threads. It waits up to `timeout` after `work` for their operations.
pub fn collect<T>(
    all_threads: bool,
    timeout: Duration,
    work: impl FnOnce() -> T,
) -> Result<(T, Collected), MeasureError> {
    let call = OpenCall::begin(all_threads);
    let value = work();
    Ok((value, call.finish(timeout)?))
}

/// The two halves of [`collect`], for a caller that has no closure. Both must run on one thread.
pub struct OpenCall(Owner);

enum Owner {
    ThisCopy(MeasureCall),
    OtherCopy(&'static MeasureCalls, Opaque<MeasureCall>),
}

impl OpenCall {
    /// Starts to collect launches.
    pub fn begin(all_threads: bool) -> Self {
        Self(match runtime::foreign::<MeasureCalls>() {
            Some(runtime) => Owner::OtherCopy(runtime, (runtime.begin)(all_threads)),
            None => Owner::ThisCopy(MeasureCall::begin(all_threads)),
        })
    }

    /// Takes no more launches, and waits up to `timeout` for their operations.
    pub fn finish(self, timeout: Duration) -> Result<Collected, MeasureError> {
        match &self.0 {
            Owner::ThisCopy(call) => call.finish(timeout),
            Owner::OtherCopy(runtime, call) => finish_foreign(runtime, call, timeout),
        }
    }
}

/// Keeps the back ends running until it is dropped, so that a series of calls starts them once.
pub fn keep_running() -> impl Sized {
    match runtime::foreign::<MeasureCalls>() {
        Some(runtime) => (None, Some((runtime.keep_running)())),
        None => (Some(Subscription::new(None)), None),
    }
}

runtime::section! {
    MeasureCalls = 14 {
        fn begin(all_threads: bool) -> Opaque<MeasureCall> {
            Opaque::new(MeasureCall::begin(all_threads))
        }
        fn finish(
            call: &Opaque<MeasureCall>,
            timeout_ns: u64,
            record: Callback<'_, u8>,
            launch: Callback<'_, PlainLaunch>,
            error_text: Callback<'_, u8>,
        ) -> Maybe<PlainError> {
            let Some(call) = call.get() else { return Maybe::None };
            match call.finish(Duration::from_nanos(timeout_ns)) {
                Ok(collected) => {
                    collected.records.iter().for_each(|it| record.call(&encode_record(it)));
                    collected.launches.iter().for_each(|it| launch.call(&[PlainLaunch::new(it)]));
                    Maybe::None
                }
                Err(error) => Maybe::Some(PlainError::new(&error, &error_text)),
            }
        }
        fn keep_running() -> Opaque<Subscription> { Opaque::new(Subscription::new(None)) }
    }
}

runtime::section! {
    MeasuredWorkCalls = 20 {
        fn declarations(call: &Opaque<MeasureCall>, found: Callback<'_, Declaration>) {
            found.call(&call.get().map(MeasureCall::declarations).unwrap_or_default());
        }
    }
}

fn finish_foreign(
    runtime: &MeasureCalls,
    call: &Opaque<MeasureCall>,
    timeout: Duration,
) -> Result<Collected, MeasureError> {
    let (mut collected, mut texts) = (Collected::default(), Vec::new());
    let error = (runtime.finish)(
        call,
        timeout.as_nanos().try_into().unwrap_or(u64::MAX),
        Callback::new(&mut |bytes: &[u8]| collected.records.extend(decode_record(bytes))),
        Callback::new(&mut |launches: &[PlainLaunch]| {
            collected.launches.extend(launches.iter().map(PlainLaunch::call));
        }),
        Callback::new(&mut |text: &[u8]| texts.push(String::from_utf8_lossy(text).into_owned())),
    );
    if let Some(runtime) = runtime::foreign::<MeasuredWorkCalls>() {
        let mut take = |found: &[Declaration]| collected.declarations.extend_from_slice(found);
        (runtime.declarations)(call, Callback::new(&mut take));
    }
    match error.get() {
        None => Ok(collected),
        Some(error) => Err(error.into_error(texts, timeout)),
    }
}

/// A [`Call`] with C's layout.
#[repr(C)]
struct PlainLaunch {
    correlation: u64,
    backend: u32,
    api: u32,
    scope: u32,
    origin: Maybe<u32>,
    kind: u8,
}

impl PlainLaunch {
    fn new(call: &Call) -> Self {
        Self {
            correlation: call.correlation,
            backend: call.backend.0,
            api: call.api.0,
            scope: call.scope.0,
            origin: call.origin.map(|origin| origin.0).into(),
            kind: call.kind as u8,
        }
    }

    fn call(&self) -> Call {
        Call {
            correlation: self.correlation,
            backend: BackendId(self.backend),
            api: StringId(self.api),
            scope: ScopeId(self.scope),
            origin: self.origin.get().map(OriginId),
            kind: CallKind::from_code(self.kind.into()),
            ..Call::default()
        }
    }
}

/// A [`MeasureError`] with C's layout. Its strings cross separately, in the order of their fields.
#[repr(C, u8)]
enum PlainError {
    Unavailable,
    TimedOut(u64),
    Dropped(u64),
    Untimed(u64),
    IterationsDiffer(u32),
    Forked,
}

impl PlainError {
    fn new(error: &MeasureError, text: &Callback<'_, u8>) -> Self {
        match error {
            MeasureError::Unavailable { backend, source } => {
                text.call(backend.as_bytes());
                text.call(source.to_string().as_bytes());
                Self::Unavailable
            }
            MeasureError::TimedOut { unfinished, .. } => Self::TimedOut(*unfinished),
            MeasureError::Dropped { cause, count } => {
                text.call(cause.as_bytes());
                Self::Dropped(*count)
            }
            MeasureError::Untimed { count } => Self::Untimed(*count),
            MeasureError::IterationsDiffer { iteration } => Self::IterationsDiffer(*iteration),
            MeasureError::Forked => Self::Forked,
        }
    }

    fn into_error(self, texts: Vec<String>, timeout: Duration) -> MeasureError {
        let mut texts = texts.into_iter();
        let mut text = || texts.next().unwrap_or_default();
        match self {
            Self::Unavailable => MeasureError::Unavailable {
                backend: text(),
                source: BackendError::from(text()).into(),
            },
            Self::TimedOut(unfinished) => MeasureError::TimedOut { timeout, unfinished },
            Self::Dropped(count) => MeasureError::Dropped { cause: text(), count },
            Self::Untimed(count) => MeasureError::Untimed { count },
            Self::IterationsDiffer(iteration) => MeasureError::IterationsDiffer { iteration },
            Self::Forked => MeasureError::Forked,
        }
    }
}
