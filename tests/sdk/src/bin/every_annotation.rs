//! Uses each kind of annotation once, with no session, for an NVTX tool to see.

use std::thread;

use kernscope::{Scope, mark, range, start_range, step};

fn main() {
    let _step = step!("train", 7, red, category = 12);
    let _layer =
        range!("layer", "#102030", index = 3, payload = -5, domain = "model", category = "compute");
    mark!("loss", payload = 0.25, domain = "model");
    let request = start_range!(String::from("request/1"), cyan);
    let scope = Scope::current();
    let worker = thread::spawn(move || {
        let _own = range!("worker");
        let _entered = scope.enter();
        let _inner = range!("inner");
        request.end();
    });
    worker.join().expect("the worker doesn't panic");
}
