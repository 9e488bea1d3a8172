//! The parts of a report that need the dependencies and the host's timeline. They share one pass.

use kernscope_model::dependencies::Graph;
use kernscope_model::join::ScopeNode;
use kernscope_model::parallel::side_by_side;
use kernscope_model::timeline::{OperatorRun, Visitor};
use kernscope_trace::{Source, SourceError, ThreadId};

use crate::critical_path::{HostScopes, HostTimes, PathTracer, SegmentVisitor};
use crate::findings::blame::QueryVisitor;
use crate::findings::host_side::HostRules;
use crate::findings::queued::queued_work;
use crate::job_summary::JobSummary;
use crate::stats::length;
use crate::text::format::{plural, time};
use crate::{Finding, Report};

/// An operation that seems to start this long before its launch is worth a note.
const NOTED_SKEW_NS: u64 = 10_000;

/// Gives the report its critical paths, and returns the findings about gaps and waits.
pub(crate) fn explain<'a>(
    summary: &JobSummary<'a>,
    graph: &Graph<'a>,
    report: &mut Report,
    sources: &[&dyn Source],
    visit: Option<SegmentVisitor<'_>>,
) -> Result<Vec<Finding>, SourceError> {
    let (mut rules, tracer) = side_by_side(
        || HostRules::new(summary, graph, report),
        || match visit {
            Some(visit) => PathTracer::new(summary, graph, &[], visit),
            None => PathTracer::new(summary, graph, &report.steps, &mut |_, _| {}),
        },
    );
    let visitor = |process| {
        let (scopes, queries) = (tracer.visitor(process), rules.visitor(process));
        let has_scopes = summary.processes[process].joined.scopes.nodes().len() > 1;
        (has_scopes || queries.has_queries()).then_some(Both { scopes, queries })
    };
    let ((without_gaps, skew), visitors) = side_by_side(
        || (rules.replay_without_gaps(), skew_note(summary)),
        || summary.job.timelines(sources, visitor),
    );

    let mut hosts = vec![HostTimes::new(); summary.processes.len()];
    for (process, Both { scopes, queries }) in visitors? {
        hosts[process] = scopes.times;
        rules.answer(process, queries);
    }
    let mut found = rules.finish(without_gaps);
    for (index, process) in summary.processes.iter().enumerate() {
        let (path_ns, delays) = tracer.delays(index);
        found.extend(queued_work(process, path_ns, &delays));
    }
    report.critical_paths = tracer.finish(&hosts);
    for (path, process) in report.critical_paths.iter_mut().zip(&report.processes) {
        path.bound_by = process.recorded(path.causes).bound_by();
    }
    copy_to_scope_rows(summary, report);
    report.notes.extend(skew);
    Ok(found)
}

fn copy_to_scope_rows(summary: &JobSummary<'_>, report: &mut Report) {
    let mut by_node = vec![0; summary.scopes.nodes().len()];
    for scope in report.longest_path().iter().flat_map(|path| &path.scopes) {
        by_node[scope.path.node_index()] = scope.ns;
    }
    for row in &mut report.scopes {
        row.critical_ns = by_node[row.path.node_index()];
    }
}

fn skew_note(summary: &JobSummary<'_>) -> Option<String> {
    let ops = summary.job.processes.iter().flat_map(|joined| joined.ops());
    let early = ops.filter_map(|op| Some(length(op.start_ns()?, op.launch()?.start_ns)));
    let (count, most_ns) = (early.filter(|&early_ns| early_ns >= NOTED_SKEW_NS))
        .fold((0, 0), |(count, most_ns), early_ns| (count + 1, early_ns.max(most_ns)));
    (count > 0).then(|| {
        format!(
            "The device's clock is skewed: {} seemed to start up to {} before being launched. Gaps and the critical path may be off by as much.",
            plural(count, "operation"),
            time(most_ns),
        )
    })
}

struct Both<'s, 'a> {
    scopes: HostScopes<'s>,
    queries: QueryVisitor<'a>,
}

impl Visitor for Both<'_, '_> {
    #[inline]
    fn current(&mut self, thread: ThreadId, scope: ScopeNode, start_ns: i64, end_ns: i64) {
        self.scopes.current(thread, scope, start_ns, end_ns);
        self.queries.current(thread, scope, start_ns, end_ns);
    }

    fn operator(&mut self, run: &OperatorRun) {
        self.queries.operator(run);
    }
}
