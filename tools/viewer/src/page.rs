//! The page, built from the files in `page/`. Its script is a set of ES modules, which the server
//! sends one by one and the single file holds in an import map.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, json};

/// Each file's name and text.
macro_rules! files {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../page/", $name)))),+] };
}

const MODULES: &[(&str, &str)] = &files![
    "colors.js",
    "details.js",
    "dividers.js",
    "dom.js",
    "draw-curves.js",
    "draw-marks.js",
    "draw-path.js",
    "draw.js",
    "embedded.js",
    "evidence.js",
    "flame.js",
    "format.js",
    "gestures.js",
    "kernels.js",
    "layout.js",
    "main.js",
    "marks.js",
    "panels.js",
    "path.js",
    "remote.js",
    "roofline.js",
    "scope-table.js",
    "scope-tree.js",
    "search.js",
    "summary.js",
    "table.js",
    "url.js",
    "view.js"
];

/// The page that asks its server for its modules and its data.
pub(crate) fn served() -> String {
    html("'self'", r#"<script type="module" src="page/main.js"></script>"#, "")
}

/// The source of the module that the served page requests as `page/NAME`.
pub(crate) fn module(name: &str) -> Option<&'static str> {
    MODULES.iter().find(|(own, _)| *own == name).map(|(_, source)| *source)
}

/// The page as one file, which holds its modules and `data`.
pub(crate) fn with_data(data: &str) -> String {
    let entry = |(name, source): &(&str, &str)| {
        // A `data:` URL is no base for a relative specifier, so imports use bare ones.
        let source = STANDARD.encode(source.replace(r#" from "./"#, r#" from "page/"#));
        (format!("page/{name}"), format!("data:text/javascript;base64,{source}").into())
    };
    let map = json!({"imports": MODULES.iter().map(entry).collect::<Map<_, _>>()});
    let scripts = format!(
        r#"<script type="importmap">{map}</script><script type="module">import "page/main.js";</script>"#
    );
    html("'unsafe-inline' data:", &scripts, data)
}

/// `script_sources` is what the content security policy allows, and `scripts` is markup.
fn html(script_sources: &str, scripts: &str, data: &str) -> String {
    let [(_, html), (_, style)] = files!["index.html", "style.css"];
    html.replacen("/*SCRIPT_SOURCES*/", script_sources, 1)
        .replacen("/*STYLE*/", style, 1)
        .replacen("<!--SCRIPTS-->", scripts, 1)
        .replacen("/*DATA*/", data, 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_module_in_the_folder_is_listed() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/page")).unwrap();
        let mut names: Vec<_> =
            folder.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.retain(|name| name.ends_with(".js"));
        names.sort();
        assert_eq!(names, Vec::from_iter(super::MODULES.iter().map(|(name, _)| *name)));
    }
}
