//! The Python call chain of each instruction, from a module's `stack_frame_index`.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::proto::{FileLocation, StackFrameIndex};

/// The most frames of one chain that are read. A damaged table may have a cycle.
const MAX_FRAMES: usize = 256;

/// A function in a call chain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Function<'a> {
    /// Its qualified name, such as `rollout.<locals>.body`.
    pub name: Cow<'a, str>,
    /// Its source file.
    pub file: Cow<'a, str>,
    /// The first of its lines that builds anything in the module. HLO doesn't say where it begins.
    pub line: u32,
}

#[derive(Debug)]
pub(super) struct Frames {
    index: StackFrameIndex,
    /// By the IDs of a file and a function.
    first_lines: FxHashMap<(i32, i32), i32>,
}

impl Frames {
    pub fn new(index: StackFrameIndex) -> Self {
        let mut first_lines = FxHashMap::default();
        for &FileLocation { file_name_id, function_name_id, line } in &index.file_locations {
            let first = first_lines.entry((file_name_id, function_name_id)).or_insert(line);
            *first = line.min(*first);
        }
        Self { index, first_lines }
    }

    /// The file and the line of the frame with this ID.
    pub fn position(&self, id: i32) -> Option<(&[u8], i32)> {
        let frame = by_id(&self.index.stack_frames, id)?;
        let location = by_id(&self.index.file_locations, frame.file_location_id)?;
        Some((by_id(&self.index.file_names, location.file_name_id)?, location.line))
    }

    /// The function of the frame with this ID, and then its callers.
    pub fn chain(&self, id: i32) -> impl Iterator<Item = Function<'_>> {
        let frame = |id| by_id(&self.index.stack_frames, id);
        std::iter::successors(frame(id), move |inner| frame(inner.parent_frame_id))
            .take(MAX_FRAMES)
            .filter_map(|frame| {
                self.function(by_id(&self.index.file_locations, frame.file_location_id)?)
            })
    }

    fn function(&self, location: &FileLocation) -> Option<Function<'_>> {
        let name =
            String::from_utf8_lossy(by_id(&self.index.function_names, location.function_name_id)?);
        let file = String::from_utf8_lossy(by_id(&self.index.file_names, location.file_name_id)?);
        // The lambdas of one function all have one name, and only their lines tell them apart.
        let line = if name.ends_with("<lambda>") {
            location.line
        } else {
            self.first_lines[&(location.file_name_id, location.function_name_id)]
        };
        Some(Function { name, file, line: line.try_into().unwrap_or(0) })
    }
}

fn by_id<T>(table: &[T], id: i32) -> Option<&T> {
    table.get(usize::try_from(id).ok()?.checked_sub(1)?)
}
