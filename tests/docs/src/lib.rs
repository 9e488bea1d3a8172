//! The README and the manual as doctests, and checks of their links and their list of variables.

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
    async_code "docs/async.md",
    backends "docs/backends.md",
    benchmarks "docs/benchmarks.md",
    capture "docs/capture.md",
    coming_from "docs/coming-from.md",
    critical_path "docs/critical-path.md",
    cuda "docs/cuda.md",
    export "docs/export.md",
    format "docs/format.md",
    functions "docs/functions.md",
    import "docs/import.md",
    jax "docs/jax.md",
    libraries "docs/libraries.md",
    limits "docs/limits.md",
    measure "docs/measure.md",
    performance "docs/performance.md",
    plugins "docs/plugins.md",
    programs "docs/programs.md",
    recording "docs/recording.md",
    report "docs/report.md",
    json "docs/json.md",
    diff "docs/diff.md",
    run "docs/run.md",
    runtimes "docs/runtimes.md",
    tracing_spans "docs/tracing.md",
    variables "docs/variables.md",
    viewer "docs/viewer.md",
    walkthrough "docs/walkthrough.md",
    work "docs/work.md",
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;
    use std::path::{Path, PathBuf};

    use super::PAGES;

    fn root() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
    }

    /// The fragments that lead to the headings of a Markdown page.
    fn anchors(page: &Path) -> Vec<String> {
        let text = fs::read_to_string(page).unwrap();
        let is_kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
        let anchor = |heading: &str| {
            let title = heading.trim_start_matches('#').trim().to_lowercase();
            title.chars().filter(is_kept).collect::<String>().replace(' ', "-")
        };
        text.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
    }

    #[test]
    fn every_page_is_listed_and_every_link_leads_to_a_file_and_its_heading() {
        for entry in root().join("docs").read_dir().unwrap() {
            let name = format!("docs/{}", entry.unwrap().file_name().display());
            assert!(!name.ends_with(".md") || PAGES.contains(&&*name), "{name} is not listed");
        }
        let mut broken = Vec::new();
        for name in PAGES {
            let page = root().join(name);
            let text = fs::read_to_string(&page).unwrap();
            let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
            for link in links.filter(|link| !link.contains("://")) {
                let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
                let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
                let has_anchor = || anchors(&target).iter().any(|found| found == anchor);
                if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                    broken.push(format!("{name}: {link}"));
                }
            }
        }
        assert!(broken.is_empty(), "{broken:#?}");
    }

    /// The names that begin with `KERNSCOPE_` and follow `quote` in `text`.
    fn variables(text: &str, quote: char) -> BTreeSet<String> {
        let start = format!("{quote}KERNSCOPE_");
        let name = |rest: &str| -> String {
            rest.chars().take_while(|c| c.is_ascii_uppercase() || *c == '_').collect()
        };
        text.split(&start).skip(1).map(name).filter(|name| !name.starts_with("TEST_")).collect()
    }

    fn sources(folder: &Path) -> String {
        let read = |path: PathBuf| match path.extension() {
            _ if path.is_dir() => sources(&path),
            Some(extension) if extension == "rs" => fs::read_to_string(path).unwrap(),
            _ => String::new(),
        };
        folder.read_dir().unwrap().map(|entry| read(entry.unwrap().path())).collect()
    }

    #[test]
    fn the_page_of_variables_lists_just_those_that_the_product_reads() {
        let is_crate = |name: &String| name.starts_with("profiler-");
        let names = root().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        let crates = names.map(|name| name.into_string().unwrap()).filter(is_crate);
        let folders = crates.chain([".".into()]).map(|name| root().join(name).join("src"));
        let code: String = folders.map(|folder| sources(&folder)).collect();
        let page = fs::read_to_string(root().join("docs/variables.md")).unwrap();
        assert_eq!(variables(&page, '`'), variables(&code, '"'));
    }
}
