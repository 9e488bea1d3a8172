//! Finds the traces in a folder, among whatever else is there.

use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::error::{Error, Problem};
use super::format::Format;

/// How profilers end their files' names. A name never decides what is read, only whether a file
/// that can't be read is worth a word.
const TRACE_ENDINGS: [&str; 6] =
    [".kscope", "trace.json", ".json.gz", ".xplane.pb", ".sqlite", ".nsys-rep"];

#[derive(Default)]
pub(super) struct Found {
    pub traces: Vec<(PathBuf, Format)>,
    /// Files that look meant as traces, and can't be read.
    pub unreadable: Vec<Error>,
}

/// Searches `root` and the folders in it, in the order of their names.
pub(super) fn search(root: &Path) -> Result<Found, Error> {
    let mut found = Found::default();
    let mut visited = FxHashSet::default();
    let mut pending = vec![root.to_owned()];
    while let Some(folder) = pending.pop() {
        if !visited.insert(folder.canonicalize().unwrap_or_else(|_| folder.clone())) {
            continue;
        }
        match entries(&folder) {
            Ok(paths) => {
                pending.extend(paths.iter().rev().filter(|path| path.is_dir()).cloned());
                found.add_files(paths.into_iter().filter(|path| path.is_file()).collect());
            }
            Err(error) => found.unreadable.push(Problem::Io(error).at(&folder)),
        }
    }
    if found.traces.is_empty() {
        return Err(found
            .unreadable
            .into_iter()
            .next()
            .unwrap_or_else(|| Problem::NoTraces.at(root)));
    }
    Ok(found)
}

/// All but the hidden ones, such as a notebook's checkpoints or a copy in progress.
fn entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

impl Found {
    /// Takes the files of one folder, sorted.
    fn add_files(&mut self, files: Vec<PathBuf>) {
        let mut traces: Vec<(PathBuf, Format)> = Vec::new();
        for path in &files {
            let has_extension = |wanted| path.extension().is_some_and(|found| found == wanted);
            // What `gunzip -k` and `nsys export` leave behind.
            if has_extension("gz")
                && traces.iter().any(|(twin, _)| *twin == path.with_extension(""))
                || has_extension("nsys-rep")
                    && files.binary_search(&path.with_extension("sqlite")).is_ok()
            {
                continue;
            }
            match Format::of(path) {
                Ok(format) => traces.push((path.clone(), format)),
                Err(problem) if is_worth_a_word(path, &problem) => {
                    self.unreadable.push(problem.at(path))
                }
                Err(_) => {}
            }
        }
        // JAX and TensorFlow write each run twice: as an XSpace, and as JSON for a viewer.
        #[cfg(all(feature = "kineto", feature = "xspace-import"))]
        if traces.iter().any(|&(_, format)| format == Format::XSpace) {
            traces.retain(|(path, format)| {
                *format != Format::Kineto || !super::kineto::is_foreign(path)
            });
        }
        self.traces.extend(traces);
    }
}

fn is_worth_a_word(path: &Path, problem: &Problem) -> bool {
    match problem {
        Problem::NsysReport => true,
        Problem::NoEvents | Problem::NotNsight => false,
        _ => TRACE_ENDINGS.iter().any(|ending| path.to_string_lossy().ends_with(ending)),
    }
}
