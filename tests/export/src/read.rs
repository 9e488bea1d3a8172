//! Readers of the exports, which share no code with the writers.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;
use prost::encoding::decode_varint;
use serde_json::{Value, json};

/// A protobuf message: each field's number, with its integer or its bytes.
struct Message<'a>(Vec<(u64, u64, &'a [u8])>);

impl<'a> Message<'a> {
    fn new(mut bytes: &'a [u8]) -> Self {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let key = decode_varint(&mut bytes).unwrap();
            let (int, body) = match key & 7 {
                0 => (decode_varint(&mut bytes).unwrap(), &[][..]),
                1 => {
                    (u64::from_le_bytes(bytes.split_off(..8).unwrap().try_into().unwrap()), &[][..])
                }
                _ => {
                    let len = decode_varint(&mut bytes).unwrap() as usize;
                    (0, bytes.split_off(..len).unwrap())
                }
            };
            fields.push((key >> 3, int, body));
        }
        Self(fields)
    }

    fn all(&self, number: u64) -> impl Iterator<Item = &(u64, u64, &'a [u8])> {
        self.0.iter().filter(move |field| field.0 == number)
    }

    fn int(&self, number: u64) -> u64 {
        self.all(number).last().map_or(0, |field| field.1)
    }

    fn texts(&self, number: u64) -> impl Iterator<Item = String> {
        self.all(number).map(|field| str::from_utf8(field.2).unwrap().into())
    }

    fn text(&self, number: u64) -> String {
        self.texts(number).collect()
    }

    fn messages(&self, number: u64) -> impl Iterator<Item = Message<'a>> {
        self.all(number).map(|field| Message::new(field.2))
    }

    fn packed(&self, number: u64) -> Vec<u64> {
        let mut bytes = self.all(number).next().unwrap().2;
        std::iter::from_fn(|| decode_varint(&mut bytes).ok()).collect()
    }
}

/// A slice of either timeline format.
#[derive(Debug, Clone, Default)]
pub struct Slice {
    pub track: u64,
    /// Without any number of a lane.
    pub row: String,
    pub category: String,
    pub name: String,
    pub start: u64,
    pub end: u64,
    pub args: serde_json::Map<String, Value>,
    pub arrows_out: Vec<u64>,
    pub arrow_in: Option<u64>,
}

/// The slices, each after those around it, and the counters' values.
pub fn timeline(path: &Path, format: &str) -> (Vec<Slice>, Vec<u64>) {
    let bytes = fs::read(path).unwrap();
    if format == "chrome" { chrome(&bytes) } else { perfetto(&bytes) }
}

pub fn perfetto(bytes: &[u8]) -> (Vec<Slice>, Vec<u64>) {
    let (mut rows, mut texts, mut events) = (HashMap::new(), HashMap::new(), Vec::new());
    for packet in Message::new(bytes).messages(1) {
        if packet.int(13) & 1 != 0 {
            texts.clear();
        }
        for track in packet.messages(60) {
            let thread = track.messages(4).next().map(|thread| thread.text(5));
            assert!(rows.insert(track.int(1), thread.unwrap_or(track.text(2))).is_none());
        }
        for (kind, _, entry) in packet.messages(12).flat_map(|interned| interned.0) {
            texts.insert((kind, Message::new(entry).int(1)), Message::new(entry).text(2));
        }
        let Some(event) = packet.messages(11).next() else { continue };
        let text = |kind, id| if id == 0 { String::new() } else { texts[&(kind, id)].clone() };
        let argument = |one: Message<'_>| {
            let value = match one.0[1] {
                (2, flag, _) => json!(flag != 0),
                (4, int, _) => json!(int as i64),
                (5, bits, _) => json!(f64::from_bits(bits).to_string()),
                (17, id, _) => json!(text(29, id)),
                (_, int, _) => json!(int),
            };
            (text(3, one.int(1)), value)
        };
        let slice = Slice {
            track: event.int(11),
            row: rows[&event.int(11)].clone(),
            category: text(1, event.int(3)),
            name: text(2, event.int(10)),
            start: packet.int(8),
            end: packet.int(8),
            args: event.messages(4).map(argument).collect(),
            arrows_out: event.all(47).map(|field| field.1).collect(),
            arrow_in: event.all(48).map(|field| field.1).next(),
        };
        let level = event.int(30) + f64::from_bits(event.int(44)) as u64;
        events.push((event.int(9), level, slice));
    }

    // As Perfetto does: sort by time, and let an end close its track's innermost slice.
    events.sort_by_key(|(.., slice)| slice.start);
    let (mut slices, mut counters) = (Vec::<Slice>::new(), Vec::new());
    let mut open = HashMap::<u64, Vec<usize>>::new();
    for (kind, value, slice) in events {
        let stack = open.entry(slice.track).or_default();
        match kind {
            1 | 3 => {
                stack.extend((kind == 1).then_some(slices.len()));
                slices.push(slice);
            }
            2 => {
                let begun = &mut slices[stack.pop().expect("an end has a beginning")];
                (begun.end, begun.args) = (slice.end, slice.args);
            }
            _ => counters.push(value),
        }
    }
    assert!(open.values().all(Vec::is_empty), "a slice never ends");
    (slices, counters)
}

pub fn chrome(bytes: &[u8]) -> (Vec<Slice>, Vec<u64>) {
    let trace: Value = serde_json::from_slice(bytes).unwrap();
    let phase = |ph: &'static str| {
        trace["traceEvents"].as_array().unwrap().iter().filter(move |e| e["ph"] == ph)
    };
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let ns = |value: &Value| (value.as_f64().unwrap() * 1000.0).round() as u64;
    let titles = phase("M").filter(|event| event["name"] == "thread_name");
    let rows: HashMap<_, _> =
        titles.map(|event| (&event["tid"], text(&event["args"]["name"]))).collect();
    let slice = |event: &Value| {
        let arrow = |key: &str| {
            (event[key] == true)
                .then(|| u64::from_str_radix(&text(&event["bind_id"])[2..], 16).unwrap())
        };
        Slice {
            track: event["tid"].as_u64().unwrap(),
            row: rows[&event["tid"]].split(", lane").next().unwrap().into(),
            category: text(&event["cat"]),
            name: text(&event["name"]),
            start: ns(&event["ts"]),
            end: ns(&event["ts"]) + ns(&event["dur"]),
            args: event["args"].as_object().unwrap().clone(),
            arrows_out: arrow("flow_out").into_iter().collect(),
            arrow_in: arrow("flow_in"),
        }
    };
    let mut slices: Vec<_> = phase("X").map(slice).collect();
    slices.sort_by_key(|slice| (slice.start, u64::MAX - slice.end));
    let level = |args: &Value| args["bytes"].as_f64().or(args["value"].as_f64()).map(|v| v as u64);
    (slices, phase("C").map(|event| level(&event["args"]).unwrap()).collect())
}

/// Each sample's frames, outermost first, and its values.
pub fn pprof(gzipped: &[u8]) -> Vec<(Vec<String>, Vec<u64>)> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(gzipped).read_to_end(&mut bytes).unwrap();
    let profile = Message::new(&bytes);
    let strings: Vec<_> = profile.texts(6).collect();
    let functions: HashMap<_, _> =
        profile.messages(5).map(|f| (f.int(1), &strings[f.int(2) as usize])).collect();
    let name = |location: &Message<'_>| functions[&location.messages(4).next().unwrap().int(1)];
    let names: HashMap<_, _> =
        profile.messages(4).map(|location| (location.int(1), name(&location))).collect();
    let sample = |sample: Message<'_>| {
        (sample.packed(1).iter().rev().map(|id| names[id].clone()).collect(), sample.packed(2))
    };
    profile.messages(2).map(sample).collect()
}

/// A table's rows as JSON objects, with `rank` from their folders' names.
pub fn table(folder: &Path, name: &str) -> Vec<Value> {
    let listing = |path: &Path| {
        let mut paths: Vec<_> =
            path.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    };
    let mut rows = Vec::new();
    for partition in listing(&folder.join(name)) {
        let rank: u32 =
            partition.to_str().unwrap().rsplit_once("rank=").unwrap().1.parse().unwrap();
        for file in listing(&partition) {
            for row in SerializedFileReader::new(File::open(file).unwrap()).unwrap() {
                let mut object = json!({"rank": rank});
                for (column, field) in row.unwrap().into_columns() {
                    object[&column] = match field {
                        Field::Null => Value::Null,
                        Field::Long(int) => int.into(),
                        Field::Double(float) => float.into(),
                        Field::Bool(flag) => flag.into(),
                        Field::Str(text) => text.into(),
                        other => panic!("{column} has a type that Spark may not take: {other:?}"),
                    };
                }
                rows.push(object);
            }
        }
    }
    rows
}
