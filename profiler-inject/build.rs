//! Links the library so that it stays mapped for good, since threads and exit hooks point into it. It
//! has no debug information, which would make up nine tenths of what the command embeds.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("CARGO_CFG_TARGET_OS").is_some_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,--strip-debug");
    }
}
