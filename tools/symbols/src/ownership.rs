//! Decides whether a frame is the user's, a library's or the system's.
//!
//! A source file's path says most, so it is used where there is debug information. Without it, a Rust
//! function is the user's if its crate has `main` or is a local package in `Cargo.lock`.

use std::path::Path;

use kernscope_trace::FrameKind::{self, Library, System, User};
use rustc_hash::FxHashSet;

use crate::name::{Language, Name};

/// The starts of the names of binaries that are the system's: the C library, drivers, interpreters,
/// and kernscope's own.
const SYSTEM_BINARIES: [&str; 19] = [
    "_ctypes.",
    "ld-linux",
    "libOpenCL.",
    "libc.",
    "libcuda.",
    "libcupti",
    "libdl.",
    "libffi",
    "libgcc_s",
    "libgomp",
    "libkernscope",
    "libm.",
    "libnvidia-",
    "libpthread",
    "libpython",
    "libstd-",
    "libstdc++",
    "linux-vdso",
    "python",
];
const INSTALLED_FOLDERS: [&str; 5] = ["/bin/", "/lib/", "/lib64/", "/sbin/", "/usr/"];
/// Folders under `/usr` in which containers' images keep the user's own program.
const USERS_FOLDERS: [&str; 2] = ["/usr/local/", "/usr/src/"];

/// The standard library, and the schedulers whose frames say nothing of the work that they run.
const SYSTEM_CRATES: [&str; 21] = [
    "",
    "__rustc",
    "alloc",
    "compiler_builtins",
    "core",
    "crossbeam_deque",
    "crossbeam_epoch",
    "hashbrown",
    "kernscope",
    "kernscope_core",
    "kernscope_cubecl",
    "kernscope_cupti",
    "kernscope_opencl",
    "kernscope_stacks",
    "kernscope_tracing",
    "kernscope_xla",
    "rayon",
    "rayon_core",
    "std",
    "test",
    "tokio",
];
const SYSTEM_SOURCES: [&str; 12] = [
    "/rustc/",
    "/rust/deps/",
    "/lib/rustlib/",
    "/include/c++/",
    "/usr/include/",
    "/sysdeps/",
    "/profiler-core/src/",
    "/profiler-cupti/src/",
    "/kernscope-core-",
    "/rayon-1.",
    "/rayon-core-",
    "/tokio-1.",
];
const LIBRARY_SOURCES: [&str; 5] =
    ["/registry/src/", "/git/checkouts/", "/vendor/", "/site-packages/", "/include/"];

/// What is known of a whole binary.
#[derive(Debug, Default)]
pub struct Ownership {
    pub is_system: bool,
    /// Whether it is an executable that isn't part of the operating system.
    pub is_users_program: bool,
    /// Whether its `main` is Rust's.
    is_rust_program: bool,
    users_crates: FxHashSet<String>,
}

impl Ownership {
    /// `main_crate` is the crate whose `main` the binary has, if any.
    pub fn new(path: &Path, main_crate: Option<String>) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_in = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
        let is_rust_program = main_crate.is_some();
        let is_system =
            !is_rust_program && SYSTEM_BINARIES.iter().any(|start| name.starts_with(start));
        let is_installed = is_in(&INSTALLED_FOLDERS) && !is_in(&USERS_FOLDERS);
        let is_library = name.ends_with(".so") || name.contains(".so.");
        let mut users_crates = local_packages(path);
        users_crates.extend(main_crate);
        Self {
            is_system,
            is_users_program: !is_system && !is_installed && !is_library,
            is_rust_program,
            users_crates,
        }
    }

    /// `file` is empty where there is no debug information.
    pub fn kind(&self, name: &Name, file: &str) -> FrameKind {
        if self.is_system || name.function.is_empty() {
            return System;
        }
        match &name.language {
            Language::Rust(of) => match self.of_crate(of) {
                Library if !file.is_empty() => of_rust_file(file),
                kind => kind,
            },
            Language::RustMethod(of_type, of_trait) => {
                let kinds = [self.of_crate(of_type), self.of_crate(of_trait)];
                let is_ours =
                    |name: &String| name.starts_with("kernscope") && self.of_crate(name) == System;
                if !file.is_empty() && !is_ours(of_type) {
                    of_rust_file(file)
                } else {
                    kinds[0].min(kinds[1])
                }
            }
            Language::Unknown if file.ends_with(".rs") => of_rust_file(file),
            Language::Unknown | Language::Cpp => self.of_c(name, file),
        }
    }

    fn of_crate(&self, name: &str) -> FrameKind {
        if SYSTEM_CRATES.contains(&name) {
            System
        } else if self.users_crates.contains(name) {
            User
        } else {
            Library
        }
    }

    fn of_c(&self, name: &Name, file: &str) -> FrameKind {
        let function = name.function.as_str();
        let is_glue =
            ["_start", "__", "libcudart_static_"].iter().any(|start| function.starts_with(start))
                || self.is_rust_program && function == "main";
        let is_standard = matches!(name.module.split("::").next(), Some("std" | "__gnu_cxx"));
        // `nvcc` links the CUDA runtime into the program.
        let is_cuda_runtime =
            function.strip_prefix("cuda").is_some_and(|rest| rest.starts_with(char::is_uppercase));
        let is_users = match file {
            "" => self.is_users_program && !self.is_rust_program,
            // A vendor's library may have debug information, but its sources aren't here.
            _ => self.is_users_program || Path::new(file).is_file(),
        };
        match of_file(file) {
            _ if is_glue || is_standard => System,
            Some(kind) => kind,
            None if is_users && !is_cuda_runtime => User,
            None => Library,
        }
    }
}

fn of_file(file: &str) -> Option<FrameKind> {
    let is_in = |folders: &[&str]| folders.iter().any(|folder| file.contains(folder));
    if is_in(&SYSTEM_SOURCES) { Some(System) } else { is_in(&LIBRARY_SOURCES).then_some(Library) }
}

fn of_rust_file(file: &str) -> FrameKind {
    of_file(file).unwrap_or(User)
}

/// The crates of the packages that have no `source` in the nearest `Cargo.lock` above the binary,
/// or else above the current folder.
fn local_packages(binary: &Path) -> FxHashSet<String> {
    let here = std::env::current_dir().unwrap_or_default();
    let mut folders = binary.ancestors().skip(1).chain(here.ancestors());
    let lock = folders.find_map(|folder| std::fs::read_to_string(folder.join("Cargo.lock")).ok());
    local_packages_in(&lock.unwrap_or_default())
}

fn local_packages_in(lock: &str) -> FxHashSet<String> {
    let local = lock.split("[[package]]").filter(|package| !package.contains("\nsource = "));
    let name = |package: &str| {
        let name = package.lines().find_map(|line| line.strip_prefix("name = "))?;
        Some(name.trim().trim_matches('"').replace('-', "_"))
    };
    local.filter_map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCK: &str = "version = 4\n\n[[package]]\nname = \"my-layers\"\nversion = \"0.1.0\"\n\n\
        [[package]]\nname = \"candle-core\"\nversion = \"0.9.1\"\nsource = \"registry+x\"\n";

    fn rust(of: &str) -> Name {
        Name { function: "f".into(), language: Language::Rust(of.into()), ..Name::default() }
    }

    fn rust_program() -> Ownership {
        let mut ownership = Ownership::new(Path::new("/srv/train"), Some("train".into()));
        ownership.users_crates.extend(local_packages_in(LOCK));
        ownership
    }

    #[test]
    fn without_debug_information_the_lock_file_tells_the_users_crates_from_dependencies() {
        let kinds = ["train", "my_layers", "candle_core", "core", "rayon_core"]
            .map(|of| rust_program().kind(&rust(of), ""));
        assert_eq!(kinds, [User, User, Library, System, System]);
        assert_eq!(rust_program().kind(&Name::of("main"), ""), System);
    }

    #[test]
    fn a_method_belongs_to_whoever_wrote_its_file() {
        let language = Language::RustMethod("train".into(), "core".into());
        let method = Name { language, ..rust("") };
        let files =
            ["src/main.rs", "/rustc/abc/library/core/src/iter.rs", "/c/registry/src/a/b.rs", ""];
        assert_eq!(
            files.map(|file| rust_program().kind(&method, file)),
            [User, System, Library, User]
        );
    }

    #[test]
    fn a_c_program_is_the_users_and_what_it_loads_is_not() {
        let kind = |path, symbol| Ownership::new(Path::new(path), None).kind(&Name::of(symbol), "");
        assert_eq!(kind("/srv/solver", "main"), User);
        assert_eq!(kind("/srv/heat.solver", "main"), User);
        assert_eq!(kind("/srv/solver", "_start"), System);
        assert_eq!(kind("/srv/solver", "cudaLaunchKernel"), Library);
        assert_eq!(kind("/opt/cuda/libcublas.so.13", "cublasSgemm_v2"), Library);
        assert_eq!(kind("/usr/lib/libcuda.so.580.1", "cuLaunchKernel"), System);
        assert_eq!(kind("/opt/env/bin/python3.12", "Py_RunMain"), System);
    }
}
