//! A candle training program with no annotations, under `--sample`.

use kernscope_test_support::tool;

use crate::{Recorded, functions, path_of};

#[test]
#[ignore = "needs the training program of examples/candle-bert"]
fn samples_name_the_slow_layer_and_the_needless_copy_and_split_backward() {
    let recorded = Recorded::new(&["--sample"], tool("KERNSCOPE_TEST_CANDLE_TRAIN"), &[]);
    let time_ns = |path: &str| recorded.figure(&format!("main/{path}"), "sampled_ns");
    let layer_ns = |layer: &str| time_ns(&format!("Model::forward/{layer}::forward"));
    assert!(layer_ns("FeedForward") > layer_ns("Attention") + layer_ns("Head"));

    let copy_ns = time_ns("Model::forward/Attention::forward/Tensor::contiguous");
    assert!(copy_ns > layer_ns("Attention") / 10, "{copy_ns} of {}", layer_ns("Attention"));

    let under_backward = functions(&recorded.json).iter().filter_map(|row| {
        let name = path_of(row).strip_prefix("main/Tensor::backward/")?.to_owned();
        Some((name, row["sampled_ns"].as_u64().unwrap()))
    });
    let parts: Vec<_> = under_backward.collect();
    assert!(parts.len() >= 4 && parts.iter().any(|part| part.0 == "Tensor::matmul"), "{parts:?}");
    assert!(parts.iter().map(|part| part.1).sum::<u64>() > time_ns("Tensor::backward") / 10 * 9);

    // The program's own timers include its pool's threads.
    let words: Vec<_> = recorded.text.lines().next().unwrap().split(' ').collect();
    for (path, own_ms) in [("Model::forward", words[3]), ("Tensor::backward", words[6])] {
        let ratio = time_ns(path) as f64 / 1e6 / own_ms.parse::<f64>().unwrap();
        assert!((0.8..1.2).contains(&ratio), "{path}: the samples are {ratio} of its timer");
    }
    for name in ["FeedForward::forward", "Tensor::contiguous", "Tensor::backward", "Tensor::matmul"]
    {
        assert!(recorded.says(name), "the text lacks {name}");
    }
}
