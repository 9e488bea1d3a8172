use ks::annotate;

#[annotate]
struct Model;

#[annotate]
const fn constant() {}

#[annotate(skip)]
fn skipped() {}

trait Layer {
    #[annotate]
    fn forward();
}

#[annotate(index = 3)]
impl Model {}

fn main() {}
