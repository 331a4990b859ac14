//! Spans for sagas and attempts. With the `opentelemetry` feature, each saga is one trace.

use tracing::{Span, info_span};

pub(crate) use self::context::traceparent;
use crate::{
    machine::instance::{Instance, Visit},
    model::{graph::Graph, ids::SagaId},
};

/// The context to store with a new saga: that of a span under the caller's.
pub(crate) fn begin(graph: &Graph, id: &SagaId) -> Option<String> {
    let span = || info_span!("saga.start", saga.name = graph.name, saga.id = id.as_str());
    cfg!(feature = "opentelemetry").then(span).as_ref().and_then(traceparent)
}

/// Covers one stretch for which this node has the saga.
pub(crate) fn saga_span(saga: &Instance) -> Span {
    let span = info_span!(
        parent: None,
        "saga",
        saga.name = saga.graph.name,
        saga.version = saga.graph.version,
        saga.id = saga.id.as_str(),
    );
    if let Some(stored) = &saga.start.traceparent {
        context::continue_trace(&span, stored);
    }
    span
}

pub(crate) fn attempt_span(visit: &Visit) -> Span {
    info_span!(
        "saga.attempt",
        step = visit.step.as_str(),
        task = ?visit.task,
        visit = visit.number,
        attempt = visit.attempts,
    )
}

#[cfg(feature = "opentelemetry")]
mod context {
    use opentelemetry::{
        Context,
        trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState},
    };
    use tracing::Span;
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    pub fn traceparent(span: &Span) -> Option<String> {
        let context = span.context();
        let span = context.span();
        let ids = span.span_context();
        let header =
            || format!("00-{}-{}-{:02x}", ids.trace_id(), ids.span_id(), ids.trace_flags());
        ids.is_valid().then(header)
    }

    pub fn continue_trace(span: &Span, traceparent: &str) -> Option<()> {
        let mut parts = traceparent.split('-').skip(1);
        let trace = TraceId::from_hex(parts.next()?).ok()?;
        let parent = SpanId::from_hex(parts.next()?).ok()?;
        let flags = TraceFlags::new(u8::from_str_radix(parts.next()?, 16).ok()?);
        let remote = SpanContext::new(trace, parent, flags, true, TraceState::NONE);
        span.set_parent(Context::new().with_remote_span_context(remote)).ok()
    }
}

#[cfg(not(feature = "opentelemetry"))]
mod context {
    use tracing::Span;

    pub fn traceparent(_: &Span) -> Option<String> {
        None
    }

    pub fn continue_trace(_: &Span, _: &str) -> Option<()> {
        None
    }
}
