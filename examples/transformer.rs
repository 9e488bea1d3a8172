//! A small transformer, run on the host stream and profiled.
//!
//! ```sh
//! cargo run --release -p kernscope --example transformer [FILE]
//! ```
//!
//! The model's functions only enqueue kernels and return, as they would on a GPU. The report still
//! charges each kernel to the function that launched it.

use std::sync::{Arc, OnceLock};

use kernscope::host::Stream;
use kernscope::{Session, annotate, range, step};

const TOKENS: usize = 128;
const WIDTH: usize = 128;
const HEADS: usize = 4;
const LAYERS: usize = 2;
const STEPS: u64 = 5;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).unwrap_or_else(|| "transformer.kscope".into());
    let stream = Stream::new("compute");
    let blocks: Vec<_> = (0..LAYERS).map(Block::new).collect();

    // `init` records if `kernscope run` asks it to. Otherwise the program reports on itself.
    let _profiler = kernscope::init();
    let asked = std::env::var_os("KERNSCOPE_OUT").is_some_and(|file| !file.is_empty());
    let session = if asked { None } else { Some(Session::start(path)?) };
    for i in 0..STEPS {
        let _step = step!("forward", i, steelblue);
        let mut x = Tensor::random(TOKENS, WIDTH, i, 1.0);
        for block in &blocks {
            x = block.forward(&stream, &x);
        }
        let _wait = range!("read output", gray);
        stream.synchronize();
        assert!(x.values().iter().all(|value| value.is_finite()));
    }
    if let Some(session) = session {
        print!("{}", session.stop()?.report()?);
    }
    Ok(())
}

/// One pre-norm transformer block.
struct Block {
    number: usize,
    qkv: Tensor,
    out: Tensor,
    up: Tensor,
    down: Tensor,
}

impl Block {
    fn new(number: usize) -> Self {
        let weights = |rows: usize, columns, seed| {
            Tensor::random(
                rows,
                columns,
                100 + 4 * number as u64 + seed,
                (rows as f32).sqrt().recip(),
            )
        };
        Self {
            number,
            qkv: weights(WIDTH, 3 * WIDTH, 0),
            out: weights(WIDTH, WIDTH, 1),
            up: weights(WIDTH, 4 * WIDTH, 2),
            down: weights(4 * WIDTH, WIDTH, 3),
        }
    }

    #[annotate("layer", slateblue, index = self.number)]
    fn forward(&self, stream: &Stream, x: &Tensor) -> Tensor {
        let x = add(stream, x, &self.attention(stream, &layer_norm(stream, x)));
        add(stream, &x, &self.mlp(stream, &layer_norm(stream, &x)))
    }

    #[annotate("attention", green)]
    fn attention(&self, stream: &Stream, x: &Tensor) -> Tensor {
        const HEAD: usize = WIDTH / HEADS;
        let qkv = matmul(stream, x, &self.qkv);
        let scores =
            launch(stream, "qk_scores", HEADS * TOKENS, TOKENS, [&qkv], |[qkv], row, out| {
                let (head, token) = (row / TOKENS, row % TOKENS);
                let query = &qkv.row(token)[head * HEAD..][..HEAD];
                for (other, score) in out.iter_mut().enumerate() {
                    let key = &qkv.row(other)[WIDTH + head * HEAD..][..HEAD];
                    *score = query.iter().zip(key).map(|(q, k)| q * k).sum::<f32>()
                        / (HEAD as f32).sqrt();
                }
            });
        let weights = softmax(stream, &scores);
        let mixed = launch(
            stream,
            "weighted_sum",
            TOKENS,
            WIDTH,
            [&weights, &qkv],
            |[weights, qkv], token, out| {
                for (head, out) in out.chunks_mut(HEAD).enumerate() {
                    for (other, &weight) in weights.row(head * TOKENS + token).iter().enumerate() {
                        add_scaled(out, weight, &qkv.row(other)[2 * WIDTH + head * HEAD..]);
                    }
                }
            },
        );
        matmul(stream, &mixed, &self.out)
    }

    #[annotate("mlp", orange)]
    fn mlp(&self, stream: &Stream, x: &Tensor) -> Tensor {
        let hidden = matmul(stream, x, &self.up);
        let active =
            launch(stream, "gelu", hidden.rows, hidden.columns, [&hidden], |[x], row, out| {
                for (out, &x) in out.iter_mut().zip(x.row(row)) {
                    *out = 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh());
                }
            });
        matmul(stream, &active, &self.down)
    }
}

#[annotate(color = 0x76B900, domain = "ops")]
fn softmax(stream: &Stream, x: &Tensor) -> Tensor {
    launch(stream, "softmax_rows", x.rows, x.columns, [x], |[x], row, out| {
        let largest = x.row(row).iter().copied().fold(f32::MIN, f32::max);
        out.iter_mut().zip(x.row(row)).for_each(|(out, x)| *out = (x - largest).exp());
        let sum: f32 = out.iter().sum();
        out.iter_mut().for_each(|out| *out /= sum);
    })
}

#[annotate("norm", purple, domain = "ops")]
fn layer_norm(stream: &Stream, x: &Tensor) -> Tensor {
    launch(stream, "layer_norm", x.rows, x.columns, [x], |[x], row, out| {
        let (x, count) = (x.row(row), out.len() as f32);
        let mean = x.iter().sum::<f32>() / count;
        let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / count;
        out.iter_mut().zip(x).for_each(|(out, x)| *out = (x - mean) / (variance + 1e-5).sqrt());
    })
}

fn matmul(stream: &Stream, a: &Tensor, b: &Tensor) -> Tensor {
    launch(stream, "matmul", a.rows, b.columns, [a, b], |[a, b], row, out| {
        a.row(row).iter().enumerate().for_each(|(k, &scale)| add_scaled(out, scale, b.row(k)));
    })
}

fn add(stream: &Stream, a: &Tensor, b: &Tensor) -> Tensor {
    launch(stream, "residual_add", a.rows, a.columns, [a, b], |inputs, row, out| {
        inputs.iter().for_each(|input| add_scaled(out, 1.0, input.row(row)));
    })
}

fn add_scaled(out: &mut [f32], scale: f32, x: &[f32]) {
    out.iter_mut().zip(x).for_each(|(out, x)| *out += scale * x);
}

/// Enqueues a kernel that fills a new tensor row by row, and returns that tensor at once.
fn launch<const N: usize>(
    stream: &Stream,
    name: &str,
    rows: usize,
    columns: usize,
    inputs: [&Tensor; N],
    fill_row: fn(&[Tensor; N], usize, &mut [f32]),
) -> Tensor {
    let result = Tensor { rows, columns, data: Arc::default() };
    let (inputs, output) = (inputs.map(Tensor::clone), result.data.clone());
    stream.launch(name, move || {
        let mut values = vec![0.0; rows * columns];
        values.chunks_mut(columns).enumerate().for_each(|(row, out)| fill_row(&inputs, row, out));
        output.get_or_init(|| values);
    });
    result
}

/// A matrix whose values exist once the kernel that makes it has run.
#[derive(Clone)]
struct Tensor {
    rows: usize,
    columns: usize,
    data: Arc<OnceLock<Vec<f32>>>,
}

impl Tensor {
    fn random(rows: usize, columns: usize, mut seed: u64, scale: f32) -> Self {
        let next = |_| {
            seed = seed
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            scale * ((seed >> 40) as f32 / (1 << 23) as f32 - 1.0)
        };
        let values: Vec<f32> = (0..rows * columns).map(next).collect();
        Self { rows, columns, data: Arc::new(values.into()) }
    }

    fn values(&self) -> &[f32] {
        self.data.get().expect("a stream runs kernels in order")
    }

    fn row(&self, row: usize) -> &[f32] {
        &self.values()[row * self.columns..][..self.columns]
    }
}
