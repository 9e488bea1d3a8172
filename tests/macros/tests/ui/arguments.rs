use ks::{annotate, range, step};

#[annotate(green)]
fn color_in_place_of_name() {}

#[annotate("x", colour = green)]
fn unknown_key() {}

#[annotate("x", green, color = red)]
fn twice() {}

#[annotate("x", "#12345")]
fn short_hex() {}

#[annotate("")]
fn empty_name() {}

#[annotate("x", green, "extra")]
fn too_many() {}

fn main() {
    color_in_place_of_name();
    let _a = range!();
    let _b = range!(42);
    let _c = range!("x", index =);
    let _d = step!("train");
}
