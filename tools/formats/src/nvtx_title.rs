//! The details that PyTorch's `emit_nvtx` adds to a range's name, which make each name unique:
//! `aten::add, seq = 7, op_id = 9, sizes = [[8]]`.

const SIZES: &str = ", sizes = ";

/// The name alone.
pub fn without_details(title: &str) -> &str {
    let starts_details = |&(at, _): &(usize, &str)| {
        [", seq = ", ", op_id = ", SIZES].iter().any(|detail| title[at..].starts_with(detail))
    };
    title.match_indices(',').find(starts_details).map_or(title, |(at, _)| &title[..at])
}

/// The shapes of the operator's inputs.
pub fn sizes(title: &str) -> Option<&str> {
    let (_, rest) = title[title.find(',')?..].split_once(SIZES)?;
    Some(rest.split_once(", input_op_ids = ").map_or(rest, |(sizes, _)| sizes))
}
