//! A stack at each launch.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kernscope_cuda_support::Fakes;
use kernscope_symbols::Resolver;
use kernscope_test_support::{cli, report, run, tool};

use crate::{Recorded, function, functions, late_library, path_of};

const HOST: &str = env!("CARGO_BIN_EXE_host-launches");
const CUDA: &str = env!("CARGO_BIN_EXE_cuda-launches");

fn operations(recorded: &Recorded) -> Vec<(String, u64)> {
    let rows = functions(&recorded.json).iter();
    rows.map(|row| (path_of(row), row["device_ops"].as_u64().unwrap())).collect()
}

fn assert_operations(recorded: &Recorded, expected: &[(&str, u64)]) {
    let mut found = operations(recorded);
    found.sort();
    let found: Vec<_> = found.iter().map(|(path, ops)| (path.as_str(), *ops)).collect();
    assert_eq!(found, expected);
}

fn assert_host_launches(program: impl AsRef<Path>) {
    let recorded = Recorded::new(&[], program.as_ref(), &[]);
    let expected = [
        ("main", 15),
        ("main/Block::forward", 15),
        ("main/Block::forward/attention", 12),
        ("main/Block::forward/normalize", 3),
    ];
    assert_operations(&recorded, &expected);
    let inlined = function(&recorded.json, "main/Block::forward/normalize").unwrap();
    let source =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/host-launches.rs"));
    let line = source.unwrap().lines().position(|line| line.contains("\"norm\"")).unwrap() + 1;
    assert!(inlined["file"].as_str().unwrap().ends_with("src/bin/host-launches.rs"));
    assert_eq!(inlined["line"], line);
    assert!(inlined["host_ns"].is_null() && inlined["sampled_ns"].is_null());
    assert!(recorded.says("Function ops device") && !recorded.says("Cargo.toml"));
}

fn assert_cuda_launches(program: impl AsRef<Path>) {
    let recorded = Recorded::by(Fakes::new().apply(&mut cli()), &[], program.as_ref(), &[]);
    let work = |path| ["device_ops", "device_ns"].map(|key| recorded.figure(path, key));
    assert_eq!(
        ["main", "main/attention", "main/mlp"].map(work),
        [[9, 480_000], [6, 180_000], [3, 300_000]]
    );
}

#[test]
fn host_kernels_land_on_the_functions_that_launched_them() {
    assert_host_launches(HOST);
}

#[test]
fn cuda_kernels_land_on_the_functions_that_launched_them() {
    assert_cuda_launches(CUDA);
}

#[test]
fn a_stack_passes_through_a_library_that_is_loaded_late_and_unloaded() {
    let recorded = Recorded::new(&[], HOST, &[&late_library(), &late_library()]);
    assert_eq!(recorded.figure("main/through_library/call_back/called_back", "device_ops"), 2);
}

#[test]
fn a_program_that_is_started_through_the_loader_has_its_functions() {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let loader = maps.split_whitespace().find(|word| word.contains("/ld-linux")).unwrap();
    assert_eq!(Recorded::new(&[], loader, &[HOST]).figure("main", "device_ops"), 15);
}

#[test]
fn all_frames_shows_the_standard_library_and_changes_no_total() {
    let recorded = Recorded::new(&[], HOST, &[]);
    let json = report([recorded.trace(), "--all-frames".into()]);
    let launches = functions(&json).iter().filter(|row| path_of(row).ends_with("/Stream::launch"));
    assert_eq!(launches.map(|row| row["device_ops"].as_u64().unwrap()).sum::<u64>(), 15);
    assert!(functions(&json).iter().any(|row| path_of(row).contains("lang_start")));
}

#[test]
fn the_pprof_export_has_each_kernel_under_its_functions() {
    let mut stacks: Vec<_> = Recorded::new(&[], HOST, &[]).pprof();
    stacks.sort();
    let operations: Vec<_> =
        stacks.iter().map(|(names, values)| (names.as_str(), values[2])).collect();
    let expected =
        [("main/Block::forward/attention/softmax", 12), ("main/Block::forward/normalize/norm", 3)];
    assert_eq!(operations, expected);
}

#[test]
fn the_functions_have_a_csv_form() {
    let recorded = Recorded::new(&[], HOST, &[]);
    let csv =
        run(cli().arg("report").arg(recorded.trace()).args(["--functions", "--format", "csv"]));
    let rows: Vec<Vec<_>> = csv.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!([rows[0][4], rows[1][0], rows[1][4]], ["device_ops", "main", "15"]);
}

#[test]
fn stacks_can_be_turned_off() {
    let recorded = Recorded::new(&["--stacks", "off"], HOST, &[]);
    assert_eq!((operations(&recorded), &recorded.json["totals"]["ops"]), (vec![], &15.into()));
}

#[test]
fn a_trace_keeps_its_functions_when_the_program_is_gone() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    run(Command::new("cp").arg(HOST).arg(&program));
    let recorded = Recorded::new(&[], &program, &[]);
    fs::remove_file(program).unwrap();
    let moved = folder.path().join("moved.kscope");
    fs::rename(recorded.trace(), &moved).unwrap();
    assert_eq!(
        function(&report([moved]), "main/Block::forward/attention").unwrap()["device_ops"],
        12
    );
}

/// The trace of a copy of the program in `folder`, as it is before the command resolves it.
fn unresolved(folder: &Path) -> (PathBuf, PathBuf) {
    let (program, trace) = (folder.join("program"), folder.join("unresolved.kscope"));
    run(Command::new("cp").arg(HOST).arg(&program));
    let script = format!("{} && cp \"$KERNSCOPE_OUT\" {}", program.display(), trace.display());
    Recorded::new(&[], "sh", &["-c", &script]);
    assert!(functions(&report([&trace])).is_empty());
    (program, trace)
}

#[test]
fn a_trace_that_a_crash_has_cut_short_still_gets_its_functions() {
    let folder = tempfile::tempdir().unwrap();
    let (_, trace) = unresolved(folder.path());
    // A chunk of a note, of which the end is missing.
    let mut encoder = kernscope_trace::file::Encoder::default();
    kernscope_trace::Sink::record(&mut encoder, kernscope_trace::Record::Note("x".repeat(500)));
    encoder.flush();
    let cut = [fs::read(&trace).unwrap(), encoder.pop().unwrap().bytes[..100].to_vec()].concat();
    fs::write(&trace, cut).unwrap();
    Resolver::default().resolve(&trace).unwrap();
    assert_eq!(function(&report([&trace]), "main").unwrap()["device_ops"], 15);

    let resolved = fs::read(&trace).unwrap();
    Resolver::default().resolve(&trace).unwrap();
    assert!(fs::read(&trace).unwrap() == resolved, "resolving again changed the file");
}

#[test]
fn a_binary_that_was_replaced_gives_a_note_and_no_wrong_names() {
    let folder = tempfile::tempdir().unwrap();
    let (program, trace) = unresolved(folder.path());
    fs::copy(CUDA, program).unwrap();
    Resolver::default().resolve(&trace).unwrap();
    let json = report([&trace]);
    assert!(functions(&json).is_empty());
    assert!(
        json["notes"].to_string().contains("program have no names: its file has been replaced")
    );
}

#[test]
fn each_part_of_a_rotated_recording_has_its_functions() {
    let mut rotating = cli();
    rotating.env("KERNSCOPE_ROTATE", "64KB");
    let library = late_library();
    let recorded = Recorded::by(&mut rotating, &[], HOST, &[library.as_str(); 1500]);
    let parts = kernscope_trace::file::parts_in(&recorded.trace()).unwrap();
    assert!(parts.len() > 1, "{parts:?}");
    let path = "main/through_library/call_back/called_back";
    assert_eq!(function(&report([recorded.trace()]), path).unwrap()["device_ops"], 1500);
    assert!(function(&report([&parts[1]]), path).is_some());
}

fn release(program: &str) -> PathBuf {
    tool("KERNSCOPE_TEST_RELEASE_FOLDER").join(program)
}

fn stripped(program: &str, flag: &str, folder: &Path) -> PathBuf {
    let copy = folder.join(program);
    run(Command::new("strip").args([flag, "-o"]).arg(&copy).arg(release(program)));
    copy
}

#[test]
#[ignore = "needs a release build"]
fn a_release_build_with_debug_information_names_inlined_functions_too() {
    assert_host_launches(release("host-launches"));
    assert_cuda_launches(release("cuda-launches"));
}

#[test]
#[ignore = "needs a release build, and strip"]
fn a_default_release_build_names_what_is_not_inlined_and_says_how_to_get_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let recorded =
        Recorded::new(&[], stripped("host-launches", "--strip-debug", folder.path()), &[]);
    let expected =
        [("main", 15), ("main/Block::forward", 15), ("main/Block::forward/attention", 12)];
    assert_operations(&recorded, &expected);
    assert!(recorded.says("Set `debug = \"limited\"` under [profile.release]"));
    assert_cuda_launches(stripped("cuda-launches", "--strip-debug", folder.path()));
}

#[test]
#[ignore = "needs a release build, and strip"]
fn a_stripped_program_gets_a_hint_that_names_the_setting() {
    let folder = tempfile::tempdir().unwrap();
    let recorded = Recorded::new(&[], stripped("host-launches", "--strip-all", folder.path()), &[]);
    assert_eq!((operations(&recorded), &recorded.json["totals"]["ops"]), (vec![], &15.into()));
    assert!(recorded.says("host-launches is stripped") && recorded.says("`strip = false`"));
}
