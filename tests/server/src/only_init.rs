//! A program that builds with or without feature `server`.

fn main() {
    let _profiler = kernscope::init();
}
