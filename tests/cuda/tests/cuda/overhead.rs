//! What the launch callback may not do.

use kernscope_cuda_support::{Fakes, Gpu, bare_launches};

use crate::heap::allocations;
use crate::trace::{BRIEF, record_within};

#[test]
fn a_launch_callback_allocates_nothing() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let trace = record_within(BRIEF, || {
            let _range = kernscope::range!("loop");
            // The harness allocates to look a symbol up, however many launches follow.
            let harness = allocations(|| bare_launches(stream, 0));
            assert_eq!(allocations(|| bare_launches(stream, 20_000)), harness);
        });
        assert_eq!((trace.process.calls().count(), trace.recording.lost()), (20_000, 0));
    });
}
