//! Trains a small model with candle on the CPU. Nothing here knows of kernscope:
//!
//! ```text
//! kernscope run --sample -- target/debug/train
//! ```
//!
//! It has two faults to find. One layer is far wider than the others, and attention makes a copy that
//! `matmul` doesn't need. The program also prints its own timers, to compare the samples with.

use std::time::Duration;

use candle_core::{DType, Device, Module, Result, Tensor};
use candle_nn::{Linear, Optimizer, SGD, VarBuilder, VarMap, linear_no_bias, loss};
use cpu_time::ProcessTime;

const TOKENS: usize = 32;
const WIDTH: usize = 128;
const MEMORY: usize = 512;
const HIDDEN: usize = 4096;

/// Attends to a fixed memory.
struct Attention {
    query: Linear,
    memory: Tensor,
}

impl Attention {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let keys = self.memory.t()?.contiguous()?;
        let scores = self.query.forward(x)?.matmul(&keys)?;
        (scores.relu()? / MEMORY as f64)?.matmul(&self.memory)
    }
}

struct FeedForward {
    up: Linear,
    down: Linear,
}

impl FeedForward {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.down.forward(&self.up.forward(x)?.gelu()?.tanh()?.silu()?)
    }
}

struct Head {
    out: Linear,
}

impl Head {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.out.forward(x)
    }
}

struct Model {
    attention: Attention,
    feed_forward: FeedForward,
    head: Head,
}

impl Model {
    fn new(weights: &VarBuilder) -> Result<Self> {
        let linear = |from, to, name| linear_no_bias(from, to, weights.pp(name));
        let memory = Tensor::randn(0_f32, 1.0, (MEMORY, WIDTH), weights.device())?;
        Ok(Self {
            attention: Attention { query: linear(WIDTH, WIDTH, "query")?, memory },
            feed_forward: FeedForward {
                up: linear(WIDTH, HIDDEN, "up")?,
                down: linear(HIDDEN, WIDTH, "down")?,
            },
            head: Head { out: linear(WIDTH, 1, "out")? },
        })
    }

    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.head.forward(&self.feed_forward.forward(&self.attention.forward(x)?)?)
    }
}

fn main() -> Result<()> {
    let steps = std::env::args().nth(1).map_or(Ok(20), |steps| steps.parse())?;
    let variables = VarMap::new();
    let model = Model::new(&VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu))?;
    let mut optimizer = SGD::new(variables.all_vars(), 1e-4)?;
    let x = Tensor::randn(0_f32, 1.0, (TOKENS, WIDTH), &Device::Cpu)?;
    let target = x.mean_keepdim(1)?;

    let (mut forward, mut backward) = (Duration::ZERO, Duration::ZERO);
    for _ in 0..steps {
        let start = ProcessTime::now();
        let prediction = model.forward(&x)?;
        forward += start.elapsed();
        let loss = loss::mse(&prediction, &target)?;
        let start = ProcessTime::now();
        let gradients = loss.backward()?;
        backward += start.elapsed();
        optimizer.step(&gradients)?;
    }
    println!("CPU time: forward {} ms, backward {} ms", forward.as_millis(), backward.as_millis());
    Ok(())
}
