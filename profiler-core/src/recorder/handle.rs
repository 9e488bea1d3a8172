//! The recorder as its users hold it, whichever copy of the SDK runs it.

use std::io;
use std::time::Duration;

use kernscope_trace::file::{decode_record, encode_record};
use kernscope_trace::{BackendId, Record};

use super::foreign_output::{CPart, ForeignOutput, OutputError};
use super::local::{Claim, LocalRecorder};
use super::options::{Begin, Options, StartError, Summary};
use super::output::Output;
use super::schedule::Schedule;
use crate::backend::wait::Synchronize;
use crate::injection::Pause;
use crate::runtime::{self, Callback, Maybe, Opaque};

/// A running recording. Dropping it stops it, without waiting for devices.
pub struct Recorder(Running, Option<Pause>);

enum Running {
    Here(LocalRecorder),
    Elsewhere { runtime: &'static RecorderCalls, recorder: Opaque<Recorder>, error: OutputError },
}

impl Recorder {
    /// Starts a recorder. `open` is called only if no other is running, so a file is never
    /// truncated in vain.
    pub fn start<O: Output>(
        options: Options,
        open: impl FnOnce() -> io::Result<O>,
    ) -> Result<Self, StartError> {
        let pause = Pause::begin();
        let open = || open().map(Box::new).map_err(StartError::Io);
        let started = match runtime::foreign::<RecorderCalls>() {
            Some(runtime) => {
                let claim = (runtime.claim)().get().ok_or(StartError::Busy)?;
                Self::start_elsewhere(runtime, claim, &options, open()?)
            }
            None => Self::start_here(Claim::take().ok_or(StartError::Busy)?, &options, open()?),
        };
        let mut recorder = started.map_err(StartError::Io)?;
        recorder.1 = Some(pause);
        Ok(recorder)
    }

    fn start_here(claim: Claim, options: &Options, output: Box<dyn Output>) -> io::Result<Self> {
        LocalRecorder::start(claim, options, output)
            .map(|recorder| Self(Running::Here(recorder), None))
    }

    fn start_elsewhere(
        runtime: &'static RecorderCalls,
        claim: Opaque<Option<Claim>>,
        options: &Options,
        output: Box<dyn Output>,
    ) -> io::Result<Self> {
        let (output, error) = ForeignOutput::new(output);
        let mut message = String::new();
        let mut keep = |bytes: &[u8]| message = String::from_utf8_lossy(bytes).into_owned();
        let started =
            (runtime.start)(claim, COptions::new(options), output, Callback::new(&mut keep));
        let recorder = started.get().ok_or_else(|| io::Error::other(message))?;
        Ok(Self(Running::Elsewhere { runtime, recorder, error }, None))
    }

    /// Begins a recording that waits for [`Begin::AtGate`]. Whatever any thread does after this
    /// returns is recorded.
    pub fn open_gate(&self) {
        match &self.0 {
            Running::Here(recorder) => recorder.gate().open(),
            Running::Elsewhere { runtime, recorder, .. } => (runtime.open_gate)(recorder),
        }
    }

    /// Has the steps from now on begin and end a recording that waits for [`Begin::AtGate`].
    pub fn follow_steps(&mut self, schedule: Schedule) {
        match &mut self.0 {
            Running::Here(recorder) => recorder.follow_steps(schedule),
            Running::Elsewhere { runtime, recorder, .. } => {
                (runtime.follow_steps)(recorder, schedule)
            }
        }
    }

    /// Whether the gate has closed, so that the threads record no more.
    pub fn has_ended(&self) -> bool {
        match &self.0 {
            Running::Here(recorder) => recorder.gate().window().close_ns.is_some(),
            Running::Elsewhere { runtime, recorder, .. } => (runtime.has_ended)(recorder),
        }
    }

    /// Brings the output up to date with everything that has happened and every operation that has
    /// finished, and returns whether that took less than `timeout`. It never synchronises a device.
    pub fn flush(&self, timeout: Duration) -> bool {
        match &self.0 {
            Running::Here(recorder) => recorder.flush(timeout),
            Running::Elsewhere { runtime, recorder, .. } => {
                (runtime.flush)(recorder, to_ns(timeout))
            }
        }
    }

    /// Ends the recording, and gives its launches up to `timeout` to finish by themselves. It never
    /// synchronises a device.
    pub fn stop_unsynchronized(mut self, timeout: Duration) -> Summary {
        self.finish(false, timeout)
    }

    /// Ends the recording, waits up to `device_timeout` for what was launched, and finishes the
    /// output. With `None` it never synchronises a device.
    pub fn stop(mut self, device_timeout: Option<Duration>) -> Summary {
        self.finish(device_timeout.is_some(), device_timeout.unwrap_or_default())
    }

    fn finish(&mut self, may_synchronize: bool, timeout: Duration) -> Summary {
        match &mut self.0 {
            Running::Here(recorder) if may_synchronize => {
                recorder.finish(Synchronize::Allowed, timeout)
            }
            Running::Here(recorder) => recorder.finish(Synchronize::Never, timeout),
            Running::Elsewhere { runtime, recorder, error } => {
                let mut records = Vec::new();
                let mut keep = |bytes: &[u8]| records.extend(decode_record(bytes));
                let reply = Callback::new(&mut keep);
                (runtime.finish)(recorder, may_synchronize, to_ns(timeout), reply)
                    .receive(records, error)
            }
        }
    }
}

runtime::section! {
    RecorderCalls = 15 {
        fn claim() -> Maybe<Opaque<Option<Claim>>> {
            Claim::take().map(|claim| Opaque::new(Some(claim))).into()
        }
        fn start(
            claim: Opaque<Option<Claim>>,
            options: COptions,
            output: ForeignOutput,
            error: Callback<'_, u8>,
        ) -> Maybe<Opaque<Recorder>> {
            let Some(claim) = { claim }.get_mut().and_then(Option::take) else { return Maybe::None };
            let started = Recorder::start_here(claim, &options.get(), Box::new(output));
            started.inspect_err(|why| error.call(why.to_string().as_bytes())).ok().map(Opaque::new).into()
        }
        fn open_gate(recorder: &Opaque<Recorder>) {
            if let Some(recorder) = recorder.get() {
                recorder.open_gate();
            }
        }
        fn follow_steps(recorder: &mut Opaque<Recorder>, schedule: Schedule) {
            if let Some(recorder) = recorder.get_mut() {
                recorder.follow_steps(schedule);
            }
        }
        fn has_ended(recorder: &Opaque<Recorder>) -> bool {
            recorder.get().is_none_or(Recorder::has_ended)
        }
        fn flush(recorder: &Opaque<Recorder>, timeout_ns: u64) -> bool {
            recorder.get().is_some_and(|recorder| recorder.flush(Duration::from_nanos(timeout_ns)))
        }
        fn finish(
            recorder: &mut Opaque<Recorder>,
            may_synchronize: bool,
            timeout_ns: u64,
            reply: Callback<'_, u8>,
        ) -> CSummary {
            let timeout = Duration::from_nanos(timeout_ns);
            let summary = recorder.get_mut().map(|recorder| recorder.finish(may_synchronize, timeout));
            CSummary::send(summary.unwrap_or_default(), &reply)
        }
    }
}

fn to_ns(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// [`Options`], as they cross between copies of the SDK.
#[repr(C)]
struct COptions {
    buffer_bytes: usize,
    begin: Begin,
    checkpoints: bool,
    stall_timeout_ns: u64,
    device_timeout_ns: u64,
}

impl COptions {
    fn new(options: &Options) -> Self {
        let Options { buffer_bytes, begin, checkpoints, stall_timeout, device_timeout } = *options;
        let (stall_timeout_ns, device_timeout_ns) = (to_ns(stall_timeout), to_ns(device_timeout));
        Self { buffer_bytes, begin, checkpoints, stall_timeout_ns, device_timeout_ns }
    }

    fn get(self) -> Options {
        Options {
            buffer_bytes: self.buffer_bytes,
            begin: self.begin,
            checkpoints: self.checkpoints,
            stall_timeout: Duration::from_nanos(self.stall_timeout_ns),
            device_timeout: Duration::from_nanos(self.device_timeout_ns),
        }
    }
}

/// The numbers of a [`Summary`]. Its losses and back ends cross as records, and its error as a note.
#[repr(C)]
struct CSummary {
    unfinished: u64,
    next_part: Maybe<CPart>,
    timed_out: bool,
}

impl CSummary {
    fn send(summary: Summary, reply: &Callback<'_, u8>) -> Self {
        let Summary { losses, backends, unfinished, next_part, error } = summary;
        let send = |record| reply.call(&encode_record(&record));
        for (cause, count) in losses {
            send(Record::Loss { cause, count });
        }
        for (id, backend) in (0..).zip(backends) {
            send(Record::Backend(BackendId(id), backend));
        }
        if let Some(error) = &error {
            send(Record::Note(error.to_string()));
        }
        let timed_out = error.is_some_and(|error| error.kind() == io::ErrorKind::TimedOut);
        Self { unfinished, next_part: next_part.map(CPart::new).into(), timed_out }
    }

    fn receive(self, records: Vec<Record>, output_error: &OutputError) -> Summary {
        let next_part = self.next_part.get().map(CPart::get);
        let mut summary = Summary { unfinished: self.unfinished, next_part, ..Summary::default() };
        for record in records {
            match record {
                Record::Loss { cause, count } => summary.losses.push((cause, count)),
                Record::Backend(_, backend) => summary.backends.push(backend),
                Record::Note(message) if self.timed_out => {
                    summary.error = Some(io::Error::new(io::ErrorKind::TimedOut, message));
                }
                Record::Note(message) => {
                    summary.error = output_error.take().or(Some(io::Error::other(message)));
                }
                _ => {}
            }
        }
        summary
    }
}
