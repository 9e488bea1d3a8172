//! A loop with three common faults. `kernscope run` finds them.

use kernscope::host::Stream;
use kernscope::{annotate, step};
use kernscope_walkthrough::{
    Buffer, ROWS, WIDTH, load_batch, normalize_row, project, read_loss, steps,
};

#[annotate]
fn normalize(stream: &Stream, batch: &Buffer) {
    for row in 0..ROWS {
        let batch = batch.clone();
        stream.launch("normalize_row", move || {
            normalize_row(&mut batch.lock()[row * WIDTH..][..WIDTH])
        });
    }
}

fn main() {
    let _profiler = kernscope::init();
    let (stream, losses) = (Stream::new("compute"), Buffer::default());
    let mut loss = 0.0;
    for number in 0..steps() {
        let _step = step!("train", number);
        let batch = load_batch(number);
        normalize(&stream, &batch);
        project(&stream, &batch, &losses);
        loss = read_loss(&stream, &losses);
    }
    println!("mean loss {loss:.3}");
}
