//! The labels and descriptions that the page shows for each kind of event.

use std::borrow::Cow;

use kernscope_analysis::{demangle, short_name};
use kernscope_model::dependencies::Cause;
use kernscope_model::join::{Class, FunctionNode, Joined, OperatorNode, ScopeNode};
use kernscope_trace::{CallKind, Direction, HostMemory, OpKind, OriginPart, Shape};
use serde::Serialize;

use crate::index::{Process, SegmentGroup, SegmentOwner, Timeline, thread_name};
use crate::kind::{Kind, OpGroup};

/// No bar shows more of a name than this, and names have no limit of their own.
const MAX_LABEL_CHARS: usize = 120;

#[derive(Clone)]
pub(crate) struct OpName {
    pub short: String,
    pub full: String,
}

/// What the page needs to draw a kind.
#[derive(Debug, Serialize)]
pub(crate) struct Label {
    name: String,
    /// `kernel`, `copy`, `scope` and so on.
    noun: &'static str,
    /// An annotation's colour. Without one, the page goes by the noun and the name.
    color: Option<u32>,
    /// Of a part of a critical path: its cause, as the report names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'static str>,
    /// Of a part of a critical path: the first line of the lane that it runs along.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
}

/// What the page says of a kind when one of its events is selected.
#[derive(Debug, Serialize)]
pub(crate) struct Description<'a> {
    #[serde(flatten)]
    label: Label,
    /// Demangled, and never cut.
    full_name: Cow<'a, str>,
    /// A kernel's short name, never cut.
    short_name: Cow<'a, str>,
    scope: Vec<&'a str>,
    /// Of a call, the path of the operator that made it.
    operator: Vec<&'a str>,
    /// Of an operation or a call, the path of the source function that launched or built it.
    function: Vec<&'a str>,
    /// `file:line` of the scope, or failing that of the function.
    source: Option<String>,
    /// The size of a copy or a memset.
    bytes: Option<u64>,
    facts: Vec<(&'static str, String)>,
}

impl Timeline {
    pub(crate) fn label(&self, process: usize, kind: Kind) -> Label {
        match kind {
            Kind::Segment(index) => {
                self.segment_label(self.processes[process].segment_groups[index])
            }
            _ => self.processes[process].label(kind),
        }
    }

    pub(crate) fn describe(&self, process: usize, kind: Kind) -> Description<'_> {
        Description { label: self.label(process, kind), ..self.processes[process].describe(kind) }
    }

    fn segment_label(&self, group: SegmentGroup) -> Label {
        let process = &self.processes[group.process];
        let name = match (group.owner, group.cause) {
            (SegmentOwner::Op(op), _) => cut(&process.op_name(op).short),
            (SegmentOwner::Queued(op), _) => {
                format!("{} is ready", cut(&process.op_name(op).short))
            }
            (SegmentOwner::Thread(thread), _) => cut(&thread_name(&process.names, thread)),
            (SegmentOwner::Nobody, _) => "not recorded".into(),
        };
        let cause = match group.cause {
            Cause::Compute => "compute",
            Cause::Copy => "copy",
            Cause::Communication => "communication",
            Cause::Launch => "launch",
            Cause::Host => "host",
            Cause::Unknown => "unknown",
        };
        let line = self.lane_under(group).map(|lines| lines.start);
        Label { name, noun: "path", color: None, cause: Some(cause), line }
    }
}

impl Process {
    pub(crate) fn op_group(&self, group: usize) -> OpGroup {
        self.op_groups[group].expect("a group that is in a row is known")
    }

    /// The critical path may run through an operation that the filter hides, whose name isn't kept.
    fn op_name(&self, op: OpGroup) -> Cow<'_, OpName> {
        let work_out = || {
            let name = self.names.string(op.name);
            OpName { short: short_name(name), full: demangle(name).into_owned() }
        };
        match self.op_names.get(&op.name) {
            Some(kept) => Cow::Borrowed(kept.get_or_init(work_out)),
            None => Cow::Owned(work_out()),
        }
    }

    /// The user's scope of a kind. An operator has a path in another tree instead.
    pub(crate) fn scope_of(&self, kind: Kind) -> ScopeNode {
        match kind {
            Kind::Scope(node) | Kind::Projection(node) => node,
            Kind::Operator(_) | Kind::Segment(_) => ScopeNode::ROOT,
            Kind::Op(group) => self.op_group(group).scope,
            Kind::Step(index) => ScopeNode(self.steps.get(index)[0] as u32),
            Kind::Call(index) => self.call_groups[index].scope,
        }
    }

    /// The operator that made a call.
    pub(crate) fn operator_of(&self, kind: Kind) -> Option<OperatorNode> {
        if let Kind::Call(index) = kind { self.call_groups[index].operator } else { None }
    }

    /// The source function of an operation or a call. Otherwise the root.
    pub(crate) fn function_of(&self, kind: Kind) -> FunctionNode {
        match kind {
            Kind::Op(group) => self.op_group(group).function,
            Kind::Call(index) => self.call_groups[index].function,
            _ => FunctionNode::ROOT,
        }
    }

    /// A kind's short name and its full one.
    pub(crate) fn names_of(&self, kind: Kind) -> [Cow<'_, str>; 2] {
        let name: Cow<'_, str> = match kind {
            Kind::Op(group) => {
                return match self.op_name(self.op_group(group)) {
                    Cow::Borrowed(name) => [name.short.as_str().into(), name.full.as_str().into()],
                    Cow::Owned(name) => [name.short.into(), name.full.into()],
                };
            }
            Kind::Scope(node) | Kind::Projection(node) => self.names.scopes.name(node).into(),
            Kind::Operator(node) => self.names.operators.name(node).into(),
            Kind::Step(index) => format!("step {}", self.steps.get(index)[1]).into(),
            Kind::Call(index) => self.names.string(self.call_groups[index].api).into(),
            Kind::Segment(_) => "".into(),
        };
        [name.clone(), name]
    }

    fn label(&self, kind: Kind) -> Label {
        let noun = match kind {
            Kind::Scope(_) => "scope",
            Kind::Projection(_) => "projection",
            Kind::Operator(_) => "operator",
            Kind::Step(_) => "step",
            Kind::Segment(_) => "path",
            Kind::Op(group) => match self.op_group(group).kind {
                OpKind::Kernel(_) => "kernel",
                OpKind::Copy { .. } => "copy",
                OpKind::Memset { .. } => "memset",
                OpKind::Envelope => "envelope",
            },
            Kind::Call(index) => match self.call_groups[index].kind {
                CallKind::Sync | CallKind::BlockingCopy => "wait",
                CallKind::Kernel | CallKind::Copy | CallKind::Memset | CallKind::Program => {
                    "launch"
                }
                CallKind::Other | CallKind::Memory | CallKind::Event => "call",
            },
        };
        let color = self.names.scopes.site(self.scope_of(kind)).color;
        let is_colored = matches!(noun, "scope" | "projection" | "kernel" | "launch");
        let [name, _] = self.names_of(kind);
        Label {
            name: cut(&name),
            noun,
            color: color.filter(|_| is_colored),
            cause: None,
            line: None,
        }
    }

    fn describe(&self, kind: Kind) -> Description<'_> {
        let [short_name, full_name] = self.names_of(kind);
        let (Joined { scopes, operators, functions, .. }, node) =
            (&self.names, self.scope_of(kind));
        let (scope, site) = match kind {
            Kind::Operator(node) => (operators.path(node), operators.site(node)),
            _ => (scopes.path(node), scopes.site(node)),
        };
        let function = self.function_of(kind);
        let caller = functions.site(function);
        let mut description = Description {
            label: self.label(kind),
            full_name,
            short_name,
            scope,
            operator: self.operator_of(kind).map(|node| operators.path(node)).unwrap_or_default(),
            function: functions.path(function),
            source: source_line(&site.file, site.line).or(source_line(&caller.file, caller.line)),
            bytes: None,
            facts: Vec::new(),
        };
        match kind {
            Kind::Op(group) => self.describe_op(self.op_group(group), &mut description),
            Kind::Scope(_) | Kind::Projection(_) => {
                description.add("Module", &site.module);
                description.add("Domain", &site.domain);
                description.add("Category", &site.category);
            }
            Kind::Operator(_) | Kind::Step(_) | Kind::Call(_) | Kind::Segment(_) => {}
        }
        description
    }

    fn describe_op(&self, op: OpGroup, description: &mut Description<'_>) {
        let attribution = match op.class {
            Class::Launch => "the scope of its launch",
            Class::Program => "its launch and its place in a program",
            Class::Inferred => "inferred from another thread",
            Class::NoScope => "launched outside every scope",
            Class::NoLaunch => "no launch was recorded",
        };
        description.add("Attribution", attribution);
        description.add("Timed by", self.names.source_of(op.device));
        match op.kind {
            OpKind::Kernel(shape) => description.add_shape(shape),
            OpKind::Copy { bytes, direction, host_memory, .. } => {
                description.bytes = Some(bytes);
                description.add_transfer(direction, host_memory);
            }
            OpKind::Memset { bytes } => description.bytes = Some(bytes),
            OpKind::Envelope => {}
        }
        if let Some(origin) = op.origin.and_then(|id| self.names.origin(id)) {
            description.add("Program", &origin.program);
            description.add("Op", &origin.op);
            for part in &origin.parts {
                description.add("Built in", self.build_site(part));
            }
        }
    }

    fn build_site(&self, part: &OriginPart) -> String {
        let path = self.names.build_scopes.path(self.names.build_scope(part.scope)).join("/");
        let pieces =
            [path, part.tag.clone(), source_line(&part.file, part.line).unwrap_or_default()];
        pieces.into_iter().filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join(" · ")
    }
}

impl Description<'_> {
    /// Adds a fact, unless it is empty.
    fn add(&mut self, name: &'static str, value: impl Into<String>) {
        let value = value.into();
        if !value.is_empty() {
            self.facts.push((name, value));
        }
    }

    fn add_shape(&mut self, shape: Shape) {
        for (name, [x, y, z]) in [("Grid", shape.grid), ("Block", shape.block)] {
            if x != 0 {
                self.add(name, format!("{x} × {y} × {z}"));
            }
        }
        if shape.registers != 0 {
            self.add("Registers", shape.registers.to_string());
        }
        if shape.shared_bytes != 0 {
            self.add("Shared memory", format!("{} B", shape.shared_bytes));
        }
    }

    fn add_transfer(&mut self, direction: Direction, host_memory: HostMemory) {
        let direction = match direction {
            Direction::Unknown => "",
            Direction::HostToDevice => "host to device",
            Direction::DeviceToHost => "device to host",
            Direction::DeviceToDevice => "within the device",
            Direction::HostToHost => "within the host",
            Direction::Peer => "between devices",
        };
        let host_memory = match host_memory {
            HostMemory::Unknown => "",
            HostMemory::Pageable => "pageable",
            HostMemory::Pinned => "pinned",
            HostMemory::Unified => "unified",
        };
        self.add("Direction", direction);
        self.add("Host memory", host_memory);
    }
}

/// `file:line`, as far as it is known.
pub(crate) fn source_line(file: &str, line: u32) -> Option<String> {
    match (file, line) {
        ("", _) => None,
        (_, 0) => Some(file.to_owned()),
        _ => Some(format!("{file}:{line}")),
    }
}

fn cut(name: &str) -> String {
    let excess = name.char_indices().nth(MAX_LABEL_CHARS);
    excess.map_or_else(|| name.to_owned(), |(at, _)| format!("{}…", &name[..at]))
}
