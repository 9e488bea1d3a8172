//! Adding up declared work, so that nothing counts twice.

use kernscope_trace::{DataType, Work};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Joined, ScopeNode};
use crate::table::slot;
use crate::timeline::Declared;

/// A sum of declared work.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct WorkTotals {
    /// FLOPs, bytes and items, each `None` if nothing declared it. A day on one GPU overflows a `u64`.
    pub amounts: [Option<u128>; 3],
    /// A bit for the code of each type that the FLOPs are of.
    data_types: u16,
}

impl From<Work> for WorkTotals {
    #[inline]
    fn from(work: Work) -> Self {
        let amounts = work.amounts().map(|amount| amount.map(u128::from));
        Self { amounts, data_types: u16::from(amounts[0].is_some()) << work.data_type() as u8 }
    }
}

impl WorkTotals {
    /// Whether nothing was declared.
    pub fn is_none(&self) -> bool {
        self.amounts == [None; 3]
    }

    /// The type of the FLOPs, or `None` if they have several.
    pub fn data_type(&self) -> Option<DataType> {
        let code = self.data_types.trailing_zeros();
        (self.data_types.count_ones() <= 1).then(|| DataType::from_code(code.into()))
    }

    /// Adds other work.
    #[inline]
    pub fn add(&mut self, other: &Self) {
        for (sum, amount) in self.amounts.iter_mut().zip(other.amounts) {
            if let Some(amount) = amount {
                *sum = Some(sum.unwrap_or(0).saturating_add(amount));
            }
        }
        self.data_types |= other.data_types;
    }

    /// Each amount of this or, where it has none, of `children`.
    fn or(mut self, children: &Self) -> Self {
        let unknown = 1 << DataType::Unknown as u8;
        if self.amounts[0].is_none() || self.data_types == unknown && children.amounts[0].is_some()
        {
            self.data_types = children.data_types;
        }
        for (own, sum) in self.amounts.iter_mut().zip(children.amounts) {
            *own = own.or(sum);
        }
        self
    }
}

/// What the host declared, by scope.
#[derive(Debug, Default)]
pub(super) struct HostWork {
    added: Vec<WorkTotals>,
    withdrawn: Vec<WorkTotals>,
}

impl HostWork {
    #[inline]
    pub fn add(&mut self, declared: &Declared) {
        let table = if declared.withdrawn { &mut self.withdrawn } else { &mut self.added };
        slot(table, declared.scope.index()).add(&declared.work.into());
    }

    /// By scope. An amount that was all taken back was never declared.
    #[inline]
    fn remaining(&self) -> Vec<WorkTotals> {
        let mut remaining = self.added.clone();
        for (totals, withdrawn) in remaining.iter_mut().zip(&self.withdrawn) {
            for (sum, amount) in totals.amounts.iter_mut().zip(withdrawn.amounts) {
                if let Some(amount) = amount {
                    *sum = sum.filter(|&sum| sum > amount).map(|sum| sum - amount);
                }
            }
            if totals.amounts[0].is_none() {
                totals.data_types = 0;
            }
        }
        remaining
    }
}

/// A declaration that the operations of a group carry, and the scope that it counts in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ReplayedWork {
    pub scope: ScopeNode,
    pub id: u64,
    pub work: Work,
}

/// By group of operations. Most processes have none.
pub(super) type GroupWork = FxHashMap<usize, Vec<ReplayedWork>>;

impl Joined {
    /// By node of [`scopes`](Self::scopes), what each scope itself declared within the filter, on the
    /// host and through the ops of programs. It is empty if nothing was declared.
    #[inline]
    pub fn declared_work(&self) -> Vec<WorkTotals> {
        let mut own = self.host_work.remaining();
        if !self.group_work.is_empty() {
            // One launch's operations may be on several streams and devices.
            let mut counted = FxHashSet::default();
            for op in self.ops() {
                let backend = self.devices[op.device().index()].backend;
                let launch = op.launch().map(|launch| launch.correlation).or(op.correlation());
                for replayed in self.group_work.get(&op.group()).into_iter().flatten() {
                    if counted.insert((backend, launch, replayed)) {
                        slot(&mut own, replayed.scope.index()).add(&replayed.work.into());
                    }
                }
            }
        }
        if !own.is_empty() {
            own.resize(self.scopes.nodes().len(), WorkTotals::default());
        }
        for (node, totals) in self.scopes.nodes().zip(&mut own) {
            if !self.selection.chooses(node) {
                *totals = WorkTotals::default();
            }
        }
        own
    }

    /// Turns [`declared_work`](Self::declared_work) into each scope's work: what it declares, or else
    /// the sum over its children. The three amounts are treated separately.
    #[inline]
    pub fn roll_up(&self, declared: &[WorkTotals]) -> Vec<WorkTotals> {
        let mut rolled = vec![WorkTotals::default(); declared.len()];
        for node in self.scopes.nodes().take(declared.len()).skip(1).rev() {
            let totals = declared[node.index()].or(&rolled[node.index()]);
            rolled[node.index()] = totals;
            rolled[self.scopes.parent(node).index()].add(&totals);
        }
        rolled
    }

    /// The work of the whole process.
    #[inline]
    pub fn total_work(&self) -> WorkTotals {
        self.roll_up(&self.declared_work()).first().copied().unwrap_or_default()
    }
}
