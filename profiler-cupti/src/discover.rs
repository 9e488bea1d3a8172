//! Finds CUPTI where users have it, and tells whether another profiler is attached.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use crate::sys::Driver;
use crate::version::Version;

const PATH_VARIABLE: &str = "KERNSCOPE_CUPTI_PATH";
const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";
const FILE_PREFIX: &str = "libcupti.so";
const OLDEST_MAJOR: u32 = 11;
/// Assumed when there is no driver to ask.
const NEWEST_MAJOR: u32 = 13;
/// The last major version that traces devices older than Turing, such as the V100.
const LAST_MAJOR_FOR_OLD_DEVICES: u32 = 12;

/// Where a toolkit or a conda environment keeps CUPTI. `*` stands for the rest of a name.
const IN_TOOLKIT: [&str; 4] = ["extras/CUPTI/lib64", "lib64", "lib", "targets/*/lib"];
/// Where a Python installation keeps NVIDIA's wheels: `cuda_cupti` up to CUDA 12, then `cu13`.
const IN_PYTHON: [&str; 2] =
    ["lib/python*/site-packages/nvidia/cu*/lib", "local/lib/python*/dist-packages/nvidia/cu*/lib"];

/// What a CUPTI has to be compatible with. The default is for a machine with no driver.
#[derive(Debug, Default, Clone, Copy)]
pub struct Requirements {
    /// The newest CUDA that the driver supports, as `1000 * major + 10 * minor`.
    pub driver_version: Option<u32>,
    /// Whether some devices, and whether all of them, are too old for CUPTI 13.
    has_old_devices: bool,
    has_only_old_devices: bool,
}

impl Requirements {
    /// Those of `driver` and, if it is initialised, of its devices.
    pub fn of(driver: &Driver) -> Self {
        let devices = driver.device_count().unwrap_or(0);
        let capabilities = (0..devices).filter_map(|at| driver.device(at).compute_capability);
        let old = capabilities.filter(|it| *it < Version::MIN_COMPUTE_CAPABILITY_OF_13).count();
        Self {
            driver_version: driver.version(),
            has_old_devices: old > 0,
            has_only_old_devices: old > 0 && old == devices as usize,
        }
    }

    /// Those of `driver`, which can't be asked about its devices yet.
    pub(crate) fn of_driver_alone(driver: &Driver) -> Self {
        Self { driver_version: driver.version(), ..Self::default() }
    }

    fn driver_major(self) -> u32 {
        self.driver_version.map_or(NEWEST_MAJOR, |version| version / 1000)
    }

    /// The newest major version of CUPTI that suits the driver and every device.
    pub(crate) fn preferred_major(self) -> u32 {
        let limit = if self.has_old_devices { LAST_MAJOR_FOR_OLD_DEVICES } else { u32::MAX };
        self.driver_major().min(limit)
    }

    /// The major versions to try, best first. Those that trace only some devices come last.
    fn majors(self) -> Vec<u32> {
        let mut majors: Vec<_> = (OLDEST_MAJOR..=self.preferred_major()).rev().collect();
        if !self.has_only_old_devices {
            majors.extend((self.preferred_major() + 1..=self.driver_major()).rev());
        }
        majors
    }
}

/// One place that was searched.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    /// What led there.
    pub why: &'static str,
    /// The file or folder.
    pub path: PathBuf,
    /// The CUPTI libraries in it.
    pub found: Vec<PathBuf>,
}

/// The outcome of a search.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Search {
    /// Every place, in order.
    pub places: Vec<Place>,
    /// The libraries to try, best first.
    pub candidates: Vec<PathBuf>,
    /// Bare names to give the dynamic loader, when no candidate loads.
    pub loader_names: Vec<PathBuf>,
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

/// The entries of `folder` whose names begin with `prefix`, last name first.
fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = listing.map(|e| e.path()).filter(|p| is_named(p, prefix)).collect();
    paths.sort_unstable_by(|a, b| b.cmp(a));
    paths
}

fn expand(root: &Path, pattern: &str) -> Vec<PathBuf> {
    pattern.split('/').fold(vec![root.to_owned()], |paths, part| match part.strip_suffix('*') {
        Some(prefix) => paths.iter().flat_map(|path| entries(path, prefix)).collect(),
        None => paths.iter().map(|path| path.join(part)).collect(),
    })
}

/// The files that this process has mapped, whose names begin with `prefix`.
pub fn loaded(prefix: &str) -> Vec<PathBuf> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let paths = maps.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    let mut paths: Vec<_> = paths.filter(|path| is_named(path, prefix)).collect();
    paths.dedup();
    paths
}

/// The installation that `program` on `PATH` belongs to, as named and with links resolved.
fn prefixes_of(program: &str) -> Vec<PathBuf> {
    let path = variable("PATH").unwrap_or_default();
    // A relative entry would load a library from wherever the program happens to run.
    let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
    let named = folders.map(|folder| folder.join(program)).find(|file| file.is_file());
    let resolved = named.as_ref().and_then(|file| file.canonicalize().ok());
    named.iter().chain(&resolved).filter_map(|file| Some(file.parent()?.parent()?.into())).collect()
}

/// The CUDA major version in a name like `libcupti.so.12`. Toolkits also have the library under
/// its own release number, `libcupti.so.2024.1.1`, and under no number.
fn major(library: &Path) -> Option<u32> {
    let version = library.file_name()?.to_str()?.strip_prefix(FILE_PREFIX)?.strip_prefix('.')?;
    version.split('.').next()?.parse().ok().filter(|major| *major < 2000)
}

fn place(why: &'static str, path: PathBuf, patterns: &[&str]) -> Place {
    let folders = patterns.iter().flat_map(|pattern| expand(&path, pattern));
    let found = folders.flat_map(|folder| entries(&folder, FILE_PREFIX)).collect();
    Place { why, path, found }
}

fn installations() -> Vec<Place> {
    let mut places: Vec<Place> = Vec::new();
    let mut look = |why, roots: Vec<PathBuf>, patterns: &[&str]| {
        for root in roots {
            let place = place(why, root, patterns);
            if !places.iter().any(|seen| seen.path == place.path && seen.found == place.found) {
                places.push(place);
            }
        }
    };
    let named = |name| Vec::from_iter(variable(name));
    let runtimes = loaded("libcudart.so");
    let beside = runtimes.iter().filter_map(|library| library.parent().map(Path::to_owned));
    let patterns =
        ["", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64", "../../cuda_cupti/lib"];
    look("beside libcudart", beside.collect(), &patterns);
    let library_path = variable("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = env::split_paths(&library_path).filter(|folder| !folder.as_os_str().is_empty());
    look("LD_LIBRARY_PATH", folders.collect(), &[""]);
    for name in ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"] {
        look(name, named(name), &IN_TOOLKIT);
    }
    look("VIRTUAL_ENV", named("VIRTUAL_ENV"), &IN_PYTHON);
    look("CONDA_PREFIX", named("CONDA_PREFIX"), &[&IN_TOOLKIT[..], &IN_PYTHON].concat());
    look("nvcc's toolkit", prefixes_of("nvcc"), &IN_TOOLKIT);
    // Under pyenv the program is a shim, and the installations lie beside it.
    let pyenv = format!("versions/*/{}", IN_PYTHON[0]);
    look("python3's wheels", prefixes_of("python3"), &[IN_PYTHON[0], IN_PYTHON[1], &pyenv]);
    look(
        "the user's wheels",
        Vec::from_iter(variable("HOME").map(|h| h.join(".local"))),
        &IN_PYTHON,
    );
    let mut usual = vec![PathBuf::from("/usr/local/cuda"), PathBuf::from("/opt/cuda")];
    usual.extend(entries(Path::new("/usr/local"), "cuda-"));
    look("usual toolkit", usual, &IN_TOOLKIT);
    places
}

/// Looks for a CUPTI that meets `requirements`. It loads nothing.
pub fn search(requirements: Requirements) -> Search {
    let only = |place: Place| Search {
        candidates: place.found.clone(),
        places: vec![place],
        loader_names: Vec::new(),
    };
    if let Some(path) = variable(PATH_VARIABLE) {
        // What the user names is never swapped for something else, even when it doesn't load.
        let mut named = place(PATH_VARIABLE, path.clone(), &[&[""], &IN_TOOLKIT[..]].concat());
        if named.found.is_empty() {
            named.found.push(if path.exists() { Path::new(".").join(path) } else { path });
        }
        return only(named);
    }
    // Two copies of CUPTI in one process would compete for the driver's hooks.
    let mapped =
        Place { why: "already loaded", path: "/proc/self/maps".into(), found: loaded(FILE_PREFIX) };
    if !mapped.found.is_empty() {
        return only(mapped);
    }

    let places: Vec<_> = [mapped].into_iter().chain(installations()).collect();
    let found = || places.iter().flat_map(|place| &place.found);
    let of_major = |wanted| found().filter(move |library| major(library) == Some(wanted));
    // An unnumbered name counts only where no numbered one says that the folder's CUPTI is too new.
    let numbered_beside = |library: &Path| {
        found().any(|other| other.parent() == library.parent() && major(other).is_some())
    };
    let majors = requirements.majors().into_iter();
    let unnumbered = found().filter(|library| !numbered_beside(library));
    let candidates = majors.clone().flat_map(of_major).chain(unnumbered).cloned().collect();
    let suffix = |major| if major == OLDEST_MAJOR { "11.8".to_owned() } else { format!("{major}") };
    let loader_names =
        majors.map(|major| format!("{FILE_PREFIX}.{}", suffix(major)).into()).collect();
    Search { places, candidates, loader_names }
}

/// The Nsight tool that runs this process, if it is one that takes CUPTI.
pub(crate) fn attached_nsight() -> Option<String> {
    let set = |name| variable(name).is_some();
    if set("NV_COMPUTE_PROFILER_PERFWORKS_DIR") {
        return Some("Nsight Compute".to_owned());
    }
    // Without the injection, nsys traces something other than CUDA.
    (set("NSYS_PROFILING_SESSION_ID") && injected_tool().is_some()).then(|| "Nsight Systems".into())
}

/// The library that the driver loads into this process, unless it is that of `kernscope run`.
fn injected_tool() -> Option<PathBuf> {
    let ours = variable(kernscope_core::injection::LIBRARY_VARIABLE);
    variable(INJECTION_VARIABLE).filter(|tool| Some(tool) != ours.as_ref())
}

/// Whether NVTX ranges go to CUPTI, as they must for XLA's kernels to get their ops' names.
pub(crate) fn is_nvtx_tool_cupti() -> bool {
    variable("NVTX_INJECTION64_PATH").is_some_and(|path| is_named(&path, FILE_PREFIX))
}

/// The tool that the driver has been told to load into this process.
pub fn attached_tool() -> Option<String> {
    attached_nsight().or_else(|| Some(injected_tool()?.display().to_string()))
}
