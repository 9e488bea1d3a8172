//! The names that a program gives its threads through NVTX. They replace the system's, which are cut
//! at 15 bytes.

use std::collections::HashMap;

use rustc_hash::FxBuildHasher;

use crate::lock::TableLock;
use crate::runtime::{self, Text};

/// The table starts afresh at this size, since a program may start threads without end. A recorder
/// reads a name soon after the thread's first event, so old ones are of little use.
const MAX_NAMES: usize = 1 << 16;

static NAMES: TableLock<HashMap<u64, String, FxBuildHasher>> =
    TableLock::new(HashMap::with_hasher(FxBuildHasher));

runtime::section! {
    ThreadNameCalls = 17 {
        fn set(os_id: u64, name: Text<'_>) { set(os_id, name.get()) }
    }
}

/// Names the thread with the system's ID `os_id`, in the traces that don't have that thread yet.
pub fn set(os_id: u64, name: &str) {
    if let Some(runtime) = runtime::foreign::<ThreadNameCalls>() {
        return (runtime.set)(os_id, Text::new(name));
    }
    NAMES.with(|names| {
        if names.len() == MAX_NAMES {
            names.clear();
        }
        names.insert(os_id, name.into());
    });
}

pub(crate) fn get(os_id: u64) -> Option<String> {
    NAMES.with(|names| names.get(&os_id).cloned())?
}
