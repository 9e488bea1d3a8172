//! The README and the manual as doctests, and a check of their links.

macro_rules! pages {
    ($($name:ident $path:literal,)+) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../../", $path))]
            mod $name {}
        )+

        #[cfg(test)]
        const PAGES: &[&str] = &[$($path),+];
    };
}

pages! {
    readme "README.md",
    annotating "docs/annotating.md",
    architecture "docs/architecture.md",
    backends "docs/backends.md",
    benchmarks "docs/benchmarks.md",
    capture "docs/capture.md",
    coming_from "docs/coming-from.md",
    critical_path "docs/critical-path.md",
    cuda "docs/cuda.md",
    export "docs/export.md",
    format "docs/format.md",
    import "docs/import.md",
    limits "docs/limits.md",
    measure "docs/measure.md",
    performance "docs/performance.md",
    plugins "docs/plugins.md",
    programs "docs/programs.md",
    recording "docs/recording.md",
    report "docs/report.md",
    json "docs/json.md",
    diff "docs/diff.md",
    runtimes "docs/runtimes.md",
    tracing_and_async "docs/tracing.md",
    viewer "docs/viewer.md",
    walkthrough "docs/walkthrough.md",
}

#[test]
fn every_page_is_listed_and_every_link_leads_to_a_file() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for entry in root.join("docs").read_dir().unwrap() {
        let name = format!("docs/{}", entry.unwrap().file_name().display());
        assert!(!name.ends_with(".md") || PAGES.contains(&&*name), "{name} is not listed");
    }
    for page in PAGES.iter().map(|page| root.join(page)) {
        let text = std::fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
        }
    }
}
