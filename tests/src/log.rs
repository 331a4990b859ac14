//! Captures what one test logs.

use std::{
    fs::File,
    io::{Read, Seek},
};

use tracing::{Dispatch, subscriber::DefaultGuard};
use tracing_subscriber::{
    fmt::{self, format::FmtSpan},
    layer::SubscriberExt,
    registry,
};

/// Every event and span of this thread, until it is dropped.
pub struct Log {
    file: File,
    /// With a single subscriber, `tracing` would let another test's thread switch a span off.
    _second: Dispatch,
    _guard: DefaultGuard,
}

impl Log {
    /// Starts to record.
    pub fn capture() -> Self {
        let file = tempfile::tempfile().unwrap();
        let layer =
            fmt::layer().with_span_events(FmtSpan::FULL).with_writer(file.try_clone().unwrap());
        let _second = Dispatch::new(registry());
        Self { file, _second, _guard: tracing::subscriber::set_default(registry().with(layer)) }
    }

    /// All that was logged.
    pub fn text(mut self) -> String {
        let mut text = String::new();
        self.file.rewind().and_then(|()| self.file.read_to_string(&mut text)).unwrap();
        text
    }
}
