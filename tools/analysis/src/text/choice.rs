//! Which tree the text shows: the user's scopes, else their functions, else modules and operators.

use kernscope_trace::Producer;

use super::{TextOptions, TimeBasis};
use crate::automatic::is_automatic;
use crate::stats::{add, ratio};
use crate::{Report, ScopeRow};

/// In an import, the user's scopes give way to their functions if they hold less than this share of
/// the device's time and of the host's.
const MIN_SCOPED_SHARE: f64 = 0.10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tree {
    Scopes,
    /// The scopes, with the framework's modules and operators among them.
    Operators,
    Functions,
}

impl Report {
    /// Whether the text shows the functions by default, because they say more than the scopes.
    pub fn leads_with_functions(&self) -> bool {
        self.most_telling_tree() == Tree::Functions
    }

    /// The tree to show, and a sentence that says why if nobody asked for it.
    pub(super) fn tree_for(&self, options: &TextOptions) -> (Tree, Option<&'static str>) {
        if options.functions {
            return (Tree::Functions, None);
        } else if options.operators && !self.operators.is_empty() {
            return (Tree::Operators, None);
        } else if options.scopes || options.operators {
            return (Tree::Scopes, None);
        }
        let tree = self.most_telling_tree();
        let reason = match tree {
            Tree::Scopes => None,
            Tree::Operators => {
                Some("The trace has no user scopes, so these are the framework's operators.")
            }
            Tree::Functions if self.has_own_scopes() => {
                Some("Your scopes hold little of the time (--scopes), so these are your functions.")
            }
            Tree::Functions if self.scopes.is_empty() => None,
            Tree::Functions => Some("The trace has no user scopes, so these are your functions."),
        };
        (tree, reason)
    }

    fn most_telling_tree(&self) -> Tree {
        let has_functions = self.functions.iter().any(|row| !row.library);
        let has_scopes = self.has_own_scopes();
        let may_give_way = has_functions && self.is_from_framework() && !self.by_scope;
        // XLA's operators are the events of its runtime, and its automatic scopes name its programs.
        let has_programs = self.attribution.program.ops > 0 && !self.scopes.is_empty();
        if has_scopes && !(may_give_way && self.scoped_share() < MIN_SCOPED_SHARE) {
            Tree::Scopes
        } else if has_functions || self.sampled.is_some() && !self.functions.is_empty() {
            Tree::Functions
        } else if self.operators.is_empty() || has_programs {
            Tree::Scopes
        } else {
            Tree::Operators
        }
    }

    /// Whether the trace is of a framework that makes scopes by itself.
    pub(super) fn is_from_framework(&self) -> bool {
        let frameworks = [Producer::PyTorch, Producer::Xla].map(Producer::name);
        self.processes.iter().any(|process| frameworks.contains(&&*process.producer))
    }

    pub(crate) fn has_own_scopes(&self) -> bool {
        self.own_scopes().next().is_some()
    }

    /// The scopes that the user wrote, other than steps.
    fn own_scopes(&self) -> impl Iterator<Item = &ScopeRow> {
        let is_from_framework = self.is_from_framework();
        self.scopes.iter().filter(move |row| {
            let is_step = self.steps.iter().any(|series| series.path == row.path);
            !(is_step || is_from_framework && is_automatic(&row.path))
        })
    }

    /// The share of the device's time or of the host's, whichever is larger, in the user's scopes.
    fn scoped_share(&self) -> f64 {
        let basis = TimeBasis::new(self.totals.all);
        let (mut device_ns, mut host_ns) = (0, 0);
        let mut outermost: Option<&ScopeRow> = None;
        for row in self.own_scopes() {
            if outermost.is_none_or(|outer| !row.path.starts_with(&outer.path)) {
                outermost = Some(row);
                add(&mut device_ns, basis.main_ns(row.device_ns, row.cpu_ns));
                add(&mut host_ns, row.host_ns);
            }
        }
        ratio(device_ns, basis.total_ns).max(ratio(host_ns, self.wall_ns))
    }
}
