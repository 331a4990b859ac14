//! Telling the log, and the application, how far a migration has come.

use std::{fmt, sync::Arc};

/// Where a migration of the tables stands. It displays as one line.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct MigrationProgress {
    /// The format that it leads to.
    pub format: i64,
    /// The step that is running, from 1.
    pub step: usize,
    /// How many steps it has.
    pub steps: usize,
    /// What the step does.
    pub action: String,
    /// For a step that copies rows, how many it has to copy, if they could be counted.
    pub rows: Option<u64>,
    /// How many of them have been copied, by any node.
    pub rows_done: u64,
}

impl MigrationProgress {
    pub(super) fn new(format: i64, step: usize, steps: usize, action: String) -> Self {
        Self { format, step, steps, action, rows: None, rows_done: 0 }
    }
}

impl fmt::Display for MigrationProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { format, step, steps, action, rows, rows_done } = self;
        write!(f, "migrating to format {format}, step {step} of {steps}: {action}")?;
        match rows {
            Some(rows) => write!(f, ", {rows_done} of {rows}"),
            None if *rows_done > 0 => write!(f, ", {rows_done} so far"),
            None => Ok(()),
        }
    }
}

type Callback = dyn Fn(&MigrationProgress) + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Reporter(pub Option<Arc<Callback>>);

impl Reporter {
    pub(super) fn report(&self, progress: &MigrationProgress) {
        tracing::info!("{progress}");
        if let Some(callback) = &self.0 {
            callback(progress);
        }
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reporter").finish_non_exhaustive()
    }
}
