//! The settings in `FAKE_CUDA`: `key=number` pairs, joined by commas.

use std::sync::LazyLock;

pub struct Config {
    /// The version of the driver, such as 12040.
    pub version: u32,
    /// The version of CUPTI, which decides the sizes of records and which bugs it has. Defaults to
    /// the driver's. The last digit is the update: 13001 is 13.0 Update 1.
    pub cupti_version: u32,
    pub devices: u32,
    /// How many of the devices, from the first, are V100s.
    pub old_devices: u32,
    /// What `cuptiSubscribe` answers.
    pub subscribe_error: u32,
    /// What `nvmlInit_v2` answers.
    pub nvml_error: u32,
    pub first_correlation: u32,
    /// 0: a driver call shares the ID of the runtime call around it. 1: it has its own, which its
    /// records carry. 2: it has its own, and its records carry the runtime call's.
    pub nested_ids: u32,
    /// Makes a record when its work ends, rather than when it is launched.
    pub lazy_records: bool,
    /// Lets a forced flush return before its buffers are delivered.
    pub late_buffers: bool,
    /// Closes a buffer at this many records, however large it is.
    pub buffer_records: usize,
    /// Makes CUPTI report durations at this percentage of the true ones.
    pub duration_percent: u64,
    /// Which ID a graph launch's records carry after the first session, before CUPTI 13.1 Update 1.
    /// 0: the right one. 1: zero. 2: that of the executable's first launch.
    pub wrong_graph_ids: u32,
    /// Asks for a new buffer as soon as it has returned one, and never returns an empty buffer.
    pub keeps_buffers: bool,
    /// Destroys, with a context, those of its records that no flush has seen finished.
    pub context_loses_records: bool,
    /// Ends each buffer with an incomplete record.
    pub incomplete_record: bool,
}

pub static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let text = std::env::var("FAKE_CUDA").unwrap_or_default();
    let mut pairs: Vec<_> = text.split(',').filter_map(|pair| pair.split_once('=')).collect();
    let mut take = |key: &str, default: u32| {
        let found = pairs.iter().position(|pair| pair.0 == key);
        found.map_or(default, |at| pairs.remove(at).1.parse().expect("a setting is a number"))
    };
    let version = take("version", 12090);
    let config = Config {
        version,
        cupti_version: take("cupti_version", version),
        old_devices: take("old_devices", 0),
        wrong_graph_ids: take("wrong_graph_ids", 1),
        keeps_buffers: take("keeps_buffers", 0) != 0,
        context_loses_records: take("context_loses_records", 0) != 0,
        incomplete_record: take("incomplete_record", 0) != 0,
        devices: take("devices", 1),
        subscribe_error: take("subscribe_error", 0),
        nvml_error: take("nvml_error", 0),
        first_correlation: take("first_correlation", 1),
        nested_ids: take("nested_ids", 0),
        lazy_records: take("lazy_records", 0) != 0,
        late_buffers: take("late_buffers", 0) != 0,
        buffer_records: take("buffer_records", u32::MAX) as usize,
        duration_percent: take("duration_percent", 100).into(),
    };
    assert!(pairs.is_empty(), "unknown settings in FAKE_CUDA: {pairs:?}");
    config
});
