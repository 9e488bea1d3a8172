//! Which processes of a job are its ranks, and what to call the others.
//!
//! Only ranks are compared with each other. Test binaries, a data loader's workers and the images of
//! a process that called `exec` do different work, so none of them is a straggler.

use kernscope_trace::Process;

use crate::join::Joined;
use crate::text::{demangle, without_groups};

/// Whether `joined`, which is one of `job`, is a rank.
pub fn is_rank<'a>(joined: &Joined, job: impl IntoIterator<Item = &'a Joined>) -> bool {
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

/// What reports and exports call `joined`: `rank 3`, or else `train (pid 4242)`.
pub fn label(joined: &Joined, is_rank: bool) -> String {
    let Process { name, pid, .. } = &joined.process;
    if is_rank { format!("rank {}", joined.rank) } else { format!("{name} (pid {pid})") }
}

/// Whether a kernel of this name moves data between ranks.
pub fn is_communication(name: &str) -> bool {
    const LIBRARIES: [&str; 10] = [
        "crossdevicereduce",
        "customallreduce",
        "deepep",
        "msccl",
        "nccl",
        "nvshmem",
        "pplx",
        "rccl",
        "rocshmem",
        "userbuffers",
    ];
    const COLLECTIVES: [&str; 7] = [
        "all2all",
        "allgather",
        "allreduce",
        "alltoall",
        "collectivepermute",
        "reducescatter",
        "sendrecv",
    ];
    /// DeepEP's inner namespaces, which are all that some tools keep of its kernels' names.
    const NAMESPACES: [&str; 2] = ["internode", "intranode"];
    /// Kernels of those libraries that only prepare metadata on one device.
    const LOCAL_KERNELS: [&str; 1] = ["get_dispatch_layout"];

    // Template arguments and parameters name types, which say nothing of what the kernel does.
    let bare = without_groups(&demangle(name)).replace("<unnamed>::", "").to_ascii_lowercase();
    let function = bare.split('<').next().unwrap_or_default();
    let words: Vec<_> = function.split(['_', '-', ':', ' ']).collect();
    let is_named = (0..words.len()).any(|first| {
        let letters = words[first..words.len().min(first + 3)].concat();
        LIBRARIES
            .iter()
            .chain(&COLLECTIVES)
            .chain(&NAMESPACES)
            .any(|name| letters.starts_with(name))
    });
    is_named && !LOCAL_KERNELS.iter().any(|local| function.ends_with(local))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collectives_are_told_from_reductions() {
        for name in [
            "ncclDevKernel_Generic(ncclDevComm*)",
            "all-reduce.3",
            "multimem_all_reduce",
            "void deep_ep::internode::dispatch<false, 8>(int4*)",
            "_ZN7deep_ep9intranode7combineEPi",
            "internode_ll::combine<7168>",
        ] {
            assert!(is_communication(name), "{name}");
        }
        for name in [
            "small_reduce",
            "reduce_kernel",
            "void copy<ncclHalf>(int)",
            "moe::dispatch(ncclComm*)",
            "deep_ep::layout::get_dispatch_layout<256>()",
        ] {
            assert!(!is_communication(name), "{name}");
        }
    }
}
