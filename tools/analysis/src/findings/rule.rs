//! The rules, and what is true of each.

use serde::Serialize;

/// What a finding is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// Kernels take less time to run than to launch.
    TinyKernels,
    /// A device waits for the host.
    IdleGap,
    /// The host waits for a device, which then has nothing to do.
    BlockingSync,
    /// Launched work waits for something that wasn't recorded.
    QueuedWork,
    /// Copies go through pageable memory.
    PageableCopy,
    /// Some steps take far longer than the rest.
    SlowStep,
    /// Communication runs while no compute does.
    ExposedCommunication,
    /// One rank holds the others up.
    Straggler,
    /// An allocation failed, or a device is nearly full.
    MemoryPressure,
    /// A first launch loads or compiles code.
    FirstLaunch,
    /// A framework compiles the program.
    Compilation,
    /// Launches returned errors.
    FailedLaunch,
    /// The driver moves pages of unified memory.
    PageMigration,
    /// Long kernels have too few blocks to fill the device.
    SmallGrid,
    /// Work runs far below the peak of its device.
    BelowRoof,
    /// A kernel's record covers later kernels of its stream.
    OverlongKernel,
    /// Power or heat held a GPU's clock down while kernels ran.
    Throttled,
    /// A numbered scope takes far longer than its siblings.
    OutlierScope,
    /// A device is hardly used, and not for gaps between its operations.
    HostBound,
    /// A PyTorch program that computes on the CPU spends much time outside its operators.
    BetweenOperators,
    /// Much wall time lies outside every scope.
    UnscopedTime,
    /// Much device time has no scope.
    Unattributed,
}

impl Rule {
    /// The name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::TinyKernels => "tiny-kernels",
            Self::IdleGap => "idle-gap",
            Self::BlockingSync => "blocking-sync",
            Self::QueuedWork => "queued-work",
            Self::PageableCopy => "pageable-copy",
            Self::SlowStep => "slow-step",
            Self::ExposedCommunication => "exposed-communication",
            Self::Straggler => "straggler",
            Self::MemoryPressure => "memory-pressure",
            Self::FirstLaunch => "first-launch",
            Self::Compilation => "compilation",
            Self::FailedLaunch => "failed-launch",
            Self::PageMigration => "page-migration",
            Self::SmallGrid => "small-grid",
            Self::BelowRoof => "below-roof",
            Self::OverlongKernel => "overlong-kernel",
            Self::Throttled => "throttled",
            Self::OutlierScope => "outlier-scope",
            Self::HostBound => "host-bound",
            Self::BetweenOperators => "between-operators",
            Self::UnscopedTime => "unscoped-time",
            Self::Unattributed => "unattributed",
        }
    }

    /// Whether the rule rests only on records that are there, and never on the lack of any. Only
    /// such a rule can be trusted on a file that is cut off.
    pub(super) fn holds_with_records_missing(self) -> bool {
        matches!(
            self,
            Self::Compilation
                | Self::FailedLaunch
                | Self::MemoryPressure
                | Self::OverlongKernel
                | Self::PageMigration
                | Self::PageableCopy
                | Self::Throttled
        )
    }

    /// Whether the rule says why a device had little to do.
    pub(super) fn explains_idle_time(self) -> bool {
        matches!(
            self,
            Self::BlockingSync
                | Self::Compilation
                | Self::FirstLaunch
                | Self::IdleGap
                | Self::QueuedWork
                | Self::TinyKernels
                | Self::UnscopedTime
        )
    }
}

impl Serialize for Rule {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
