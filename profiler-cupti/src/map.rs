//! Hash tables that a `static` can hold. Each kind of `BTreeMap` takes several times as long to
//! compile, so those are only for what needs their order.

use rustc_hash::FxBuildHasher;
pub use rustc_hash::FxHashMap as Map;

pub const fn new<K, V>() -> Map<K, V> {
    Map::with_hasher(FxBuildHasher)
}
