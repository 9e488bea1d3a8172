//! pprof: host, sampled and device time. A stack is a scope's path, then the source functions, and
//! then the kernel.
//!
//! Protobuf messages that follow one another read as one, so each process is written on its own.

use std::collections::BTreeMap;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use kernscope_model::join::{Class, FunctionNode, Job, JoinedOp, NodeId, ScopeNode, ScopeTree};
use kernscope_trace::OpKind;
use prost::Message;
use rustc_hash::FxHashMap;

use super::process::{ProcessView, signed};
use super::{Result, missing_data_notes};

/// Each sample's values, with their units.
const SAMPLE_TYPES: [(&str, &str); 6] = [
    ("calls", "count"),
    ("host", "nanoseconds"),
    ("device_ops", "count"),
    ("device", "nanoseconds"),
    ("sampled", "nanoseconds"),
    ("function_host", "nanoseconds"),
];
/// The last two are written only for a job that has samples or timed calls of functions.
const USUAL_TYPES: usize = 4;
/// The one mapping, which tells pprof that there are no symbols to look up.
const MAPPING: u64 = 1;

/// Writes the job as one gzipped profile.
pub fn write(job: &Job, output: &mut dyn Write) -> Result {
    let mut output = GzEncoder::new(output, Compression::default());
    let mut writer = Writer::default();
    writer.header(job);
    for index in 0..job.processes.len() {
        writer.process(&ProcessView::new(job, index));
        output.write_all(&std::mem::take(&mut writer.next).encode_to_vec())?;
    }
    output.write_all(&writer.next.encode_to_vec())?;
    output.finish()?;
    Ok(())
}

#[derive(Default)]
struct Writer {
    /// What has not been written yet.
    next: Profile,
    /// How many of [`SAMPLE_TYPES`] the profile has.
    types: usize,
    strings: FxHashMap<String, i64>,
    /// By name, file and line. A frame is a function and a location with the same ID.
    frames: FxHashMap<(i64, i64, u32), u64>,
}

impl Writer {
    fn header(&mut self, job: &Job) {
        self.string("");
        let is_sampled = job.processes.iter().any(|joined| joined.is_sampled());
        let has_frame_runs = job.processes.iter().any(|joined| joined.has_frame_runs());
        self.types = if is_sampled || has_frame_runs { SAMPLE_TYPES.len() } else { USUAL_TYPES };
        for (kind, unit) in &SAMPLE_TYPES[..self.types] {
            let sample_type = ValueType { kind: self.string(kind), unit: self.string(unit) };
            self.next.sample_type.push(sample_type);
        }
        let is_timed =
            |op: JoinedOp<'_>| op.kind() != OpKind::Envelope && op.duration_ns().is_some();
        let has_device = job.processes.iter().any(|joined| joined.ops().any(is_timed));
        let on_host = if is_sampled { "sampled" } else { "host" };
        self.next.default_sample_type = self.string(if has_device { "device" } else { on_host });
        self.next.mapping.push(Mapping { id: MAPPING, has_functions: true });
        self.next.time_nanos = job.start_ns;
        self.next.duration_nanos = job.end_ns.saturating_sub(job.start_ns);
    }

    fn process(&mut self, view: &ProcessView<'_>) {
        let joined = view.joined;
        let rank = self.label("rank", &joined.rank.to_string());
        for gap in missing_data_notes(view.job, joined) {
            let comment = self.string(&gap);
            self.next.comment.push(comment);
        }
        for (node, host) in joined.scopes.nodes().zip(&joined.host).skip(1) {
            if (host.calls, host.self_ns) != (0, 0) {
                let stack = self.stack(&joined.scopes, node);
                self.sample(stack, [host.calls, host.self_ns, 0, 0, 0, 0], vec![rank]);
            }
        }
        self.functions(view, rank);

        let mut groups = BTreeMap::new();
        for op in joined.ops().filter(|op| op.kind() != OpKind::Envelope) {
            let (_, count, sum_ns) = groups.entry(op.group()).or_insert((op, 0, 0_u64));
            *count += 1;
            *sum_ns = sum_ns.saturating_add(op.duration_ns().unwrap_or(0));
        }
        for (op, count, sum_ns) in groups.into_values() {
            let mut location_id = vec![self.frame(view.op_name(op), "", 0)];
            location_id.extend(self.stack(&joined.functions, op.function()));
            location_id.extend(self.stack(&joined.scopes, op.scope()));
            if (op.scope(), op.function()) == (ScopeNode::ROOT, FunctionNode::ROOT) {
                let why = if op.class() == Class::NoLaunch { "(no launch)" } else { "(no scope)" };
                location_id.push(self.frame(why, "", 0));
            }
            let source = self.label("source", joined.source_of(op.device()));
            let label = vec![rank, source, self.label("attribution", op.class().name())];
            self.sample(location_id, [0, 0, count, sum_ns, 0, 0], label);
        }
    }

    /// The time of functions on the host. Samples are estimates, and timed calls cover the same
    /// time as scopes do, so each has a value of its own.
    fn functions(&mut self, view: &ProcessView<'_>, rank: Label) {
        let joined = view.joined;
        let mut sampled = BTreeMap::<_, u64>::new();
        for sample in joined.samples() {
            let total_ns = sampled.entry((sample.scope, sample.function)).or_default();
            *total_ns = total_ns.saturating_add(sample.cpu_ns);
        }
        for ((scope, function), cpu_ns) in sampled {
            let mut stack = self.stack(&joined.functions, function);
            if stack.is_empty() {
                stack.push(self.frame("(no function)", "", 0));
            }
            stack.extend(self.stack(&joined.scopes, scope));
            self.sample(stack, [0, 0, 0, 0, cpu_ns, 0], vec![rank]);
        }
        for (node, host) in joined.functions.nodes().zip(joined.function_host()).skip(1) {
            if host.self_ns > 0 {
                let stack = self.stack(&joined.functions, node);
                self.sample(stack, [0, 0, 0, 0, 0, host.self_ns], vec![rank]);
            }
        }
    }

    /// `values` are in the order of [`SAMPLE_TYPES`].
    fn sample(&mut self, location_id: Vec<u64>, values: [u64; 6], label: Vec<Label>) {
        let value = values[..self.types].iter().copied().map(signed).collect();
        self.next.sample.push(Sample { location_id, value, label });
    }

    /// The frames of a scope or a function, innermost first.
    fn stack<N: NodeId>(&mut self, tree: &ScopeTree<N>, node: N) -> Vec<u64> {
        let frame = |node| self.frame(tree.name(node), &tree.site(node).file, tree.site(node).line);
        tree.ancestors(node).map(frame).collect()
    }

    /// With no system name, pprof leaves a name as it is, even one that looks like C++.
    fn frame(&mut self, name: &str, file: &str, line: u32) -> u64 {
        let (name, filename, id) =
            (self.string(name), self.string(file), self.frames.len() as u64 + 1);
        *self.frames.entry((name, filename, line)).or_insert_with(|| {
            self.next.function.push(Function { id, name, filename, start_line: line.into() });
            let line = vec![Line { function_id: id, line: line.into() }];
            self.next.location.push(Location { id, mapping_id: MAPPING, line });
            id
        })
    }

    fn label(&mut self, key: &str, text: &str) -> Label {
        Label { key: self.string(key), text: self.string(text) }
    }

    fn string(&mut self, text: &str) -> i64 {
        let index = self.strings.len() as i64;
        *self.strings.entry(text.into()).or_insert_with(|| {
            self.next.string_table.push(text.into());
            index
        })
    }
}

// The parts of pprof's `profile.proto` that are used. Its texts are indices into `string_table`.

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(int64, repeated, tag = "13")]
    comment: Vec<i64>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Clone, Copy, Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
    #[prost(int64, tag = "5")]
    start_line: i64,
}
