//! Putting a graph together.

use kernscope_trace::{Source, SourceError, ThreadId};

use super::graph::{Graph, Point, ProcessGraph, Thread, WaitKind};
use super::handoffs::{self, Handoffs};
use super::{collectives, cpu_kernels, launches, streams, turns, unknown, waits};
use crate::join::{Job, Joined};
use crate::table::slot;

impl<'a> Graph<'a> {
    /// The dependencies of a job. `is_communication` tells a communication kernel by its name.
    ///
    /// The `sources` are read again only for a process in which several threads have ranges, or in
    /// which a thread may have waited for a device without a record.
    pub fn new(
        job: &'a Job,
        sources: &[&dyn Source],
        is_communication: impl Fn(&str) -> bool,
    ) -> Result<Self, SourceError> {
        let mut processes: Vec<_> = job.processes.iter().map(ProcessGraph::new).collect();
        for graph in &mut processes {
            turns::add(graph);
            graph.unknown = unknown::intervals(graph);
            graph.communicates = collectives::classify(graph, &is_communication);
        }
        let found = job.timelines(sources, |process| Handoffs::new(&processes[process]))?;
        let found: Vec<_> = found.into_iter().map(|(at, found)| (at, found.finish())).collect();
        for (process, links) in found {
            handoffs::add(&mut processes[process], links);
        }
        processes.iter_mut().for_each(ProcessGraph::connect_ends);
        let collectives = collectives::find(&mut processes);
        Ok(Self { processes, collectives })
    }
}

impl<'a> ProcessGraph<'a> {
    /// The edges between a process's calls and operations, without those between its threads.
    pub fn new(joined: &'a Joined) -> Self {
        let mut graph = Self {
            joined,
            streams: Vec::new(),
            threads: threads(joined),
            main: ThreadId(0),
            helpers: Vec::new(),
            causes: Vec::new(),
            unknown: Vec::new(),
            communicates: Vec::new(),
        };
        let (numbers, stream_of_group) = streams::collect(&mut graph);
        cpu_kernels::find_threads(&mut graph);
        graph.main = graph.choose_main();
        launches::add(&mut graph);
        waits::add(&mut graph, numbers);
        streams::infer_edges(&mut graph, &stream_of_group);
        graph.sort_waits();
        graph
    }

    /// From a thread's first range or call to its last. `None` if it has no range and launched
    /// nothing, like a thread that only polls events, or if it runs a stream's kernels.
    fn activity(&self, thread: ThreadId) -> Option<(i64, i64)> {
        let calls = &self.threads[thread.index()].calls;
        let ranges = self.joined.thread_log.extent(thread);
        if self.threads[thread.index()].runs_stream
            || ranges.is_none() && !calls.iter().any(|&call| self.call(call).has_ops)
        {
            return None;
        }
        let calls = calls.first().zip(calls.last());
        let calls =
            calls.map(|(&first, &last)| (self.call(first).start_ns, self.call(last).end_ns()));
        ranges.into_iter().chain(calls).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    /// The thread that marks the first step, or else the one that is active for longest. A thread of
    /// XLA's pool comes last.
    fn choose_main(&self) -> ThreadId {
        if let Some(step) = self.joined.steps.first() {
            return step.thread;
        }
        let threads = (0..self.threads.len() as u32).rev().map(ThreadId);
        let length = |&thread: &ThreadId| {
            let active = self.activity(thread).map(|(first, last)| last.abs_diff(first));
            let is_users = active.is_some() && !self.is_xla_worker(thread);
            (is_users, active, !self.threads[thread.index()].calls.is_empty())
        };
        threads.max_by_key(length).unwrap_or_default()
    }

    /// Has the main thread start every other thread, and wait for everything at the end.
    fn connect_ends(&mut self) {
        self.sort_waits();
        let (start_ns, end_ns) = (self.joined.start_ns, self.joined.end_ns);
        let idle_from = self.activity(self.main).map_or(start_ns, |(_, last_ns)| last_ns);
        let mut last = Vec::new();
        for thread in (0..self.threads.len() as u32).map(ThreadId) {
            let Some((first_ns, last_ns)) = self.activity(thread) else { continue };
            if thread == self.main {
                continue;
            }
            // If the trace cuts both threads off, neither waited for the other.
            let is_cut_off = last_ns == end_ns && idle_from == end_ns;
            if !is_cut_off && !self.is_in_cpu_kernel(last_ns) {
                last.push(Point::Host(thread, last_ns));
            }
            if self.threads[thread.index()].waits.first().is_none_or(|w| w.kind != WaitKind::Fork) {
                let cause = Point::Host(self.main, first_ns);
                self.add_wait(thread, (start_ns, first_ns), WaitKind::Fork, [cause]);
            }
        }
        for stream in 0..self.streams.len() as u32 {
            let latest = self.stream_ops(stream).max_by_key(|(_, op)| op.end_ns);
            last.extend(latest.map(|(at, _)| Point::Op(at)));
        }
        let waited_until = self.threads[self.main.index()].waits.last().map(|wait| wait.end_ns);
        let idle_from = idle_from.max(waited_until.unwrap_or(start_ns)).min(end_ns);
        // What follows the last cause is the main thread's own work.
        let done_ns = last.iter().map(|&point| self.time_of(point)).fold(idle_from, i64::max);
        self.add_wait(self.main, (idle_from, done_ns.min(end_ns)), WaitKind::Join, last);
        self.sort_waits();
        self.move_forks_out_of_waits();
    }

    /// A thread that is waiting gives out no work, so it did that before it began to wait.
    fn move_forks_out_of_waits(&mut self) {
        let waits = self.threads.iter().flat_map(|thread| &thread.waits);
        for fork in waits.filter(|wait| wait.kind == WaitKind::Fork) {
            if let Point::Host(owner, time_ns) = &mut self.causes[fork.causes.start as usize] {
                let waits = &self.threads[owner.index()].waits;
                let next = waits.get(waits.partition_point(|wait| wait.end_ns <= *time_ns));
                *time_ns = next.map_or(*time_ns, |wait| wait.start_ns.min(*time_ns));
            }
        }
    }
}

/// Every thread, with its calls.
fn threads(joined: &Joined) -> Vec<Thread> {
    let mut threads = Vec::new();
    threads.resize_with(
        joined.threads.len().max(joined.thread_log.thread_count()).max(1),
        Thread::default,
    );
    for index in 0..joined.call_count() {
        slot(&mut threads, joined.call_at(index).thread.index()).calls.push(index as u32);
    }
    for thread in &mut threads {
        thread.calls.shrink_to_fit();
        thread.calls.sort_unstable_by_key(|&index| {
            let call = joined.call_at(index as usize);
            (call.start_ns, call.duration_ns)
        });
    }
    threads
}
