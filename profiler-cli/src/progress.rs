//! Progress on standard error, when that is a terminal and the work is long.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// Work that ends sooner than this shows nothing.
const QUIET: Duration = Duration::from_millis(400);

/// A bar of bytes, which is cleared when its last clone is dropped.
#[derive(Clone)]
pub struct Progress {
    bar: ProgressBar,
    started: Instant,
}

impl Progress {
    /// A bar for `total` bytes. If the work goes over them again, the bar starts again.
    pub fn bytes(label: &'static str, total: u64) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
            .with_style(style)
            .with_message(label)
            .with_finish(ProgressFinish::AndClear);
        Self { bar, started: Instant::now() }
    }

    /// Counts `bytes` more as done.
    pub fn advance(&self, bytes: u64) {
        if self.bar.is_hidden() && !self.bar.is_finished() && self.started.elapsed() > QUIET {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        if Some(self.bar.position()) >= self.bar.length() {
            self.bar.set_position(0);
        }
        self.bar.inc(bytes);
    }

    /// Takes the bar off the terminal for good. Call it before printing.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
