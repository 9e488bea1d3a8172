//! Reads traces: our own, Chrome traces such as PyTorch's, XSpaces, and exports of Nsight Systems.
//!
//! [`open`] finds the files and detects their formats by content. Reading an [`Input`] streams the
//! file into a compact model, and then sweeps each thread in time order to give every launch its
//! scope. From there on, an import is the same records as a live trace.

// Each importer uses only a part of what they share.
#![cfg_attr(not(feature = "import"), allow(dead_code))]

mod api;
mod append;
mod captures;
#[cfg(feature = "chrome-import")]
mod chrome;
mod content;
mod emit;
mod error;
mod folder;
mod format;
mod input;
mod limits;
mod model;
mod names;
#[cfg(feature = "nsight")]
mod nsight;
mod parts;
mod pipe;
mod pipeline;
mod progress;
mod python;
#[cfg(feature = "xspace-import")]
mod xspace;

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::error::Error;
pub use self::format::Format;
pub use self::input::Input;
pub use self::progress::Progress;

/// Turns files and folders into the inputs of one job, reading no more than their beginnings.
///
/// A file must be a trace. A folder must hold one, at any depth, and its other files are passed
/// over, as are our own exports where it has recordings. A file that is reached twice counts once.
/// Files that may be repeated captures of one process become one input, and so do the parts of a
/// rotated recording.
pub fn open(paths: &[impl AsRef<Path>]) -> Result<Vec<Input>, Error> {
    let budget = input::CacheBudget::default();
    let mut inputs = Vec::new();
    let mut notes = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        if path.is_dir() {
            let found = folder::search(path)?;
            inputs.extend(
                found.traces.into_iter().map(|(path, format)| Input::new(path, format, &budget)),
            );
            notes.extend(found.unreadable.iter().map(|error| format!("Left out {error}")));
            notes.extend(found.notes);
        } else {
            inputs.push(Input::open(path, &budget).map_err(|problem| problem.at(path))?);
        }
    }
    let mut seen = FxHashSet::default();
    inputs.retain(|input| input.path().canonicalize().map_or(true, |path| seen.insert(path)));
    let mut inputs = group_parts(group_captures(inputs));
    if let Some(first) = inputs.first_mut() {
        first.notes = notes;
    }
    Ok(inputs)
}

fn group_captures(inputs: Vec<Input>) -> Vec<Input> {
    if inputs.len() < 2 {
        return inputs;
    }
    let mut grouped: Vec<Input> = Vec::new();
    let mut groups = FxHashMap::default();
    for input in inputs {
        let is_file = input.path().is_file();
        let key = is_file.then(|| captures::process_key(input.path(), input.format())).flatten();
        match key.map(|key| *groups.entry(key).or_insert(grouped.len())) {
            Some(group) if group < grouped.len() => grouped[group].add_later_file(input),
            _ => grouped.push(input),
        }
    }
    grouped
}

/// Makes one input of each recording's parts, in the place of its first part.
fn group_parts(inputs: Vec<Input>) -> Vec<Input> {
    let recordings = parts::recordings(inputs.iter().map(|input| (input.path(), input.format())));
    let mut inputs: Vec<_> = inputs.into_iter().map(Some).collect();
    for indices in recordings {
        let mut parts = indices.iter().filter_map(|&index| inputs[index].take());
        let Some(mut first) = parts.next() else { continue };
        parts.for_each(|later| first.add_later_file(later));
        inputs[indices[0]] = Some(first);
    }
    inputs.into_iter().flatten().collect()
}
