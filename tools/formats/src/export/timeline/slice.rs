//! What is drawn, and where.

use kernscope_model::join::{JoinedOp, Launch, OperatorNode, ScopeNode};
use kernscope_model::timeline::Argument;
use kernscope_trace::{DeviceId, Entry, OpKind, StringId, ThreadId, Value, Work, unpack_arguments};

use crate::export::process::{ProcessView, direction_name, host_memory_name};

/// The tracks that show one kind of slice of one thread or stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TrackGroup {
    Thread(ThreadId),
    Operators(ThreadId),
    Spans(ThreadId),
    Scopes(DeviceId, u64),
    Envelopes(DeviceId, u64),
    Stream(DeviceId, u64),
    Untimed(DeviceId, u64),
}

impl TrackGroup {
    /// The stream, unless the group is the host's.
    pub fn stream(self) -> Option<(DeviceId, u64)> {
        match self {
            Self::Thread(_) | Self::Operators(_) | Self::Spans(_) => None,
            Self::Scopes(device, stream)
            | Self::Envelopes(device, stream)
            | Self::Stream(device, stream)
            | Self::Untimed(device, stream) => Some((device, stream)),
        }
    }

    /// Sorts the groups of a thread or a stream together.
    pub fn order(self) -> impl Ord {
        let thread = match self {
            Self::Thread(thread) | Self::Operators(thread) | Self::Spans(thread) => Some(thread),
            _ => None,
        };
        (self.stream(), thread, self)
    }

    pub fn title(self, view: &ProcessView<'_>) -> String {
        let stream = |device, number| match view.joined.streams.get(&(device, number)) {
            Some(name) => format!("stream {number} ({name})"),
            None => format!("stream {number}"),
        };
        match self {
            Self::Thread(thread) => view.thread_title(thread),
            Self::Operators(thread) => view.thread_title(thread) + " operators",
            Self::Spans(thread) => view.thread_title(thread) + " spans",
            Self::Scopes(device, number) => stream(device, number) + " scopes",
            Self::Envelopes(device, number) => stream(device, number) + " envelopes",
            Self::Stream(device, number) => stream(device, number),
            Self::Untimed(device, number) => stream(device, number) + " untimed",
        }
    }
}

/// One line of the timeline. Its slices nest or are disjoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Track {
    pub group: TrackGroup,
    /// Its place in the group.
    pub index: u32,
}

impl From<TrackGroup> for Track {
    fn from(group: TrackGroup) -> Self {
        Self { group, index: 0 }
    }
}

/// What a slice stands for.
#[derive(Clone, Copy)]
pub enum SliceKind<'a> {
    /// A range. With no entry it only stands above a handed-over scope, to show the whole path.
    Range(ScopeNode, Option<Entry>),
    /// A step that has no scope of its own, or whose scope the filter drops.
    Step,
    Mark(ScopeNode),
    Span(ScopeNode),
    /// A run of a framework's operator, the user's scope around it, and its arguments.
    Operator(OperatorNode, ScopeNode, Option<StringId>),
    Call(Launch),
    /// An operation or an envelope, and which of its launch's [`ProcessView::arrows`] leads to it.
    Op(JoinedOp<'a>, Option<u32>),
    /// A scope over the operations that one of its calls launched.
    Projected(ScopeNode),
}

/// A fact that a viewer shows for a selected slice.
#[derive(Clone, Copy)]
pub enum Detail<'a> {
    One(Value<'a>),
    Dimensions([u32; 3]),
    /// An operator's argument: a list or a number as JSON, or else plain text.
    Imported(&'a str),
}

#[cfg(any(feature = "chrome", feature = "parquet"))]
impl serde::Serialize for Detail<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::One(Value::Int(value)) => value.serialize(serializer),
            Self::One(Value::Uint(value)) => value.serialize(serializer),
            Self::One(Value::Float(value)) if value.is_finite() => value.serialize(serializer),
            // JSON has no number for these.
            Self::One(Value::Float(value)) => serializer.collect_str(&value),
            Self::One(Value::Bool(value)) => value.serialize(serializer),
            Self::One(Value::Text(text)) => text.serialize(serializer),
            Self::Dimensions(sizes) => sizes.serialize(serializer),
            Self::Imported(text) => match serde_json::from_str::<serde_json::Value>(text) {
                Ok(json) if json.is_array() || json.is_i64() => json.serialize(serializer),
                _ => text.serialize(serializer),
            },
        }
    }
}

/// An interval on a track. Its times are on the process's clock.
#[derive(Clone, Copy)]
pub struct Slice<'a> {
    pub track: Track,
    pub kind: SliceKind<'a>,
    pub start_ns: i64,
    pub end_ns: i64,
    /// The step that it marks.
    pub step: Option<u64>,
    /// Whether it was open when the trace ended.
    pub unfinished: bool,
    pub arguments: &'a [Argument],
    /// The work that this one range declared.
    pub work: Work,
}

impl<'a> Slice<'a> {
    pub fn new(track: impl Into<Track>, kind: SliceKind<'a>, start_ns: i64, end_ns: i64) -> Self {
        let (track, end_ns) = (track.into(), end_ns.max(start_ns));
        Self {
            track,
            kind,
            start_ns,
            end_ns,
            step: None,
            unfinished: false,
            arguments: &[],
            work: Work::NONE,
        }
    }

    pub fn duration_ns(&self) -> u64 {
        self.end_ns.abs_diff(self.start_ns)
    }

    pub fn name<'v>(&self, view: &'v ProcessView<'_>) -> &'v str {
        match self.kind {
            SliceKind::Range(node, _)
            | SliceKind::Mark(node)
            | SliceKind::Span(node)
            | SliceKind::Projected(node) => view.joined.scopes.name(node),
            SliceKind::Step => "step",
            SliceKind::Operator(node, ..) => view.joined.operators.name(node),
            SliceKind::Call(launch) => view.joined.string(launch.api),
            SliceKind::Op(op, _) => view.op_name(op),
        }
    }

    /// Kineto's word for it where there is one, so that queries written for PyTorch's traces work.
    pub fn category(&self) -> &'static str {
        match self.kind {
            SliceKind::Range(..) => "user_annotation",
            SliceKind::Step => "step",
            SliceKind::Mark(_) => "mark",
            SliceKind::Span(_) => "span",
            SliceKind::Operator(..) => "cpu_op",
            SliceKind::Call(_) => "cuda_runtime",
            SliceKind::Projected(_) => "gpu_user_annotation",
            SliceKind::Op(op, _) => match op.kind() {
                OpKind::Kernel(_) => "kernel",
                OpKind::Copy { .. } => "gpu_memcpy",
                OpKind::Memset { .. } => "gpu_memset",
                OpKind::Envelope => "envelope",
            },
        }
    }

    pub fn scope(&self) -> ScopeNode {
        match self.kind {
            SliceKind::Range(node, _)
            | SliceKind::Mark(node)
            | SliceKind::Span(node)
            | SliceKind::Projected(node) => node,
            SliceKind::Step => ScopeNode::ROOT,
            SliceKind::Operator(_, scope, _) => scope,
            SliceKind::Call(launch) => launch.scope,
            SliceKind::Op(op, _) => op.scope(),
        }
    }

    /// Gives `take` each fact about the slice. The user's keys begin with `arg.`, since viewers
    /// give many plain words a meaning.
    pub fn details(&self, view: &ProcessView<'_>, take: &mut dyn FnMut(&str, Detail<'_>)) {
        let mut details = DetailWriter(take);
        details.text("scope", view.path(self.scope()));
        details.number("step", self.step);
        details.flag("unfinished", self.unfinished);
        match self.kind {
            SliceKind::Range(node, entry) => {
                details.site(view, node);
                details.flag("resumed", matches!(entry, None | Some(Entry::Resume)));
                details.flag("began_earlier", entry == Some(Entry::AlreadyOpen));
            }
            SliceKind::Mark(node) | SliceKind::Span(node) | SliceKind::Projected(node) => {
                details.site(view, node)
            }
            SliceKind::Step | SliceKind::Operator(_, _, None) => {}
            SliceKind::Operator(_, _, Some(arguments)) => {
                for (key, text) in unpack_arguments(view.joined.string(arguments)) {
                    (details.0)(key, Detail::Imported(text));
                }
            }
            SliceKind::Call(launch) => {
                details.text("source", Some(view.source(&launch)));
                details.number("correlation", Some(launch.correlation));
                let is_cut = launch.duration_ns > self.duration_ns();
                details.number("whole_duration_ns", is_cut.then_some(launch.duration_ns));
            }
            SliceKind::Op(op, _) => details.op(view, op),
        }
        if let SliceKind::Range(node, _) | SliceKind::Span(node) | SliceKind::Projected(node) =
            self.kind
        {
            details.work(view, node, self.work);
        }
        for argument in self.arguments {
            let key = format!("arg.{}", view.joined.string(argument.key));
            take(&key, Detail::One(argument.value.as_value()));
        }
    }
}

/// Passes on the details that are known.
struct DetailWriter<'a>(&'a mut dyn FnMut(&str, Detail<'_>));

impl DetailWriter<'_> {
    fn text(&mut self, key: &str, text: Option<&str>) {
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            self.0(key, Detail::One(Value::Text(text)));
        }
    }

    fn number(&mut self, key: &str, number: Option<u64>) {
        if let Some(number) = number {
            self.0(key, Detail::One(Value::Uint(number)));
        }
    }

    fn flag(&mut self, key: &str, is_set: bool) {
        if is_set {
            self.0(key, Detail::One(Value::Bool(true)));
        }
    }

    fn site(&mut self, view: &ProcessView<'_>, node: ScopeNode) {
        let site = view.joined.scopes.site(node);
        self.text("file", Some(&site.file));
        self.number("line", (site.line != 0).then_some(site.line.into()));
        self.text("domain", Some(&site.domain));
        self.text("category", Some(&site.category));
    }

    /// A slice's own amounts, and its scope's rates. Those are over all the scope's calls, as in the
    /// report, because one call's kernels may run anywhere and at any later time.
    fn work(&mut self, view: &ProcessView<'_>, node: ScopeNode, own: Work) {
        for (key, amount) in ["flops", "bytes", "items"].into_iter().zip(own.amounts()) {
            self.number(key, amount);
        }
        let Some(scope) = view.work(node) else { return };
        self.text("scope_rate_time", scope.time().map(|(time, _)| time.name()));
        let keys = ["scope_flops_per_s", "scope_bytes_per_s", "scope_items_per_s"];
        for (key, rate) in keys.into_iter().zip(scope.rates()) {
            if let Some(rate) = rate {
                self.0(key, Detail::One(Value::Float(rate)));
            }
        }
    }

    fn op(&mut self, view: &ProcessView<'_>, op: JoinedOp<'_>) {
        let launch = op.launch();
        self.text("attribution", Some(op.class().name()));
        self.number("step", op.step().map(|step| step.number));
        self.text("source", Some(view.joined.source_of(op.device())));
        self.number("device", Some(view.ordinal(op.device()).into()));
        self.number("stream", Some(op.stream()));
        // The operation may carry an alias, which no call in the export has.
        self.number("correlation", launch.map(|launch| launch.correlation).or(op.correlation()));
        self.flag("untimed", op.duration_ns().is_none());
        if let Some(origin) = op.origin().and_then(|id| view.joined.origin(id)) {
            self.text("program", Some(&origin.program));
            self.text("program_op", Some(&origin.op));
        }
        match op.kind() {
            OpKind::Kernel(shape) => {
                for (key, sizes) in [("grid", shape.grid), ("block", shape.block)] {
                    if sizes != [0; 3] {
                        self.0(key, Detail::Dimensions(sizes));
                    }
                }
                let known = |count: u32| (count != 0).then_some(count.into());
                self.number("registers per thread", known(shape.registers));
                self.number("shared memory", known(shape.shared_bytes));
            }
            OpKind::Copy { bytes, direction, host_memory, peer } => {
                self.number("bytes", Some(bytes));
                self.text("direction", direction_name(direction));
                self.text("host_memory", host_memory_name(host_memory));
                self.number("toDevice", peer.map(u64::from));
            }
            OpKind::Memset { bytes } => self.number("bytes", Some(bytes)),
            OpKind::Envelope => {}
        }
    }
}
