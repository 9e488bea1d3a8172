//! Where the command writes, and what it says.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use kernscope_test_support::run;

use crate::{Exports, Scratch, export, read, script};

fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_file_a_gzipped_file_and_standard_output_hold_the_same() {
    let scratch = Scratch::new();
    let (job, gzipped) = (scratch.awkward_job(), scratch.path("new/folder/trace.json.gz"));
    let plain = fs::read_to_string(scratch.export(&job, "chrome", &[])).unwrap();
    assert_eq!(run(&mut export(&job, "chrome", "-")), plain);
    run(&mut export(&job, "chrome", &gzipped));
    let mut unzipped = String::new();
    flate2::read::GzDecoder::new(fs::File::open(gzipped).unwrap())
        .read_to_string(&mut unzipped)
        .unwrap();
    assert_eq!(unzipped, plain);
}

#[test]
fn a_bare_file_name_is_in_the_working_directory() {
    let scratch = Scratch::new();
    run(export(&scratch.awkward_job(), "perfetto", "trace").current_dir(scratch.path("")));
    assert!(!read::timeline(&scratch.path("trace"), "perfetto").0.is_empty());
}

#[test]
fn an_output_that_cannot_work_is_refused_and_nothing_is_lost() {
    let scratch = Scratch::new();
    let input = scratch.save("in.kscope", &script::awkward(0));
    let before = fs::read(&input).unwrap();
    for (format, output, cause) in [
        ("chrome", input.clone(), "one of the inputs"),
        ("parquet", input.clone(), "this format is a folder"),
        ("xspace", "-".into(), "this format is a folder"),
        ("pprof", scratch.path(""), "this format is one file"),
        ("perfetto", input.join("below"), "in.kscope/below"),
    ] {
        let message = refusal(&mut export(&input, format, output));
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(fs::read(&input).unwrap(), before);
    assert_eq!(scratch.path("").read_dir().unwrap().count(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn an_export_that_is_killed_while_it_writes_leaves_no_file() {
    use std::os::unix::process::ExitStatusExt;

    let scratch = Scratch::new();
    let input = scratch.save("in.kscope", &script::awkward(0));
    // A file-size limit sends a fatal signal in the middle of a write, so nothing is cleaned up.
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -c 0; ulimit -f 1; exec "$0" "$@""#]);
    let command = export(&input, "chrome", scratch.path("out"));
    let status = limited.arg(command.get_program()).args(command.get_args()).status().unwrap();
    assert!(status.signal().is_some(), "{status}");
    assert_eq!(scratch.path("").read_dir().unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_file_that_is_replaced_keeps_its_permissions_and_a_new_one_has_the_usual_ones() {
    use std::os::unix::fs::PermissionsExt;

    let scratch = Scratch::new();
    let (job, private) = (scratch.awkward_job(), scratch.path("private"));
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o7777;
    fs::write(&private, "earlier").unwrap();
    assert_eq!(mode(&scratch.export(&job, "chrome", &[])), mode(&private));
    fs::set_permissions(&private, fs::Permissions::from_mode(0o600)).unwrap();
    run(&mut export(&job, "chrome", &private));
    assert_eq!((mode(&private), fs::read(&private).unwrap()[0]), (0o600, b'{'));
}

#[test]
fn a_reader_that_stops_early_is_no_failure() {
    let scratch = Scratch::new();
    let mut command = export(&scratch.save("in.kscope", &script::many_names()), "chrome", "-");
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn an_xspace_says_that_it_leaves_memory_out() {
    let scratch = Scratch::new();
    let said = export(&scratch.awkward_job(), "xspace", scratch.path("logs")).output().unwrap();
    assert_eq!(String::from_utf8(said.stderr).unwrap().matches("memory records out").count(), 1);
}

#[test]
fn a_format_that_has_no_use_for_a_peak_says_so() {
    let scratch = Scratch::new();
    let job = scratch.awkward_job();
    for (format, is_unused) in [("chrome", true), ("html", false)] {
        let mut command = export(&job, format, scratch.path(format));
        let said = command.args(["--peak-flops", "10T"]).output().unwrap().stderr;
        assert_eq!(String::from_utf8(said).unwrap().contains("peaks were not used"), is_unused);
    }
}

#[test]
fn what_a_trace_lacks_is_said_and_kept_in_the_export() {
    let (scratch, script) = (Scratch::new(), script::lossy());
    let input = scratch.save("in.kscope", &script);
    let lost = "Rank 3 lost records: 12 device_queue_full.";
    for format in ["perfetto", "chrome", "xspace", "pprof", "parquet"] {
        let said = export(&input, format, scratch.path(format)).output().unwrap();
        assert!(said.status.success());
        let said = String::from_utf8(said.stderr).unwrap();
        assert!(said.contains(lost) && said.contains("rank 3 has no clean end"), "{said}");
    }
    let [perfetto, chrome, gzipped] =
        ["perfetto", "chrome", "pprof"].map(|name| fs::read(scratch.path(name)).unwrap());
    let mut pprof = Vec::new();
    flate2::read::GzDecoder::new(&*gzipped).read_to_end(&mut pprof).unwrap();
    let xspace = kernscope_formats::export::xspace::encode(&script).unwrap();
    for bytes in [perfetto, chrome, pprof, xspace] {
        assert!(String::from_utf8_lossy(&bytes).contains(lost));
    }
    assert_eq!(read::table(&scratch.path("parquet"), "losses")[0]["records"], 12);
    assert_eq!(read::table(&scratch.path("parquet"), "processes")[0]["complete"], false);
}
