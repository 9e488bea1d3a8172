use ks::{annotate, range, step};

struct Tensor;

#[annotate("x", rapid)]
fn unknown_color() {}

fn main() {
    let _a = range!("x", index = Tensor);
    let _b = range!("x", payload = "text");
    let _c = step!("train", 1.5_f32);
}
