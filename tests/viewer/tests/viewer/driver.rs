//! Running the scripts in `browser/`, through `runner.mjs`.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use kernscope_test_support::{cli, root, run, tool};
use kernscope_viewer_tests::Viewer;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A browser, and how many device pixels make a CSS pixel.
pub type Setup = (&'static str, u32);

pub const CHROMIUM: Setup = ("chromium", 1);
pub const CHROMIUM_DENSE: Setup = ("chromium", 2);
pub const FIREFOX: Setup = ("firefox", 1);
pub const FIREFOX_DENSE: Setup = ("firefox", 2);

/// The runners that no test is using. Each ends when this process does, since that closes its input.
static IDLE: Mutex<Vec<Runner>> = Mutex::new(Vec::new());

struct Runner {
    jobs: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Runner {
    #[expect(clippy::zombie_processes, reason = "a runner lives as long as the tests do")]
    fn start() -> Self {
        let mut node = Command::new("node")
            .arg(root().join("tests/viewer/browser/runner.mjs"))
            .env("NODE_PATH", tool("KERNSCOPE_TEST_NODE_MODULES"))
            .env("CHROMIUM", tool("KERNSCOPE_TEST_CHROMIUM"))
            .env("FIREFOX", tool("KERNSCOPE_TEST_FIREFOX"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("Node");
        Self {
            jobs: node.stdin.take().unwrap(),
            answers: BufReader::new(node.stdout.take().unwrap()),
        }
    }
}

/// Runs `script` on the page at `url`.
pub fn drive((browser, density): Setup, script: &str, url: &str, expected: &Value) {
    let idle = IDLE.lock().unwrap().pop();
    let mut runner = idle.unwrap_or_else(Runner::start);
    let job = json!({
        "script": script, "url": url, "expected": expected, "browser": browser, "density": density,
    });
    runner.jobs.write_all(format!("{job}\n").as_bytes()).unwrap();
    let mut answer = String::new();
    runner.answers.read_line(&mut answer).unwrap();
    let failure: Option<String> = serde_json::from_str(&answer).expect("the runner's answer");
    IDLE.lock().unwrap().push(runner);
    if let Some(failure) = failure {
        panic!("{script} on {url} in {browser} at {density}x: {failure}");
    }
}

pub fn file_url(path: &Path) -> String {
    format!("file://{}", path.display())
}

/// The served page of an input, and its exported one.
pub struct Pages {
    pub viewer: Viewer,
    folder: TempDir,
}

impl Pages {
    pub fn of(input: &Path, flags: &[&str]) -> Self {
        let viewer = Viewer::start(cli().args(["view", "--no-open"]).arg(input).args(flags));
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("page.html");
        run(cli().args(["export", "--to", "html", "-o"]).arg(file).arg(input).args(flags));
        Self { viewer, folder }
    }

    /// Runs `script` on both. The two runs differ in their browser and their density too, so that each
    /// check meets both of each for the price of two runs.
    pub fn drive(&self, script: &str, expected: &Value) {
        self.drive_in([CHROMIUM, FIREFOX_DENSE], script, expected);
    }

    pub fn drive_in(&self, [served, exported]: [Setup; 2], script: &str, expected: &Value) {
        drive(served, script, &self.viewer.url, expected);
        drive(exported, script, &file_url(&self.folder.path().join("page.html")), expected);
    }
}
