//! Each scope's declared work, and the time that its rates are over.

use kernscope_trace::{DeviceKind, OpKind};

use super::{Joined, WorkTotals};

/// Which time a rate is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RateTime {
    /// The time of operations on this kind of device.
    Device(DeviceKind),
    /// Host time, for work that launched nothing.
    Host,
    /// The time alive of a movable range that no thread entered.
    Alive,
}

impl RateTime {
    /// The name that reports and exports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Device(_) => "device",
            Self::Host => "host",
            Self::Alive => "alive",
        }
    }
}

/// The work and the times of a scope, with its children.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct ScopeWork {
    /// What the scope itself declared.
    pub own: WorkTotals,
    /// That, or else the sum over its children.
    pub total: WorkTotals,
    times: Times,
    alive_ns: u64,
}

/// The times that a scope passes on to its parent.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
struct Times {
    /// Whether it gave a device anything to do, timed or not.
    launched: bool,
    accelerator_ns: u64,
    cpu_ns: u64,
    host_ns: u64,
}

impl Times {
    fn add(&mut self, other: Self) {
        self.launched |= other.launched;
        self.accelerator_ns = self.accelerator_ns.saturating_add(other.accelerator_ns);
        self.cpu_ns = self.cpu_ns.saturating_add(other.cpu_ns);
        self.host_ns = self.host_ns.saturating_add(other.host_ns);
    }
}

impl ScopeWork {
    /// Adds another scope, or the same scope of another process.
    pub fn add(&mut self, other: &Self) {
        self.own.add(&other.own);
        self.total.add(&other.total);
        self.times.add(other.times);
        self.alive_ns = self.alive_ns.saturating_add(other.alive_ns);
    }

    /// The time that its rates are over, which is never 0.
    ///
    /// It is `None` if the scope's launches have no time, since its host time is then only that of
    /// launching. A GPU's time is never added to that of a stream on the host.
    pub fn time(&self) -> Option<(RateTime, u64)> {
        let Times { launched, accelerator_ns, cpu_ns, host_ns } = self.times;
        let candidates = if launched {
            let [accelerator, cpu] =
                [DeviceKind::Accelerator, DeviceKind::Cpu].map(RateTime::Device);
            [(accelerator, accelerator_ns), (cpu, cpu_ns)]
        } else {
            [(RateTime::Host, host_ns), (RateTime::Alive, self.alive_ns)]
        };
        candidates.into_iter().find(|&(_, time_ns)| time_ns > 0 && !self.total.is_none())
    }

    /// FLOPs, bytes and items a second, over [`time`](Self::time).
    pub fn rates(&self) -> [Option<f64>; 3] {
        let time_ns = self.time().map(|(_, time_ns)| time_ns as f64);
        self.total.amounts.map(|amount| Some(amount? as f64 * 1e9 / time_ns?))
    }
}

impl Joined {
    /// By node of [`scopes`](Self::scopes), within the filter. It is empty if nothing was declared.
    /// A scope that the filter folds away has no work of its own to show.
    pub fn scope_work(&self) -> Vec<ScopeWork> {
        let own = self.declared_work();
        if own.is_empty() {
            return Vec::new();
        }
        let start = |(own, total)| ScopeWork { own, total, ..ScopeWork::default() };
        let mut all: Vec<_> = own.iter().copied().zip(self.roll_up(&own)).map(start).collect();
        let kinds: Vec<_> = self.device_ids().map(|device| self.device_kind(device)).collect();
        for op in self.ops().filter(|op| op.kind() != OpKind::Envelope) {
            let times = &mut all[op.scope().index()].times;
            let sum_ns = match kinds[op.device().index()] {
                DeviceKind::Accelerator => &mut times.accelerator_ns,
                DeviceKind::Cpu => &mut times.cpu_ns,
            };
            *sum_ns = sum_ns.saturating_add(op.duration_ns().unwrap_or(0));
            times.launched = true;
        }
        for call in self.calls().filter(|call| call.kind.expects_op() || call.has_ops) {
            all[call.scope.index()].times.launched = true;
        }
        for node in self.scopes.nodes().skip(1).rev() {
            let (scope, host) = (&mut all[node.index()], &self.host[node.index()]);
            scope.times.add(Times { host_ns: host.self_ns, ..Times::default() });
            scope.alive_ns = host.alive_ns;
            let times = scope.times;
            if self.selection.fold(node) != node {
                *scope = ScopeWork::default();
            }
            all[self.scopes.parent(node).index()].times.add(times);
        }
        all
    }
}
