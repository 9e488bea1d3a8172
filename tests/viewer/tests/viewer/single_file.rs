//! `kernscope export --to html`.

use std::io::Read;

use flate2::read::GzDecoder;
use kernscope_test_support::{cli, run};
use kernscope_viewer_tests::{Training, Viewer, data_of, marks_of};

use crate::Trace;

#[test]
fn the_commands_file_holds_what_the_server_gives_under_the_same_filters() {
    let trace = Trace::of(Training::of(3));
    for (flags, events) in [(&[][..], 3 * 19), (&["--scope", "mlp", "--step", "1"], 6)] {
        let viewer = trace.view(flags);
        let html =
            run(cli().args(["export", "--to", "html", "-o", "-"]).arg(&trace.path).args(flags));
        let data = data_of(&html);
        assert_eq!(data["overview"], viewer.api("overview"));

        let served = viewer.api(&Viewer::window_route(&viewer.lines(""), 0, 90_000, 16_000));
        let marks = marks_of(&data["frame"]);
        assert_eq!(marks, marks_of(&served));
        let path = viewer.lines("path");
        let lines = (0..).zip(data["links"].as_array().unwrap()).filter(|it| !path.contains(&it.0));
        let links = lines.flat_map(|(_, links)| links.as_array().unwrap());
        assert_eq!(links.filter(|links| links.is_object()).count(), events, "{marks:?}");
    }
}

#[test]
fn a_file_a_packed_file_and_standard_output_get_the_same_page() {
    let trace = Trace::of(Training::of(3));
    let export = |output: &str| {
        let arguments = ["export", "run.kscope", "--to", "html", "-o", output];
        run(cli().current_dir(&trace.folder).args(arguments))
    };
    let read = |name| std::fs::read(trace.folder.path().join(name)).unwrap();
    let [piped, ..] = ["-", "new/page.html", "page.html.gz"].map(export);
    let mut unpacked = String::new();
    GzDecoder::new(&read("page.html.gz")[..]).read_to_string(&mut unpacked).unwrap();
    assert!(piped.as_bytes() == read("new/page.html") && piped == unpacked);
    assert_eq!(data_of(&piped)["overview"]["title"], "run.kscope");
}

#[test]
fn an_export_that_fails_leaves_the_earlier_page_and_the_input_as_they_were() {
    let trace = Trace::of(Training::of(1));
    let page = trace.folder.path().join("page.html");
    std::fs::write(&page, "earlier").unwrap();
    let before = std::fs::read(&trace.path).unwrap();
    for (flags, cause) in [
        ("-o page.html --scope nowhere", "no scope"),
        ("-o ./run.kscope", "one of the inputs"),
        ("-o .", "it is a folder"),
    ] {
        let mut command = cli();
        command.current_dir(&trace.folder).args(["export", "run.kscope", "--to", "html"]);
        let output = command.args(flags.split(' ')).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && said.contains(cause), "{flags}: {said}");
    }
    assert_eq!(std::fs::read_to_string(page).unwrap(), "earlier");
    assert_eq!(std::fs::read(&trace.path).unwrap(), before);
}
