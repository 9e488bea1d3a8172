//! The annotations.

/// Puts each call of a function in a range.
///
/// ```
/// use kernscope::annotate;
///
/// #[annotate]
/// fn embed() {}
///
/// #[annotate("attention", green)]
/// async fn attend() {}
///
/// struct Layer(usize);
///
/// #[annotate(domain = "model")] // `Layer::new`, `layer[3]`
/// impl Layer {
///     fn new(number: usize) -> Self { Self(number) }
///
///     #[annotate("layer", index = self.0)]
///     fn forward(&self) {}
///
///     #[annotate(skip)]
///     fn number(&self) -> usize { self.0 }
/// }
/// ```
///
/// It takes the arguments of [`range!`](crate::range), and costs the same. The name defaults to the
/// function's; a name made at run time is written `name = expression`.
///
/// On an `impl` block it annotates every method but `const` ones, as `Type::method`. A name given to
/// the block replaces `Type`, and methods inherit its colour, domain and category.
///
/// An `async fn`, or a function that ends in `async move { ... }`, is in scope while it is polled.
///
/// Where kernscope is reached through another crate, add `crate = path::to::kernscope`.
pub use kernscope_macros::annotate;

/// Opens a range, and returns the [`Range`](crate::Range) guard that closes it.
///
/// ```
/// use kernscope::{Scope, range};
///
/// let _model = range!("model", blue);
/// for i in 0..2 {
///     let _layer = range!("layer", index = i, payload = 768);
///     assert_eq!(Scope::current().to_string(), format!("model/layer[{i}]"));
/// }
/// ```
///
/// | Argument | Takes |
/// |---|---|
/// | the name, first | a string literal, or at run time a [`Name`](crate::Name) or a string |
/// | the colour, second, or `color =` | a CSS colour name (`green`, `"green"`), `0x76B900` or `"#76B900"`. The default follows from the name |
/// | `index =` | an integer, a `Name` or a string that tells instances apart: `layer[3]` |
/// | `payload =` | a number to store with this one range |
/// | `flops =`, `bytes =`, `items =` | integers: the work that this one range stands for, from which reports give rates |
/// | `dtype =` | the type of the FLOPs, which chooses the device's peak: `"f64"`, `"f32"`, `"tf32"`, `"f16"`, `"bf16"`, `"f8"` or `"i8"` |
/// | `domain =` | the NVTX domain's name |
/// | `category =` | the NVTX category's name or number |
///
/// A call site may have 4,096 distinct indices and run-time names. Later ones read `layer[*]`.
///
/// Work is evaluated just after the range opens, and only while a session records, a `measure` call
/// runs or a program is being built. So its expressions should have no side effects, and can't use
/// `?` or `.await`.
///
/// It costs a few nanoseconds, and two clock reads more while a session records. A name or an index
/// that is a string at run time takes a lock as well; a `Name` does not.
#[macro_export]
macro_rules! range {
    ($($arguments:tt)*) => { $crate::__private::annotation!(range [$crate] $($arguments)*) };
}

/// Opens a range that is also a step of the program, such as one batch or one token.
///
/// ```
/// for i in 0..3 {
///     let _step = kernscope::step!("train", i);
/// }
/// ```
///
/// An operation belongs to the step that is open when it is launched, on any thread. After the
/// number come the other arguments of [`range!`]. It costs a little more than a range.
#[macro_export]
macro_rules! step {
    ($($arguments:tt)*) => { $crate::__private::annotation!(step [$crate] $($arguments)*) };
}

/// Marks an instant. It takes the arguments of [`range!`] but no work, and costs about half as much.
///
/// ```
/// kernscope::mark!("checkpoint saved", payload = 0.25);
/// ```
#[macro_export]
macro_rules! mark {
    ($($arguments:tt)*) => { $crate::__private::annotation!(mark [$crate] $($arguments)*) };
}

/// Records a value that changes over time. The value is an integer or a float, and is stored as an
/// `f64`.
///
/// ```
/// # let loss = 0.25;
/// kernscope::counter!("loss", loss);
/// kernscope::counter!("queue", 12, index = 3); // the counter `queue[3]`
/// ```
///
/// A counter belongs to the process: its name alone identifies it, in any scope and on any thread.
/// The value is always evaluated. It costs as much as a [`mark!`], and NVTX gets it as one.
#[macro_export]
macro_rules! counter {
    ($($arguments:tt)*) => { $crate::__private::annotation!(counter [$crate] $($arguments)*) };
}

/// Starts a range that may end on another thread, and returns its
/// [`MovableRange`](crate::MovableRange). It takes the arguments of [`range!`], and costs about twice
/// as much.
///
/// ```
/// let request = kernscope::start_range!("request", orange);
/// std::thread::spawn(move || request.end()).join().unwrap();
/// ```
#[macro_export]
macro_rules! start_range {
    ($($arguments:tt)*) => { $crate::__private::annotation!(start [$crate] $($arguments)*) };
}
