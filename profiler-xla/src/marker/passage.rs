//! Brings what markers see on XLA's threads back to the execution that they are in.
//!
//! XLA gives a marker its execution's launch ID, and that is the only link between the two.

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, Weak};

use kernscope_core::lock;

/// The most passages kept for one execution. Markers in a loop can pass any number of times.
const MAX_PASSAGES: usize = 1 << 14;

const TOO_MANY: &str = "An XLA execution passed more than 16,384 markers, so it is timed whole. \
                        Move the markers out of the loop.";
const SAME_LAUNCH_ID: &str = "XLA executions that ran together had one launch ID, so their markers \
                              are ignored and they are timed whole. Leave launch_id at 0.";

/// Launch IDs of our own are negative, to stay clear of callers' counters.
static NEXT_LAUNCH_ID: AtomicI32 = AtomicI32::new(0);

static LISTENERS: Mutex<Vec<(i32, Weak<Listener>)>> = Mutex::new(Vec::new());

/// An execution went past a marker.
#[derive(Debug)]
pub(crate) struct Passage {
    pub time_ns: i64,
    /// The hardware ID of the device that it ran on.
    pub device: i32,
    /// The marker's `op_name`.
    pub label: String,
}

/// Collects the passages of one execution, for as long as it lives.
#[derive(Debug)]
pub(crate) struct Listener {
    launch_id: i32,
    /// Or why they cannot be used, as a note for the report.
    passages: Mutex<Result<Vec<Passage>, &'static str>>,
}

impl Listener {
    /// Listens under the caller's launch ID, or under a new one.
    pub fn new(launch_id: Option<i32>) -> Arc<Self> {
        let launch_id =
            launch_id.unwrap_or_else(|| NEXT_LAUNCH_ID.fetch_add(1, Ordering::Relaxed) | i32::MIN);
        let listener = Arc::new(Self { launch_id, passages: Mutex::new(Ok(Vec::new())) });
        let mut listeners = lock(&LISTENERS);
        listeners.retain(|(_, other)| other.strong_count() > 0);
        let twins = listeners.iter().filter(|(id, _)| *id == launch_id);
        for twin in twins.filter_map(|(_, twin)| twin.upgrade()) {
            for confused in [&twin, &listener] {
                *lock(&confused.passages) = Err(SAME_LAUNCH_ID);
            }
        }
        listeners.push((launch_id, Arc::downgrade(&listener)));
        listener
    }

    /// The listener of the execution with this launch ID.
    pub fn find(launch_id: i32) -> Option<Arc<Self>> {
        let listeners = lock(&LISTENERS);
        listeners.iter().filter(|(id, _)| *id == launch_id).find_map(|(_, found)| found.upgrade())
    }

    pub fn launch_id(&self) -> i32 {
        self.launch_id
    }

    pub fn push(&self, passage: Passage) {
        match &mut *lock(&self.passages) {
            Ok(passages) if passages.len() < MAX_PASSAGES => passages.push(passage),
            full @ Ok(_) => *full = Err(TOO_MANY),
            Err(_) => {}
        }
    }

    /// Takes the passages of one device, or of all.
    pub fn take(&self, device: Option<i32>) -> Result<Vec<Passage>, &'static str> {
        let wanted = |passage: &mut Passage| device.is_none_or(|id| id == passage.device);
        match &mut *lock(&self.passages) {
            Ok(passages) => Ok(passages.extract_if(.., wanted).collect()),
            Err(cause) => Err(*cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_running_executions_with_one_launch_id_both_lose_their_markers() {
        let (first, second) = (Listener::new(Some(7)), Listener::new(Some(7)));
        assert_eq!(first.take(None).unwrap_err(), SAME_LAUNCH_ID);
        assert_eq!(second.take(None).unwrap_err(), SAME_LAUNCH_ID);
        drop((first, second));
        assert!(Listener::new(Some(7)).take(None).is_ok());
    }

    #[test]
    fn an_execution_with_too_many_passages_keeps_none() {
        let listener = Listener::new(None);
        for _ in 0..=MAX_PASSAGES {
            listener.push(Passage { time_ns: 0, device: 0, label: String::new() });
        }
        assert_eq!(listener.take(None).unwrap_err(), TOO_MANY);
    }
}
