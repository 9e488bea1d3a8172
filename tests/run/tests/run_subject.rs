//! A second test binary with no `init()`, for the test that records `cargo test`.

#[test]
fn a_scope_is_current_in_its_range_under_cargo() {
    let _range = kernscope::range!("in_second_binary");
    assert_eq!(kernscope::Scope::current().to_string(), "in_second_binary");
}
