//! Refusing a job whose paths are out of all proportion to its files.
//!
//! A trace stores a path as a parent and one name, but JSON, CSV and the exports write it in full
//! in each row. So a file of a few kilobytes, with one long name above many scopes or with one
//! very deep chain, can stand for gigabytes of output.

use kernscope_trace::SourceError;

use super::{Job, Joined, NodeId, ScopeTree};

/// Written in full, a job's paths may take this many bytes...
const FREE_BYTES: u64 = 64 << 20;
/// ...plus this many for each row that has a path.
const BYTES_PER_ROW: u64 = 4 << 10;
/// What a name costs beyond its own bytes: a separator, or quotes and an indent.
const BYTES_PER_NAME: u64 = 16;

#[derive(Default)]
struct PathSizes {
    rows: u64,
    bytes: u64,
    deepest: u32,
    longest_name: usize,
}

impl PathSizes {
    fn add_process(&mut self, joined: &Joined, depth: Option<u32>) {
        let scopes = self.add_tree(&joined.scopes, |node| joined.selection.keeps_scope(node));
        let operators = &joined.operators;
        self.add_tree(operators, |node| depth.is_none_or(|depth| operators.depth(node) <= depth));
        self.add_tree(&joined.functions, |_| true);
        let built = self.add_tree(&joined.build_scopes, |_| true);
        // Each kernel lists its scopes and its build scopes.
        for group in joined.groups.iter().filter(|group| joined.selection.chooses(group.scope)) {
            self.add_row(scopes[group.scope.index()]);
            let origin = group.description.origin.and_then(|id| joined.origin(id));
            for part in origin.into_iter().flat_map(|origin| &origin.parts) {
                self.add_row(built[joined.build_scope(part.scope).index()]);
            }
        }
    }

    /// Adds a row for each node that is kept, and returns the size of every node's path.
    fn add_tree<N: NodeId>(
        &mut self,
        tree: &ScopeTree<N>,
        is_kept: impl Fn(N) -> bool,
    ) -> Vec<u64> {
        let mut sizes = vec![0];
        for node in tree.nodes().skip(1) {
            let (name, file) = (tree.name(node).len(), tree.site(node).file.len());
            sizes.push(sizes[tree.parent(node).index()] + BYTES_PER_NAME + name as u64);
            if is_kept(node) {
                self.add_row(sizes[node.index()] + file as u64);
                self.deepest = self.deepest.max(tree.depth(node));
            }
            self.longest_name = self.longest_name.max(name).max(file);
        }
        sizes
    }

    fn add_row(&mut self, bytes: u64) {
        self.rows += 1;
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

/// Checks the paths that the job's filter keeps.
pub(super) fn check_path_sizes(job: &Job) -> Result<(), SourceError> {
    let mut sizes = PathSizes::default();
    for joined in &job.processes {
        sizes.add_process(joined, job.filter.depth);
    }
    let limit = FREE_BYTES + BYTES_PER_ROW * sizes.rows;
    if sizes.bytes <= limit {
        return Ok(());
    }
    Err(format!(
        "the scopes' paths would take {} MB to write out, and the limit for this job is {} MB. \
         The deepest has {} levels, and the longest name {} bytes. Fold the deeper scopes with \
         --depth N",
        sizes.bytes / 1_000_000,
        limit / 1_000_000,
        sizes.deepest,
        sizes.longest_name,
    )
    .into())
}
