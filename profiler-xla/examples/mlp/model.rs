//! The model: once as a StableHLO program, and once in plain Rust to check it against.

use kernscope::{annotate, range};

use crate::graph::{Graph, Value};

const BATCH: usize = 256;
/// The layers' inputs and outputs. The second layer does eight times the work of the first.
const WIDTHS: [usize; 3] = [256, 512, 2048];

#[annotate("bias")]
fn bias(graph: &mut Graph, x: &Value) -> Value {
    let row = graph.parameter([1, x.shape[1]]);
    let rows = graph.broadcast(&row, x.shape);
    graph.add(x, &rows)
}

#[annotate("activation", green)]
fn activation(graph: &mut Graph, x: &Value) -> Value {
    graph.tanh(x)
}

#[annotate("matmul", blue)]
fn matmul(graph: &mut Graph, x: &Value, width: usize) -> Value {
    let weights = graph.parameter([x.shape[1], width]);
    graph.dot(x, &weights)
}

#[annotate("mlp")]
fn mlp(graph: &mut Graph, mut x: Value) -> Value {
    for (index, &width) in WIDTHS[1..].iter().enumerate() {
        let _range = range!("layer", index = index);
        x = graph.timed(&x, |graph, x| {
            let x = matmul(graph, x, width);
            let x = bias(graph, &x);
            activation(graph, &x)
        });
    }
    x
}

/// The program, which takes [`arguments`].
pub fn stablehlo(markers: bool) -> String {
    let mut graph = Graph::new("forward", markers);
    let input = graph.parameter([BATCH, WIDTHS[0]]);
    let output = mlp(&mut graph, input);
    graph.finish(&output)
}

pub struct Matrix {
    pub data: Vec<f32>,
    pub shape: [usize; 2],
}

/// The input, then each layer's weights and bias.
pub fn arguments() -> Vec<Matrix> {
    let layers = WIDTHS.windows(2).flat_map(|pair| [[pair[0], pair[1]], [1, pair[1]]]);
    let mut state = 1_u32;
    let mut random = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        ((state >> 8) as f32 / (1 << 24) as f32 - 0.5) * 0.3
    };
    let matrix = |shape: [usize; 2]| Matrix {
        data: (0..shape[0] * shape[1]).map(|_| random()).collect(),
        shape,
    };
    [[BATCH, WIDTHS[0]]].into_iter().chain(layers).map(matrix).collect()
}

/// Compares some rows of XLA's `output` with plain Rust's, and returns the largest difference.
pub fn largest_error(arguments: &[Matrix], output: &[f32]) -> f32 {
    let (input, layers) = (&arguments[0], &arguments[1..]);
    let mut errors = Vec::new();
    for row in [0, BATCH / 2, BATCH - 1] {
        let mut x = input.data[row * WIDTHS[0]..][..WIDTHS[0]].to_vec();
        for layer in layers.chunks(2) {
            let mut sums = layer[1].data.clone();
            for (x, weights) in x.iter().zip(layer[0].data.chunks(sums.len())) {
                sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += x * weight);
            }
            x = sums.into_iter().map(f32::tanh).collect();
        }
        let found = &output[row * x.len()..][..x.len()];
        errors.extend(x.iter().zip(found).map(|(expected, found)| (expected - found).abs()));
    }
    errors.into_iter().max_by(f32::total_cmp).unwrap_or(f32::NAN)
}
