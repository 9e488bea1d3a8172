//! The loops that record nothing.
//!
//! A loop of a few cycles is half as slow again in some places in a cache line as in others, and any
//! change to the program moves it. So each case is the mean of a copy in each place.

use std::hint::black_box;
use std::path::Path;

use kernscope::range;
use tracing::{Level, span};

use crate::cases::{Cost, LEAVES, alone};
use crate::system::place_code;

fn mean(copies: [fn() -> Cost; 4]) -> Option<Cost> {
    let thread = copies.map(|copy| copy().thread).iter().sum::<f64>() / 4.0;
    Some(Cost { thread, process: thread })
}

fn ranges<const PLACE: usize>() -> Cost {
    alone(|| {
        let _root = range!("root");
        place_code::<PLACE>();
        for _ in 0..LEAVES {
            let _leaf = range!("leaf");
            black_box(());
        }
    })
}

/// The loop of [`ranges_with_work`], which needs its index, with a plain range.
fn ranges_without_work<const PLACE: usize>() -> Cost {
    alone(|| {
        let _root = range!("root");
        place_code::<PLACE>();
        for row in 0..LEAVES as u64 {
            let _leaf = range!("leaf");
            black_box(row);
        }
    })
}

fn ranges_with_work<const PLACE: usize>() -> Cost {
    let size = black_box(64_u64);
    alone(|| {
        let _root = range!("root");
        place_code::<PLACE>();
        for row in 0..LEAVES as u64 {
            let _leaf = range!("leaf", flops = 2 * row * size, bytes = 4 * size, items = row);
            black_box(row);
        }
    })
}

fn spans<const PLACE: usize>() -> Cost {
    alone(|| {
        let _root = span!(Level::INFO, "root").entered();
        place_code::<PLACE>();
        for _ in 0..LEAVES {
            let _leaf = span!(Level::INFO, "leaf").entered();
            black_box(());
        }
    })
}

pub fn kernscope(_: &Path) -> Option<Cost> {
    mean([ranges::<0>, ranges::<16>, ranges::<32>, ranges::<48>])
}

pub fn without_work(_: &Path) -> Option<Cost> {
    mean([
        ranges_without_work::<0>,
        ranges_without_work::<16>,
        ranges_without_work::<32>,
        ranges_without_work::<48>,
    ])
}

pub fn with_work(_: &Path) -> Option<Cost> {
    mean([
        ranges_with_work::<0>,
        ranges_with_work::<16>,
        ranges_with_work::<32>,
        ranges_with_work::<48>,
    ])
}

pub fn tracing(_: &Path) -> Option<Cost> {
    mean([spans::<0>, spans::<16>, spans::<32>, spans::<48>])
}
