//! The driver API, as far as tests need it. Handles are plain numbers, and nothing is freed unasked.

use crate::Fate;
use crate::sys::{call, raw, with_text};

#[track_caller]
fn succeed(name: &str, arguments: &[usize]) {
    assert_eq!(call(name, arguments), 0, "{name} failed");
}

/// Calls a function whose first parameter receives a handle.
#[track_caller]
fn make(name: &str, arguments: &[usize]) -> usize {
    let mut handle = 0_usize;
    succeed(name, &[&[&raw mut handle as usize], arguments].concat());
    handle
}

/// A device's primary context.
#[derive(Debug, Clone, Copy)]
pub struct Gpu {
    /// The device's ordinal.
    pub ordinal: usize,
    /// The `CUcontext`.
    pub context: usize,
}

impl Gpu {
    /// Retains the context, and makes it the calling thread's.
    pub fn open(ordinal: usize) -> Self {
        succeed("cuInit", &[0]);
        let gpu = Self { ordinal, context: make("cuDevicePrimaryCtxRetain", &[ordinal]) };
        gpu.bind();
        gpu
    }

    /// Makes the context the calling thread's.
    pub fn bind(self) {
        succeed("cuCtxSetCurrent", &[self.context]);
    }

    /// Releases the context. The last release destroys it.
    pub fn close(self) {
        succeed("cuDevicePrimaryCtxRelease_v2", &[self.ordinal]);
    }

    /// A new non-blocking stream.
    pub fn stream(self) -> Stream {
        self.create("cuStreamCreate", &[1], Stream)
    }

    /// Calls a function whose first parameter receives a handle or an address.
    pub fn create<T>(self, name: &str, arguments: &[usize], wrap: fn(usize) -> T) -> T {
        self.bind();
        wrap(make(name, arguments))
    }
}

/// A `CUfunction`.
#[derive(Debug, Clone, Copy)]
pub struct Kernel(pub usize);

impl Kernel {
    /// A kernel that occupies its stream for `duration_ns`.
    pub fn new(name: &str, duration_ns: u64, fate: Fate) -> Self {
        let arguments = |name| [name, duration_ns as usize, fate as usize];
        Self(with_text(name, |name| raw("fake_kernel", &arguments(name))))
    }
}

/// A `CUstream`.
#[derive(Debug, Clone, Copy)]
pub struct Stream(pub usize);

impl Stream {
    /// Launches `kernel` as a grid of 4 x 2 x 1 blocks of 128 threads, and returns the `CUresult`.
    pub fn try_launch(self, kernel: Kernel) -> u32 {
        call("cuLaunchKernel", &[kernel.0, 4, 2, 1, 128, 1, 1, 512, self.0])
    }

    /// Launches `kernel`.
    pub fn launch(self, kernel: Kernel) {
        assert_eq!(self.try_launch(kernel), 0, "the launch failed");
    }

    /// Launches a new, well-behaved kernel.
    pub fn run(self, name: &str, duration_ns: u64) {
        self.launch(Kernel::new(name, duration_ns, Fate::Runs));
    }

    /// Waits for the stream.
    pub fn synchronize(self) {
        succeed("cuStreamSynchronize", &[self.0]);
    }

    /// Destroys the stream. Its work goes on.
    pub fn destroy(self) {
        succeed("cuStreamDestroy_v2", &[self.0]);
    }

    /// Captures what `build` launches, in global mode. Fails if the capture was spoilt.
    pub fn capture(self, build: impl FnOnce()) -> Graph {
        succeed("cuStreamBeginCapture_v2", &[self.0, 0]);
        build();
        let mut graph = 0_usize;
        succeed("cuStreamEndCapture", &[self.0, &raw mut graph as usize]);
        Graph(graph)
    }

    /// Launches an executable graph.
    pub fn replay(self, executable: Graph) {
        succeed("cuGraphLaunch", &[executable.0, self.0]);
    }
}

/// A `CUgraph` or a `CUgraphExec`.
#[derive(Debug, Clone, Copy)]
pub struct Graph(pub usize);

impl Graph {
    /// A graph with no nodes.
    pub fn empty() -> Self {
        Self(make("cuGraphCreate", &[0]))
    }

    /// A copy of the graph.
    pub fn duplicate(self) -> Self {
        Self(make("cuGraphClone", &[self.0]))
    }

    /// Adds a copy of `child` as a node.
    pub fn embed(self, child: Self) {
        make("cuGraphAddChildGraphNode", &[self.0, 0, 0, child.0]);
    }

    /// An executable of the graph.
    pub fn instantiate(self) -> Self {
        Self(make("cuGraphInstantiateWithFlags", &[self.0, 0]))
    }

    /// Gives this executable the work of `graph`, and says whether their shapes matched.
    pub fn update(self, graph: Self) -> bool {
        call("cuGraphExecUpdate_v2", &[self.0, graph.0, 0]) == 0
    }

    /// Destroys a graph.
    pub fn destroy(self) {
        succeed("cuGraphDestroy", &[self.0]);
    }

    /// Destroys an executable.
    pub fn destroy_executable(self) {
        succeed("cuGraphExecDestroy", &[self.0]);
    }
}
