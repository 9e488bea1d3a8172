//! This process's identity and rank, and the file names that follow from them.

use std::env;
use std::path::{Path, PathBuf};

use kernscope_trace::Process;

use crate::mode::ENABLED;
use crate::{clock, platform};

/// `kernscope run` sets this to the time at which it starts the program, by [`clock::now_ns`]. A
/// trace that began later belongs to the same run, so no other process of the run replaces it.
pub const RUN_START_VARIABLE: &str = "KERNSCOPE_RUN_START_NS";

/// The rank, local rank and world size variables of torchrun, Open MPI, MPICH and Slurm. The
/// launcher nearest to the process comes first: torchrun may itself run under Slurm.
const LAUNCHERS: [[&str; 3]; 4] = [
    ["RANK", "LOCAL_RANK", "WORLD_SIZE"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS"],
];

/// The path of the program's executable, or an empty one.
pub fn executable() -> PathBuf {
    // `/proc` may not be mounted, and names the loader if the program was started through that.
    let is_loader = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-linux"))
    };
    let known = env::current_exe().ok().filter(|path| !is_loader(path));
    known.or_else(platform::started_path).unwrap_or_default()
}

/// This process, as a trace that begins now describes it.
pub fn describe() -> Process {
    let number = |name| env::var(name).ok()?.trim().parse().ok();
    let mut launchers = LAUNCHERS.iter().map(|names| names.map(number));
    let [rank, local_rank, world_size] =
        launchers.find(|[rank, local_rank, _]| rank.or(*local_rank).is_some()).unwrap_or_default();
    let program = executable();
    Process {
        pid: std::process::id().into(),
        name: program.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        host: platform::host_name(),
        rank,
        local_rank,
        world_size,
        start_ns: clock::now_ns(),
        producer: concat!("kernscope ", env!("CARGO_PKG_VERSION")).into(),
        clock: clock::choice().name.into(),
        imported: false,
        annotations_off: !ENABLED,
        ..Process::default()
    }
}

/// `pattern` with this process's `{pid}`, `{rank}` and `{host}`. With no launcher, the rank is 0.
pub fn expand_path(pattern: &Path) -> PathBuf {
    let process = describe();
    let expand = |part: &str| {
        part.replace("{pid}", &process.pid.to_string())
            .replace("{rank}", &process.rank.unwrap_or(0).to_string())
            .replace("{host}", &process.host)
    };
    pattern
        .iter()
        .map(|part| part.to_str().map_or_else(|| part.to_owned(), |part| expand(part).into()))
        .collect()
}

/// A name beside `path`: `run.TAG.kscope` for `run.kscope`.
pub fn tagged_path(path: &Path, tag: &str) -> PathBuf {
    path.with_extension(tag).with_added_extension(path.extension().unwrap_or_default())
}
