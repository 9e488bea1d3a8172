//! The page as one file, within its budget.

use kernscope_viewer_tests::{Training, page_of};

#[test]
fn a_trace_that_fits_is_not_merged_and_none_of_its_text_is_in_the_markup() {
    let (html, note) = page_of(Training::of(100), 300_000);
    assert_eq!(note, None);
    assert!(!html.contains("<img") && !html.contains("sgemm"));
}

#[test]
fn a_larger_trace_keeps_to_the_budget_and_says_what_it_merged() {
    let (html, note) = page_of(Training::of(5000), 300_000);
    assert!(html.len() <= 300_000, "{} bytes", html.len());
    // Each step also has four projections and its own bar.
    let note = note.unwrap();
    assert!(note.contains("To fit in 0.3 MB") && note.contains(" of 95000 events"), "{note}");
}

#[test]
fn a_budget_that_nothing_fits_still_gives_a_page_and_says_so() {
    let (html, note) = page_of(Training::of(10), 1000);
    assert!(html.trim_end().ends_with("</html>"));
    assert!(note.unwrap().contains("over the budget"));
}
