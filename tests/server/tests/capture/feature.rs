//! What feature `server` promises, and a program that lacks it.

use std::process::Command;

use kernscope::server::{FlightRecorder, FlightRecorderBuilder, Server, ServerBuilder};
use kernscope_test_support::build;

use crate::harness::*;

// A program keeps these in a static, or hands them to another thread.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Server, ServerBuilder, FlightRecorder, FlightRecorderBuilder)>();
};

#[test]
#[ignore = "builds the SDK again, without the workspace's features"]
fn a_program_without_the_feature_says_so_and_runs_on() {
    let package = ["-p", env!("CARGO_PKG_NAME"), "--no-default-features", "--bin", "only-init"];
    let (program, folder) = (build(&package, "only-init"), tempfile::tempdir().unwrap());
    let run = |variables: &[(&str, &str)]| {
        let mut command = Command::new(&program);
        let command = command.current_dir(&folder).env_clear().envs(variables.iter().copied());
        Process::spawn(command).wait()
    };
    assert_eq!(run(&[]), (Some(0), String::new()));
    for (name, value) in [("KERNSCOPE_LISTEN", "0"), ("KERNSCOPE_FLIGHT", "stalls")] {
        let warning = format!(
            "kernscope: {name} is set, but this program lacks kernscope's feature `server`."
        );
        assert_eq!(run(&[(name, value)]), (Some(0), warning));
    }
    assert!(traces(folder.path()).is_empty());
}
