//! Gets records out of CUPTI: on a timer, while someone waits for them, and when tracing stops.
//!
//! An ordinary flush returns only the buffers whose records have all finished, so later work can
//! hold back records that we need. A forced flush returns those too, but the unfinished records in
//! them lose their times. We force one only when nobody wants that later work.
//!
//! Every wait here is for the records of launches. None is for all buffers to come back, because
//! some never do: see [`Checkpoint`].

use std::sync::Mutex;
use std::time::{Duration, Instant};

use kernscope_core::backend::Port;

use crate::buffers::Checkpoint;
use crate::fence::Fence;
use crate::graph::launches;
use crate::sys::Cupti;
use crate::{Error, Libraries, activity, correlation, counts, early_start, failure, lock, poll};

/// How long a record may take to arrive after the flush that should have delivered it.
const LATE_RECORD_TIMEOUT: Duration = Duration::from_secs(1);
/// Kernels that have had no record for this long may have lost them to another profiler.
const STALL_TIME: Duration = Duration::from_millis(500);
/// How long the last flush waits for such records. A recorder gives a back end 0.5 s to stop.
const STALLED_RECORD_TIMEOUT: Duration = Duration::from_millis(250);

/// Held over a flush and the reports that follow it, so that the next thread to flush has seen both.
static FLUSH_LOCK: Mutex<()> = Mutex::new(());
/// Since when finished kernels have had no records. `measure` waits in short slices, so this has to
/// outlast one wait.
static RECORDS_MISSING_SINCE: Mutex<Option<Instant>> = Mutex::new(None);
/// While some kernels lack records: how many records had arrived, and since when it has been so many.
static STALL: Mutex<Option<(u64, Instant)>> = Mutex::new(None);

/// Has CUPTI return its buffers, and reports what it has dropped.
pub fn flush(cupti: &Cupti, port: Port, forced: bool) {
    let _flushing = lock(&FLUSH_LOCK);
    if failure::is_finalized() || early_start::is_inside_cu_init() {
        return;
    }
    if let Err(error) = cupti.flush(forced) {
        failure::report(cupti.explain(error));
    }
    activity::report_deferred();
    let dropped = cupti.take_dropped();
    port.lost("cupti_dropped", dropped);
    // CUPTI doesn't say what it dropped, and the launches that lack records must not be waited for.
    counts::KERNELS.add_records(dropped);

    let (mut stall, recorded) = (lock(&STALL), counts::KERNELS.recorded());
    if counts::KERNELS.are_equal() {
        *stall = None;
    } else if stall.is_none_or(|(before, _)| before != recorded) {
        *stall = Some((recorded, Instant::now()));
    }
}

/// Whether records have been missing for so long that they will not come. If so, it reports that.
fn gave_up_on_missing_records(missing: u64) -> bool {
    let since = *lock(&RECORDS_MISSING_SINCE).get_or_insert_with(Instant::now);
    let gave_up = since.elapsed() >= LATE_RECORD_TIMEOUT;
    if gave_up {
        failure::report(Error::RecordsMissing { kernels: missing });
    }
    gave_up
}

/// Waits until the device has finished what was launched so far, and every graph launch has all of
/// its records. Returns false at the deadline.
///
/// The caller then waits for the one record of each other launch, which it tracks itself.
pub fn wait_for_launches(libraries: &Libraries, port: Port, deadline: Instant) -> bool {
    let remaining = || deadline.saturating_duration_since(Instant::now());
    let last_call = correlation::latest();
    let kernels = counts::KERNELS.launched();
    let mut graphs = launches::enqueued();
    let mut fence = Fence::place(libraries.driver);
    if !poll::until(remaining(), || failure::has_failed() || fence.reached()) {
        return false;
    }
    launches::mark_finished(|id, call| {
        graphs.binary_search(&id).is_ok() && fence.covers(call.stream)
    });
    flush(&libraries.cupti, port, false);
    let buffers = Checkpoint::now();

    let all_finished = fence.covers_all();
    let is_only_subscriber = port.subscriber_count() == 1;
    // With no call since the fence, no record was unfinished, so that flush held nothing back.
    let was_idle = all_finished && correlation::latest() == last_call;
    // A launch that has a record can have more only in buffers that were lent since it began: an
    // older buffer was full before the fence. On a stream without a fence that may not hold, which
    // is harmless for a session alone, because it ends with a forced flush.
    let older_buffers_are_done = all_finished || (is_only_subscriber && port.is_recording());
    let mut forced_at = None;
    if all_finished && is_only_subscriber && !buffers.all_returned() {
        flush(&libraries.cupti, port, true);
        forced_at = Some(Instant::now());
    }

    let mut is_done = || {
        let all_returned = buffers.all_returned();
        let nothing_more_comes =
            all_returned || forced_at.is_some_and(|at| at.elapsed() >= LATE_RECORD_TIMEOUT);
        // Only an unfinished record holds a buffer back, and its launch would still lack it.
        let nothing_is_held_back = was_idle
            || (counts::KERNELS.are_equal()
                && counts::TRANSFERS.are_equal()
                && launches::have_all_finished());
        launches::close_complete(&mut graphs, |launch| {
            let has_newer_buffers =
                || older_buffers_are_done && buffers.all_returned_since(launch.buffers_at_start);
            nothing_more_comes
                || (launch.has_records && (nothing_is_held_back || has_newer_buffers()))
        });
        activity::report_deferred();
        let missing = counts::KERNELS.missing(kernels);
        if missing > 0 && all_finished && (all_returned || forced_at.is_some()) {
            return gave_up_on_missing_records(missing);
        }
        *lock(&RECORDS_MISSING_SINCE) = None;
        graphs.is_empty()
    };
    poll::until(remaining(), || {
        if failure::has_failed() || is_done() {
            return true;
        }
        flush(&libraries.cupti, port, false);
        is_done()
    })
}

/// Takes the last records, finished or not, after the callbacks have been switched off.
pub fn finish(cupti: &Cupti, port: Port) {
    flush(cupti, port, false);
    let is_stalled = lock(&STALL).is_some_and(|(_, since)| since.elapsed() >= STALL_TIME);
    let buffers = Checkpoint::now();
    if !buffers.all_returned() {
        correlation::observe(correlation::latest() + 1, false);
        flush(cupti, port, true);
        let mut graphs = launches::enqueued();
        let timeout = if is_stalled { STALLED_RECORD_TIMEOUT } else { LATE_RECORD_TIMEOUT };
        poll::until(timeout, || {
            let all_returned = buffers.all_returned();
            activity::report_deferred();
            launches::close_complete(&mut graphs, |launch| launch.has_records);
            let has_all_records = graphs.is_empty() && counts::KERNELS.are_equal();
            all_returned || has_all_records || failure::has_failed()
        });
    }
    // At exit and after a capture nothing asks the device whether it has finished, so
    // `wait_for_launches` has not judged these. A running kernel would have left an untimed record.
    let missing = counts::KERNELS.missing(counts::KERNELS.launched());
    if is_stalled && missing > 0 && !failure::has_failed() {
        port.note(&format!(
            "CUPTI delivered no records for {missing} of the kernels. Unless they were still \
             running, another profiler in this process, such as torch.profiler, has taken them. Turn \
             that profiler off, or set KERNSCOPE_CUDA=off to leave CUDA to it."
        ));
    }
    *lock(&STALL) = None;
    *lock(&RECORDS_MISSING_SINCE) = None;
}
