//! The `.kscope` file: whole, cut, damaged, and from later versions.

mod parts;
mod sample;
mod stacks;

use std::path::Path;

use kernscope_trace::file::{self, Chunk, ChunkClass, ReadError, Writer};
use kernscope_trace::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Records as text, and a check of the rules that sinks rely on.
#[derive(Default)]
struct Lines {
    definitions: Vec<String>,
    events: Vec<String>,
    lost: u64,
    scopes: IdSet,
    depths: [u32; 4],
}

impl Sink for Lines {
    fn record(&mut self, record: Record) {
        match record {
            Record::Scope { id, .. } => _ = self.scopes.insert(id.0),
            Record::Loss { ref cause, count } if cause == cause::DAMAGED => {
                return self.lost += count;
            }
            _ => {}
        }
        use Record::*;
        let is_event = matches!(
            record,
            Op(_)
                | Sync(_)
                | Memory(_)
                | Operator(_)
                | Sample(_)
                | FrameRun(_)
                | Loss { .. }
                | End { .. }
        );
        if is_event { &mut self.events } else { &mut self.definitions }.push(format!("{record:?}"));
    }

    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        match event {
            HostEvent::Begin(scope, _) => {
                assert!(self.scopes.contains(scope.0), "{scope:?} is not defined");
                self.depths[thread.index()] += 1;
            }
            HostEvent::End => self.depths[thread.index()] -= 1,
            _ => {}
        }
        self.events.push(format!("{thread:?} {time_ns} {event:?}"));
    }
}

fn write(records: impl FnOnce(&mut Writer<Vec<u8>>)) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new());
    records(&mut writer);
    writer.finish().unwrap()
}

fn read(bytes: &[u8]) -> Lines {
    let mut lines = Lines::default();
    file::read(bytes, &mut lines).unwrap();
    lines
}

fn assert_holds(bytes: &[u8], records: impl FnOnce(&mut dyn Sink)) {
    let (mut expected, actual) = (Lines::default(), read(bytes));
    records(&mut expected);
    assert_eq!(
        (actual.definitions, actual.events, actual.lost),
        (expected.definitions, expected.events, 0)
    );
}

const CHUNKS: u64 = 5;

/// An outer range over several chunks, with three calls in each.
fn chunked() -> Vec<u8> {
    write(|out| {
        sample::definitions(out, "name");
        out.host(ThreadId(1), 0, HostEvent::Begin(ScopeId(1), Entry::AlreadyOpen));
        for call in 0..3 * CHUNKS as i64 {
            out.host(ThreadId(1), 10 * call, HostEvent::Begin(ScopeId(2), Entry::Call));
            out.host(ThreadId(1), 10 * call + 5, HostEvent::End);
            if call % 3 == 2 {
                out.flush();
            }
        }
    })
}

fn calls(lines: &Lines) -> u64 {
    lines.events.iter().filter(|line| line.ends_with("Call)")).count() as u64
}

/// Never change the fixture, or `sample::everything`: a later version must read it whole.
#[test]
fn every_kind_of_record_of_format_1_reads_whole() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1-every-record.kscope");
    assert_holds(&std::fs::read(path).unwrap(), |sink| {
        sample::everything(sink, "a/b:\"ü\"", 1 << 40)
    });
}

#[test]
fn a_file_cut_at_any_byte_gives_its_whole_chunks() {
    let bytes = chunked();
    let whole = read(&bytes).events;
    let mut seen = Vec::new();
    for length in 1..=bytes.len() {
        let lines = read(&bytes[..length]);
        assert!(whole.starts_with(&lines.events), "cut at {length}");
        seen.push(calls(&lines));
    }
    seen.dedup();
    assert_eq!(seen, Vec::from_iter((0..=CHUNKS).map(|chunks| 3 * chunks)));
    assert_eq!(read(&bytes[..bytes.len() - 1]).lost, 3);
}

#[test]
fn a_damaged_byte_costs_one_chunk_and_says_so() {
    let bytes = chunked();
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x55;
        let lines = read(&damaged);
        assert!(calls(&lines) >= 3 * (CHUNKS - 1), "damage at {at}");
        assert!(lines.definitions.last().unwrap().contains("damaged"), "damage at {at}");
        assert_eq!(lines.depths[1], 1, "the outer range is still open after damage at {at}");
    }
}

#[test]
fn records_events_and_fields_of_later_versions_are_skipped() {
    let unknown_record = [99, 3, 1, 2, 3].as_slice();
    let note_with_a_new_field = &[16, 4, 2, b'h', b'i', 42];
    // A run of thread 1 at time 0: an unknown event 2 ns on, then a mark 3 ns after that.
    let run = &[0, 11, 1, 0, 0, 2 << 2 | 3, 77, 1, 9, 3 << 2 | 3, 4, 1, 0];
    let chunk =
        Chunk::new(ChunkClass::Events, 1, &[unknown_record, note_with_a_new_field, run].concat());
    let lines = read(&[&file::header()[..], &chunk.bytes].concat());
    assert!(lines.definitions.contains(&"Note(\"hi\")".into()));
    assert_eq!((lines.events, lines.lost), (vec!["ThreadId(1) 5 Mark(ScopeId(0))".into()], 0));
}

#[test]
fn a_damaged_version_is_reported_as_damage_and_the_file_is_read_whole() {
    let mut damaged = chunked();
    damaged[8] = 2;
    let lines = read(&damaged);
    assert_eq!((calls(&lines), lines.lost), (3 * CHUNKS, 0));
    assert!(lines.definitions.last().unwrap().contains("header is damaged"));
}

#[test]
fn other_files_and_later_formats_are_refused() {
    let mut newer = chunked();
    newer[8] = 2;
    let checksum = crc32fast::hash(&newer[..12]);
    newer[12..16].copy_from_slice(&checksum.to_le_bytes());
    assert!(matches!(file::read(&newer[..], &mut Discard), Err(ReadError::Newer(2))));
    for other in ["", "{\"traceEvents\": []}"] {
        assert!(matches!(file::read(other.as_bytes(), &mut Discard), Err(ReadError::NotKscope)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_name_and_any_number_round_trips(name in "(?s).{0,200}", number: u64) {
        let bytes = write(|out| sample::everything(out, &name, number));
        assert_holds(&bytes, |sink| sample::everything(sink, &name, number));
    }
}
