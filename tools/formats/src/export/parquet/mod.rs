//! Parquet tables, as `FOLDER/TABLE/rank=N/*.parquet`.
//!
//! A rank's files depend on that rank alone: scopes are written as paths and times since the Unix
//! epoch. So the nodes of a job can each export into one shared folder.

mod rows;
mod table;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use kernscope_model::join::Job;
use kernscope_trace::{Device, Source, Thread};

use self::table::{Schema, Table};
use super::process::ProcessView;
use super::timeline::{self, Slice, SliceKind, SliceWriter};
use super::{Error, OutputFile, Result};

/// The queries that are written beside the tables.
const QUERIES: [(&str, &str); 3] = [
    ("duckdb_views.sql", include_str!("sql/duckdb_views.sql")),
    ("scope_tree.sql", include_str!("sql/scope_tree.sql")),
    ("stragglers.sql", include_str!("sql/stragglers.sql")),
];

/// Writes the job's ranks into `folder`. Other ranks there stay, and an earlier export of the same
/// trace is replaced.
pub fn write(job: &Job, sources: &[&dyn Source], folder: &Path) -> Result {
    let partitions = partitions(job, folder)?;
    timeline::write(job, sources, &mut Tables { partitions, open: None })?;
    for (name, query) in QUERIES {
        let mut file = OutputFile::create(&folder.join("sql").join(name))?;
        file.write_all(query.as_bytes())?;
        file.commit()?;
    }
    Ok(())
}

/// Where one process's files go.
struct Partition<'a> {
    folder: &'a Path,
    rank: u32,
    /// It identifies the process.
    file: String,
}

impl Partition<'_> {
    fn rank_folder(&self, table: &str) -> PathBuf {
        self.folder.join(table).join(format!("rank={}", self.rank))
    }

    fn table<const N: usize>(&self, schema: &'static Schema<N>) -> Result<Table<N>> {
        Table::create(&self.rank_folder(schema.name).join(&self.file), schema)
    }

    /// Writes a table, even an empty one, so that a query of it never fails.
    fn fill<T, const N: usize>(
        &self,
        schema: &'static Schema<N>,
        items: impl IntoIterator<Item = T>,
        push: impl Fn(&mut Table<N>, T) -> Result,
    ) -> Result {
        let mut table = self.table(schema)?;
        items.into_iter().try_for_each(|item| push(&mut table, item))?;
        table.commit()
    }
}

/// By process. Another run's files under one of the ranks would be added to this run's by every
/// query, so they are an error.
fn partitions<'a>(job: &Job, folder: &'a Path) -> Result<Vec<Partition<'a>>> {
    let mut all = Vec::new();
    for processes in job.processes.chunk_by(|a, b| a.rank == b.rank) {
        let (rank, first) = (processes[0].rank, all.len());
        for (place, joined) in processes.iter().enumerate() {
            let file = format!("part-{}-{}-{place}.parquet", joined.start_ns, joined.process.pid);
            all.push(Partition { folder, rank, file });
        }
        let ours = &all[first..];
        let present =
            fs::read_dir(ours[0].rank_folder(rows::OPS.name)).into_iter().flatten().flatten();
        let mut names = present.filter_map(|entry| entry.file_name().into_string().ok());
        if names.any(|name| name.ends_with(".parquet") && ours.iter().all(|ours| ours.file != name))
        {
            return Err(Error::RankTaken { folder: folder.into(), rank });
        }
    }
    Ok(all)
}

struct Tables<'a> {
    partitions: Vec<Partition<'a>>,
    /// The current process's `ranges` and `calls`.
    open: Option<(Table<11>, Table<11>)>,
}

impl SliceWriter for Tables<'_> {
    const STREAMS: bool = false;
    const PROJECTION: bool = false;

    fn open(&mut self, view: &ProcessView<'_>) -> Result {
        let partition = &self.partitions[view.index];
        self.open = Some((partition.table(&rows::RANGES)?, partition.table(&rows::CALLS)?));
        Ok(())
    }

    fn end(&mut self, view: &ProcessView<'_>, slice: &Slice<'_>) -> Result {
        let Some((ranges, calls)) = &mut self.open else { return Ok(()) };
        match slice.kind {
            SliceKind::Call(call) => rows::call(calls, view, &call, slice.duration_ns()),
            _ => rows::range_kind(slice)
                .map_or(Ok(()), |kind| rows::range(ranges, view, slice, kind)),
        }
    }

    fn close(&mut self, view: &ProcessView<'_>) -> Result {
        let Some((ranges, calls)) = self.open.take() else { return Ok(()) };
        let (part, joined) = (&self.partitions[view.index], view.joined);
        // `ops` claims the rank, so it comes first.
        part.fill(&rows::OPS, joined.ops(), |table, op| rows::op(table, view, op))?;
        ranges.commit()?;
        calls.commit()?;

        let totals = rows::totals(view);
        let scopes =
            joined.scopes.nodes().zip(&totals).skip(1).filter(|(_, totals)| totals.is_used);
        part.fill(&rows::SCOPES, scopes, |table, (node, totals)| {
            rows::scope(table, view, node, totals)
        })?;
        let steps = joined.shown_steps(&view.job.filter);
        part.fill(&rows::STEPS, steps, |table, (_, step)| rows::step(table, view, step))?;
        let changes =
            joined.memory_changes().filter(|c| joined.selection.contains(c.record.time_ns));
        part.fill(&rows::MEMORY, changes, |table, change| rows::memory(table, view, &change))?;
        part.fill(&rows::COUNTERS, view.counter_levels(), |table, level| {
            rows::counter(table, view, level)
        })?;
        // IDs have gaps, which the join fills with defaults.
        let threads =
            (0..joined.threads.len()).filter(|&id| joined.threads[id] != Thread::default());
        part.fill(&rows::THREADS, threads, |table, index| rows::thread(table, view, index))?;
        let devices = joined.device_ids().filter(|&id| {
            joined.devices[id.index()] != Device::default() || joined.device_ops(id).len() > 0
        });
        part.fill(&rows::DEVICES, devices, |table, id| rows::device(table, view, id))?;
        part.fill(&rows::LOSSES, &joined.losses, |table, (cause, &count)| {
            rows::loss(table, cause, count)
        })?;
        part.fill(&rows::PROCESSES, [view], rows::process)
    }
}
