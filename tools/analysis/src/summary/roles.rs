//! Which processes of a job are its ranks, and what to call the others.
//!
//! Only ranks are compared with each other. Test binaries, a data loader's workers and the images of
//! a process that called `exec` do different work, so none of them is a straggler.

use kernscope_model::join::Joined;
use kernscope_trace::Process;

use crate::names::is_communication;

/// Whether `joined`, which is one of `job`, is a rank.
pub(crate) fn is_rank<'a>(joined: &Joined, job: impl IntoIterator<Item = &'a Joined>) -> bool {
    let process = &joined.process;
    // Other tools write a file for each rank. A process with no name has only its number.
    if process.imported || process.name.is_empty() {
        return true;
    }
    let mut others = job.into_iter().filter(|other| !std::ptr::eq(*other, joined));
    if process.rank.is_some() {
        // A child inherits its parent's variables. Of those that claim one rank, the one that gives
        // the device the most work is the rank, or else the first.
        let claim = |it: &Joined| (it.ops().count(), std::cmp::Reverse(it.process.start_ns));
        return !others.any(|other| {
            (other.process.rank, &other.process.host) == (process.rank, &process.host)
                && claim(other) > claim(joined)
        });
    }
    // No launcher numbered it, as none does under `torch.multiprocessing.spawn`.
    others.any(|other| other.process.name == process.name && other.process.host != process.host)
        || communicates(joined)
}

fn communicates(joined: &Joined) -> bool {
    let mut is_seen = vec![false; joined.group_count()];
    joined
        .ops()
        .any(|op| !std::mem::replace(&mut is_seen[op.group()], true) && is_communication(op.name()))
}

/// What the text calls `joined`: `rank 3`, or else `train (pid 4242)`.
pub(crate) fn label(joined: &Joined, is_rank: bool) -> String {
    let Process { name, pid, .. } = &joined.process;
    if is_rank { format!("rank {}", joined.rank) } else { format!("{name} (pid {pid})") }
}
