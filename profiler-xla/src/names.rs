//! Build scopes as XLA spells them.

use std::fmt::Write;

use kernscope_core::program::Place;
use kernscope_formats::op_name::escape;

/// The `op_name` metadata of an HLO instruction built at `place`: `model/layer[3]/dot`.
///
/// Characters that XLA takes as structure, such as `/` within a name, are percent-escaped, and come
/// back unchanged in reports. Work that was declared around the place is appended to the op, as in
/// `dot__work_0_0_1024_x_x_f32`, which is how it gets through XLA and its compile caches.
pub fn op_name(place: &Place, op: &str) -> String {
    // The last part is the op, so it cannot be left out.
    let op = if op.is_empty() { "op" } else { op };
    let parts = place.path().iter().map(String::as_str).chain([op]);
    parts.map(escape).collect::<Vec<_>>().join("/") + &place.work_suffix()
}

/// The location to write after a StableHLO op built at `place`:
/// `loc("model/layer[3]/dot"("src/model.rs":10:0))`.
pub fn loc(place: &Place, op: &str) -> String {
    format!("loc({}({}:{}:0))", quoted(&op_name(place, op)), quoted(place.file()), place.line())
}

/// An MLIR string literal.
pub(crate) fn quoted(text: &str) -> String {
    let mut literal = String::from('"');
    for c in text.chars() {
        if c.is_ascii_control() || matches!(c, '"' | '\\') {
            let _ = write!(literal, "\\{:02X}", u32::from(c));
        } else {
            literal.push(c);
        }
    }
    literal + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_holds_the_path_the_op_and_the_source_line() {
        let place = Place::new(["model", "layer[3]"], "src/model.rs", 10);
        assert_eq!(loc(&place, "dot"), r#"loc("model/layer[3]/dot"("src/model.rs":10:0))"#);
    }

    #[test]
    fn a_name_cannot_break_out_of_its_part_or_its_literal() {
        let place = Place::new(["q/k \"é\"\n"], r"src\a.rs", 1);
        assert_eq!(loc(&place, ""), r#"loc("q%2Fk \22é\22\0A/op"("src\5Ca.rs":1:0))"#);
    }
}
