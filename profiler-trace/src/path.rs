//! A scope's path as text.

/// A name with nothing in it that reads as a path's separator, so that different paths differ.
pub fn path_part(name: &str) -> String {
    name.replace('%', "%25").replace('/', "%2F")
}
