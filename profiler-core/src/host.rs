//! A stream that runs on the host, for programs with no device.
//!
//! It uses only the public [`backend`] interface, and is the model for a back end of your own. What
//! touches its channel is `#[inline]`, so that only the programs that use it compile that.

use std::any::Any;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, JoinHandle};

use crate::backend::{self, Backend, Device, Operation, Port};
use crate::clock::now_ns;
use crate::lock::lock;
use crate::table::name::{self, Name};

/// Like a GPU's, the queue is bounded, and a launch waits when it is full.
const QUEUE_LENGTH: usize = 4096;

/// Each kernel is reported as it finishes, so there is nothing to start, flush or wait for.
struct HostBackend;

impl Backend for HostBackend {}

struct Host {
    port: Port,
    device: Device,
    api: Name,
}

static HOST: LazyLock<Host> = LazyLock::new(|| {
    let port = backend::register("host", HostBackend);
    Host { port, device: port.device(0, "host"), api: name::reserved("Stream::launch") }
});

type Panic = Box<dyn Any + Send>;

enum Work {
    Kernel {
        name: Name,
        correlation: u64,
        run: Box<dyn FnOnce() + Send>,
    },
    /// Its receiver learns that the stream has got this far when it is dropped.
    Fence(Sender<()>),
}

/// Runs closures in order on a thread of its own, as a device's stream runs kernels.
///
/// Each is timed as a kernel of the device `host`, under the scope that launched it. Dropping the
/// stream waits for what it has left. A forked child has no such thread, and must make a stream of
/// its own.
pub struct Stream {
    name: Name,
    /// `None` only while the stream is dropped.
    running: Option<(SyncSender<Work>, JoinHandle<()>)>,
    /// The first panic of a kernel that has not been passed on.
    unseen: Arc<Mutex<Option<Panic>>>,
}

impl Stream {
    /// Starts a stream.
    ///
    /// # Panics
    ///
    /// If the system can't start a thread.
    pub fn new(name: impl AsRef<str>) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        LazyLock::force(&HOST);
        let (name, number) = (name::reserved(name.as_ref()), COUNT.fetch_add(1, Relaxed));
        let (sender, receiver) = mpsc::sync_channel(QUEUE_LENGTH);
        let unseen = Arc::<Mutex<_>>::default();
        let theirs = unseen.clone();
        let thread = thread::Builder::new()
            .name(name.as_str().replace('\0', " "))
            .spawn(move || serve(&receiver, number, name, &theirs))
            .expect("a host stream needs a thread");
        Self { name, running: Some((sender, thread)), unseen }
    }

    /// Enqueues `kernel`, to run after everything launched before it. This returns at once unless
    /// 4,096 kernels are waiting.
    pub fn launch(&self, name: impl AsRef<str>, kernel: impl FnOnce() + Send + 'static) {
        let correlation = HOST.port.new_correlation();
        let work = Work::Kernel {
            name: name::reserved(name.as_ref()),
            correlation,
            run: Box::new(kernel),
        };
        _ = HOST.port.launch(HOST.api, correlation, || self.send(work));
    }

    /// Waits for everything launched so far.
    ///
    /// # Panics
    ///
    /// With the first panic of a kernel since the last call. The stream stays usable.
    #[inline]
    pub fn synchronize(&self) {
        static API: LazyLock<Name> = LazyLock::new(|| name::reserved("Stream::synchronize"));
        let (fence, reached) = mpsc::channel();
        HOST.port.synchronize(*API, || _ = self.send(Work::Fence(fence)).map(|()| reached.recv()));
        self.pass_panic_on();
    }

    fn pass_panic_on(&self) {
        let unseen = lock(&self.unseen).take();
        if let Some(panic) = unseen {
            panic::resume_unwind(panic);
        }
    }

    #[inline]
    fn send(&self, work: Work) -> Result<(), ()> {
        self.running.as_ref().ok_or(())?.0.send(work).map_err(drop)
    }
}

/// Runs a stream's work until it is dropped.
#[inline]
fn serve(queue: &Receiver<Work>, number: u64, stream: Name, unseen: &Mutex<Option<Panic>>) {
    for work in queue {
        match work {
            Work::Kernel { name, correlation, run } => {
                let start_ns = now_ns();
                let outcome = panic::catch_unwind(AssertUnwindSafe(run));
                let end_ns = now_ns();
                let kernel = Operation::kernel(HOST.device, correlation, name.as_str());
                HOST.port.report(kernel.stream(number, Some(stream)).time(start_ns, end_ns, 0));
                if let Err(panic) = outcome {
                    lock(unseen).get_or_insert(panic);
                }
            }
            Work::Fence(reached) => drop(reached),
        }
    }
}

impl Drop for Stream {
    #[inline]
    fn drop(&mut self) {
        let Some((sender, thread)) = self.running.take() else { return };
        drop(sender);
        // A kernel may hold the last handle to its own stream, and a forked child has no thread.
        if crate::is_forked_child() {
            std::mem::forget(thread);
        } else if thread.thread().id() != thread::current().id()
            && thread.join().is_ok()
            && !thread::panicking()
        {
            self.pass_panic_on();
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stream").field(&self.name).finish()
    }
}
