//! Child processes whose environment leads to the fakes.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

/// Tells a child which of its test's scenarios to run.
const SCENARIO: &str = "KERNSCOPE_TEST_SCENARIO";
const PASSED: &str = "the scenario ran to its end";

/// The folder that holds the fake `libcuda.so.1`.
pub fn fake_driver_folder() -> &'static Path {
    Path::new(concat!(env!("OUT_DIR"), "/driver"))
}

/// The fake `libcupti.so.12`.
pub fn fake_cupti() -> &'static Path {
    Path::new(concat!(env!("OUT_DIR"), "/cupti/libcupti.so.12"))
}

/// An environment in which the fakes are the machine's CUDA.
#[derive(Debug, Clone)]
#[must_use]
pub struct Fakes {
    settings: String,
    variables: BTreeMap<String, Option<OsString>>,
}

impl Default for Fakes {
    fn default() -> Self {
        Self::new()
    }
}

impl Fakes {
    /// One device, with CUDA 12.9.
    pub fn new() -> Self {
        Self { settings: String::new(), variables: BTreeMap::new() }
            .env("LD_LIBRARY_PATH", fake_driver_folder())
            .env("KERNSCOPE_CUPTI_PATH", fake_cupti())
    }

    /// Changes one of the settings in `tests/fake-cuda/src/config.rs`.
    pub fn set(mut self, key: &str, value: u32) -> Self {
        self.settings += &format!("{key}={value},");
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(name.to_owned(), Some(value.as_ref().to_owned()));
        self
    }

    /// Removes a variable.
    pub fn without(mut self, name: &str) -> Self {
        self.variables.insert(name.to_owned(), None);
        self
    }

    /// Gives `command` this environment.
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.env("FAKE_CUDA", &self.settings)
    }

    /// Runs `scenario` in this environment, by starting the calling test again in a child process,
    /// and fails if it does.
    ///
    /// A test may run several scenarios. The code before each also runs in its child, and the code
    /// after it does not.
    pub fn run(&self, scenario: impl FnOnce()) {
        thread_local!(static SCENARIOS: Cell<u32> = const { Cell::new(0) });
        let number = SCENARIOS.replace(SCENARIOS.get() + 1).to_string();
        match std::env::var(SCENARIO) {
            Ok(wanted) if wanted == number => {
                scenario();
                println!("{PASSED}");
                std::process::exit(0);
            }
            Ok(_) => {}
            Err(_) => self.spawn(&number),
        }
    }

    /// Whether this process was started by [`Fakes::run`].
    pub fn in_child() -> bool {
        std::env::var_os(SCENARIO).is_some()
    }

    fn spawn(&self, number: &str) {
        let thread = std::thread::current();
        let test = thread.name().expect("libtest names a test's thread after the test");
        let output = self
            .apply(&mut Command::new(std::env::current_exe().expect("the test binary")))
            .args([test, "--exact", "--include-ignored", "--nocapture"])
            .env(SCENARIO, number)
            .output()
            .expect("the test binary starts");
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|b| String::from_utf8_lossy(b));
        assert!(
            output.status.success() && stdout.contains(PASSED),
            "scenario {number} ({}) ended with {}\n{stdout}{stderr}",
            self.settings,
            output.status,
        );
    }
}
