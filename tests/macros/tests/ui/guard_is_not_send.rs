fn is_send(_: impl Send) {}

fn main() {
    is_send(ks::range!("x"));
}
