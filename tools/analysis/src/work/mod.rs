//! Work and its rates: what scopes declare, and what follows from the shapes of PyTorch's operators.
//!
//! | Module | Job |
//! |---|---|
//! | `declared` | The rates of scopes that declare work |
//! | `arguments`, `formulas` | An operator's recorded arguments, and the work that they imply |
//! | `runs` | Each run of such an operator, with the device operations under it |
//! | `shapes`, `collectives` | The report's rows for those runs |
//! | `rates` | Rates, and their share of a device's peak |

mod arguments;
mod collectives;
pub(crate) mod declared;
mod formulas;
mod rates;
mod runs;
mod shapes;

use kernscope_model::join::ScopeNode;

pub use self::collectives::CollectiveRow;
pub(crate) use self::rates::serialize_amount;
pub use self::rates::{PeakRate, PeakRow, Rates, Roof};
pub(crate) use self::runs::{ProcessRuns, read as read_runs};
pub use self::shapes::{ShapeRow, WorkRow};
use crate::Report;
use crate::job_summary::JobSummary;
use crate::stats::sum;

/// Work of one process that has a roof, for the finding to choose from.
pub(crate) struct UnderRoof {
    pub process: usize,
    pub scope: ScopeNode,
    /// What it is, as the subject of a sentence.
    pub subject: String,
    /// A sentence with more detail, or nothing.
    pub detail: String,
    pub time_ns: u64,
    pub roof: Roof,
    /// The groups of its operations.
    pub groups: Vec<usize>,
}

/// Fills in the report's rates and its rows of work, from what [`read_runs`] has found.
pub(crate) fn add_to(
    report: &mut Report,
    summary: &JobSummary<'_>,
    runs: &[ProcessRuns<'_>],
) -> Vec<UnderRoof> {
    let declared = declared::add_to(report, summary);
    let (work, under_roof) = shapes::rows(summary, runs);
    report.work = work;
    report.collectives = collectives::rows(runs);
    let with_work = runs.iter().flat_map(|process| &process.runs).map(|run| run.sum_ns);
    report.modelled_device_ns = sum(with_work.chain([declared.modelled_ns]));
    if !report.work.is_empty() || report.scopes.iter().any(|row| row.flops.or(row.bytes).is_some())
    {
        report.peaks = rates::peak_rows(summary);
    }
    declared.under_roof.into_iter().chain(under_roof).collect()
}
