//! XSpace, for XProf and TensorBoard.
//!
//! A file is one protobuf message, with its lengths in front, so one process at a time is in memory.

mod ops;
mod plane;
mod space;

use std::collections::BTreeMap;
use std::path::Path;

use kernscope_model::join::{Job, Options};
use kernscope_trace::Source;

use self::space::{Role, Space};
use super::process::ProcessView;
use super::timeline::{self, Slice, SliceWriter};
use super::{Error, OutputFile, Result};

/// A message ends before 2 GiB. The margin holds what is added after the last event.
const LIMIT_BYTES: usize = 2_000_000_000;
/// XProf's trace viewer shows this many events by default.
const VIEWER_EVENTS: u64 = 1_000_000;

/// The XSpace of a trace that has one process.
pub fn encode(source: &dyn Source) -> Result<Vec<u8>> {
    encode_within(source, LIMIT_BYTES)
}

fn encode_within(source: &dyn Source, limit_bytes: usize) -> Result<Vec<u8>> {
    let job = Job::read(&[source], &Options::default()).map_err(Error::Read)?;
    if job.processes.len() != 1 {
        return Err(Error::NotOneProcess(job.processes.len()));
    }
    let mut bytes = Vec::new();
    let take = |view: &ProcessView<'_>, space: Space| {
        Ok(space.write(view, view.joined.process.host.clone(), Role::Recording, &mut bytes)?)
    };
    timeline::write(&job, &[source], &mut Spaces { current: None, limit_bytes, take })?;
    Ok(bytes)
}

/// Writes a run in the log folder `folder`, with a file for each process. Gives sentences about
/// what XProf won't show.
pub fn write(job: &Job, sources: &[&dyn Source], folder: &Path) -> Result<Vec<String>> {
    let run = folder.join(format!("plugins/profile/kernscope-{}", job.start_ns));
    let (mut notes, mut seen) = (Vec::new(), BTreeMap::<u32, u32>::new());
    let take = |view: &ProcessView<'_>, space: Space| {
        let rank = view.joined.rank;
        if space.events > VIEWER_EVENTS {
            notes.push(format!(
                "Rank {rank} has {} events. All are written, but XProf's trace viewer may show \
                 only the first million: choose a part with --step, --from and --until.",
                space.events
            ));
        }
        if view.counter_levels().next().is_some() {
            notes.push(
                "An XSpace leaves counters and memory records out. Perfetto and Parquet have them."
                    .into(),
            );
        }
        // XProf takes the file's name for the host's, and each process has to be a host.
        let name = match *seen.entry(rank).and_modify(|earlier| *earlier += 1).or_default() {
            0 => format!("rank{rank}"),
            earlier => format!("rank{rank}-{earlier}"),
        };
        let mut file = OutputFile::create(&run.join(format!("{name}.xplane.pb")))?;
        space.write(view, name, Role::Export, &mut file)?;
        Ok(file.commit()?)
    };
    timeline::write(job, sources, &mut Spaces { current: None, limit_bytes: LIMIT_BYTES, take })?;
    Ok(notes)
}

/// Hands each process's space to `take`.
struct Spaces<F> {
    current: Option<Space>,
    limit_bytes: usize,
    take: F,
}

impl<F: FnMut(&ProcessView<'_>, Space) -> Result> SliceWriter for Spaces<F> {
    /// XProf projects the scopes itself.
    const PROJECTION: bool = false;

    fn open(&mut self, view: &ProcessView<'_>) -> Result {
        self.current = Some(Space::new(view, self.limit_bytes));
        Ok(())
    }

    fn end(&mut self, view: &ProcessView<'_>, slice: &Slice<'_>) -> Result {
        self.current.as_mut().map_or(Ok(()), |space| space.add(view, slice))
    }

    fn close(&mut self, view: &ProcessView<'_>) -> Result {
        let Some(mut space) = self.current.take() else { return Ok(()) };
        space.close(view)?;
        (self.take)(view, space)
    }
}

#[cfg(test)]
mod tests {
    use kernscope_trace::{
        Backend, BackendId, DeviceId, DeviceTime, Op, Record, Sink, SourceError, StringId,
    };

    use super::*;

    /// Kernels that start at these times.
    struct Kernels(Vec<i64>);

    impl Source for Kernels {
        fn read(&self, sink: &mut dyn Sink) -> std::result::Result<(), SourceError> {
            sink.record(Record::Process(Box::default()));
            sink.record(Record::String(StringId(0), "gemm".into()));
            sink.record(Record::Backend(BackendId(0), Backend::default()));
            sink.record(Record::Device(DeviceId(0), Box::default()));
            for &start_ns in &self.0 {
                let time = Some(DeviceTime { start_ns, duration_ns: 1, shift_ns: 0 });
                sink.record(Record::Op(Op { time, ..Op::default() }));
            }
            Ok(())
        }
    }

    #[test]
    fn a_space_is_refused_just_before_it_passes_the_limit() {
        let trace = Kernels((1..=2000).collect());
        let size = encode(&trace).unwrap().len();
        assert_eq!(encode_within(&trace, size + size / 20).unwrap().len(), size);
        let error = encode_within(&trace, size - size / 20).unwrap_err().to_string();
        assert!(error.contains("2 GB") && error.contains("--step"), "{error}");
    }

    #[test]
    fn a_time_that_picoseconds_cannot_hold_is_refused() {
        const DAY_NS: i64 = 86_400_000_000_000;
        assert!(encode(&Kernels(vec![1, 106 * DAY_NS])).is_ok());
        assert!(matches!(encode(&Kernels(vec![1, 107 * DAY_NS])), Err(Error::TooLong { rank: 0 })));
    }
}
