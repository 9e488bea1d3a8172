//! Spans of the `tracing` crate as scopes.

pub use kernscope_tracing::TracingLayer;

/// The `tracing_subscriber` layer that makes a scope of every span.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(kernscope::layer()).init();
///
/// let _model = kernscope::range!("model");
/// let _attention = tracing::trace_span!("attention", color = "green").entered();
/// assert_eq!(kernscope::Scope::current().to_string(), "model/attention");
/// ```
///
/// Like any annotation, a span is recorded only while a [`Session`](crate::Session) runs.
/// [`TracingLayer`] has the options, and the fields that it reads.
pub fn layer() -> TracingLayer {
    TracingLayer::default()
}
