//! Two square matrices, and a check of their product. The CUDA twin includes this file too.

/// Matrices of small integers, whose product is exact in `f32` in any order of adding.
pub struct Inputs {
    side: usize,
    pub a: Vec<f32>,
    pub b: Vec<f32>,
}

impl Inputs {
    pub fn new(side: usize) -> Self {
        let matrix = |seed: u32| {
            let element = |at: u32| ((at ^ seed).wrapping_mul(2_654_435_761) >> 29) as f32 - 3.0;
            (0..(side * side) as u32).map(element).collect()
        };
        Self { side, a: matrix(1), b: matrix(0x5eed) }
    }

    /// Freivalds' check: it multiplies both sides by a vector, which is far quicker than the product.
    pub fn have_product(&self, product: &[f32]) -> bool {
        let times = |matrix: &[f32], vector: &[f64]| -> Vec<f64> {
            let dot = |row: &[f32]| row.iter().zip(vector).map(|(&x, y)| f64::from(x) * y).sum();
            matrix.chunks(self.side).map(dot).collect()
        };
        let vector: Vec<_> = (1..=self.side).map(|at| at as f64).collect();
        times(&self.a, &times(&self.b, &vector)) == times(product, &vector)
    }
}
