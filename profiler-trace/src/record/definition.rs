//! The things that other records refer to.

use std::fmt;

use super::{BackendId, BuiltWork, ScopeId, StackId};

/// The process that a trace is of.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Process {
    /// The operating system's ID, or 0 if unknown.
    pub pid: u64,
    /// The program's name.
    pub name: String,
    /// The machine's name.
    pub host: String,
    /// The rank in a distributed job.
    pub rank: Option<u32>,
    /// The rank among the job's processes on this machine.
    pub local_rank: Option<u32>,
    /// The number of ranks in the job.
    pub world_size: Option<u32>,
    /// When recording began.
    pub start_ns: i64,
    /// What made the trace, such as `kernscope 0.1.0`, `kineto`, `nsight` or `xspace`.
    pub producer: String,
    /// The host clock, such as `tsc` or `os`.
    pub clock: String,
    /// Whether the trace comes from another tool's format, where inference is on by default.
    pub imported: bool,
    /// Whether the program was built with feature `off`.
    pub annotations_off: bool,
    /// The name of the imported file, if it is cut off. Foreign files are not in time order, so an
    /// unknown amount is then missing from any part of the timeline. `.kscope` doesn't store this.
    pub truncated_file: Option<String>,
    /// The starts and ends of the intervals between an import's captures, in time order. What the
    /// process did in them is unknown. `.kscope` doesn't store them.
    pub unrecorded: Vec<(i64, i64)>,
}

/// One name in a path, and where it was written.
#[derive(Debug, Default, Clone, PartialEq, Eq, Hash)]
pub struct Site {
    /// The name, without its index. It may hold any character.
    pub name: String,
    /// What tells instances apart: `3` in `layer[3]`, or `*` past the site's budget.
    pub index: Option<String>,
    /// The colour, as `0xRRGGBB`.
    pub color: Option<u32>,
    /// The NVTX domain. Empty for the default one.
    pub domain: String,
    /// The NVTX category. Empty for none.
    pub category: String,
    /// The Rust module. Empty if unknown.
    pub module: String,
    /// The source file. Empty if unknown.
    pub file: String,
    /// The source line, or 0.
    pub line: u32,
    /// Whose name this is.
    pub kind: SiteKind,
}

/// The name as a path shows it: `layer[3]`. Sites that print alike are one row of a report.
impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.index.as_ref().map_or(Ok(()), |index| write!(f, "[{index}]"))
    }
}

coded_enum! {
    /// Whose name a [`Site`] is.
    SiteKind {
        /// The user's.
        #[default]
        User = 0,
        /// A framework operator's. Only [`Operator::scope`](super::Operator::scope) and
        /// [`Call::operator`](super::Call::operator) lead to such a site.
        Operator = 1,
    }
}

/// An op of a program that is built once and run many times: an XLA instruction, a graph node.
#[derive(Debug, Default, Clone, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The program's name. May be empty.
    pub program: String,
    /// The op's name. May be empty.
    pub op: String,
    /// Where the op was built: one part, or several if it was fused. An operation is charged to
    /// its launch scope plus the deepest common ancestor of these.
    pub parts: Vec<OriginPart>,
    /// The work that was declared around it. Each declaration counts once for each launch that has
    /// an operation with it, in the launch scope plus the declaration's own.
    pub work: Vec<BuiltWork>,
}

/// One of the places in which an [`Origin`] was built.
#[derive(Debug, Default, Clone, PartialEq, Eq, Hash)]
pub struct OriginPart {
    /// The build scope, relative to where the build began.
    pub scope: ScopeId,
    /// The source file. Empty if unknown.
    pub file: String,
    /// The source line, or 0.
    pub line: u32,
    /// The transforms unwrapped from a foreign name, such as `jvp` or `transpose(jvp)`.
    pub tag: String,
    /// The stack that built it, or [`StackId::ROOT`] if unknown.
    pub stack: StackId,
}

/// A host thread.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Thread {
    /// The operating system's ID, or 0 if unknown.
    pub os_id: u64,
    /// May be empty.
    pub name: String,
}

/// A source of device times, with correlation IDs of its own.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Backend {
    /// Where its times come from: `cupti`, `host`, `opencl`, `xla-cpu`, and so on.
    pub source: String,
    /// Why it records nothing, if it could not start.
    pub unavailable: Option<String>,
}

/// One device of one process, with one timing source.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Device {
    /// The back end that times it.
    pub backend: BackendId,
    /// The back end's number for it.
    pub ordinal: u32,
    /// Its name. May be empty.
    pub name: String,
    /// Its memory, if known.
    pub memory_bytes: Option<u64>,
    /// Anything else worth showing, such as `compute_capability`.
    pub properties: Vec<(String, String)>,
}

/// What sort of processor a device is. A share of device time never mixes the two.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DeviceKind {
    /// A GPU or any other processor beside the host's.
    #[default]
    Accelerator,
    /// The host's own CPU: a host stream, or XLA's CPU thunks.
    Cpu,
}

impl DeviceKind {
    /// The kind of the devices that a [`Backend::source`] times.
    pub fn of_source(source: &str) -> Self {
        if matches!(source, "host" | "xla-cpu") { Self::Cpu } else { Self::Accelerator }
    }
}
