//! Python scripts.

use std::fs;
use std::process::Command;

use kernscope_test_support::tool;

use crate::support::{Run, assert_whole, calls, source};

fn python(packages: &std::ffi::OsStr) -> Command {
    let mut python = Command::new("python3");
    python.arg("-B").env("PYTHONPATH", packages);
    python
}

#[test]
#[ignore = "needs Python and its nvtx package"]
fn a_script_and_its_forked_and_spawned_workers_give_their_trees() {
    let mut script = python(tool("KERNSCOPE_TEST_PYTHON_NVTX").as_ref());
    let run = Run::ok(&[], script.arg(source("annotated.py")));
    let report = run.report();
    assert_whole(&report);
    let expected = ["decode=2", "train=1", "train/decode=4", "train/forward=3"];
    assert_eq!(calls(&report), expected);
    assert_eq!(run.traces().len(), 4);
}

#[test]
#[ignore = "needs Python and its nvtx package"]
fn the_pytorch_option_turns_ranges_on_at_import_and_keeps_the_users_sitecustomize() {
    // A PyTorch for CPUs has no NVTX, so this one stands in, with the same `emit_nvtx`.
    const TORCH: &str = "import nvtx, types
def fail(): raise SystemExit('CUDA was initialised')
cuda = types.SimpleNamespace(synchronize=fail)
class emit_nvtx:
    def __init__(self, record_shapes): self.name = f'shapes={record_shapes}, seq = 1'
    def __enter__(self): cuda.synchronize(); nvtx.push_range(self.name)
    def __exit__(self, *error): cuda.synchronize(); nvtx.pop_range()
autograd = types.SimpleNamespace(profiler=types.SimpleNamespace(emit_nvtx=emit_nvtx))";
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("torch.py"), TORCH).unwrap();
    fs::write(folder.path().join("sitecustomize.py"), "print('the user\\'s own')").unwrap();
    let packages = std::env::join_paths([folder.path(), &tool("KERNSCOPE_TEST_PYTHON_NVTX")]);
    let mut script = python(&packages.unwrap());
    script.args(["-c", "import torch; assert torch.cuda.synchronize is torch.fail"]);
    // A colon would split an entry of PYTHONPATH.
    let temporary = folder.path().join("job:7");
    fs::create_dir(&temporary).unwrap();
    script.env("TMPDIR", temporary);
    for (flag, scope) in [("--pytorch", "shapes=False=1"), ("--pytorch=shapes", "shapes=True=1")] {
        let run = Run::ok(&[flag], &script);
        assert_eq!(calls(&run.report()), [scope]);
        assert!(run.output.contains("the user's own"));
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn a_pytorch_without_cuda_runs_on_and_says_that_it_has_no_ranges() {
    let mut script = Command::new(tool("KERNSCOPE_TEST_FRAMEWORKS_PYTHON"));
    let run =
        Run::of(&["--pytorch"], script.args(["-c", "import torch; print(torch.ones(3).sum())"]));
    assert!(run.output.contains("tensor(3.)") && run.output.contains("NVTX ranges stay off"));
}
