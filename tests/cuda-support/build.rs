//! Compiles the fakes, under the file names of the real libraries. Cargo cannot depend on a
//! `cdylib`, and neither fake has dependencies, so rustc alone does it.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

fn compile(package: &str, output: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed=../{package}/src");
    fs::create_dir_all(output.parent().expect("a folder"))?;
    let name = output.file_name().expect("a file").display();
    let status = Command::new(env::var_os("RUSTC").expect("set by cargo"))
        .args(["--edition=2024", "--crate-type=cdylib", "-Cpanic=abort"])
        .arg(format!("--crate-name={}", package.replace('-', "_")))
        .arg(format!("-Copt-level={}", env::var("OPT_LEVEL").expect("set by cargo")))
        .arg(format!("-Clink-arg=-Wl,-soname,{name}"))
        .arg(format!("../{package}/src/lib.rs"))
        .arg("-o")
        .arg(output)
        .status()?;
    assert!(status.success(), "{package} does not compile");
    Ok(())
}

fn main() -> io::Result<()> {
    let out = env::var("OUT_DIR").expect("set by cargo");
    let out = Path::new(&out);
    compile("fake-cuda", &out.join("driver/libcuda.so.1"))?;
    compile("fake-cupti", &out.join("cupti/libcupti.so.12"))?;
    // cudarc looks for the first name, and kernscope and the hardware suite for the others.
    for name in ["libcuda.so", "libcudart.so.12", "libcublas.so.12", "libnvidia-ml.so.1"] {
        let link = out.join("driver").join(name);
        if !link.is_symlink() {
            std::os::unix::fs::symlink("libcuda.so.1", link)?;
        }
    }
    Ok(())
}
