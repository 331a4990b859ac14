//! The rules, with no I/O and no clock.
//!
//! [`Instance::apply`] is the one transition function. A live run feeds it each change before
//! committing it; recovery, history and operator actions feed it the stored ones.

mod attempts;
mod backward;
mod branch_messages;
mod branches;
mod callbacks;
mod checkpoint;
mod fork;
mod forward;
pub(crate) mod happening;
pub(crate) mod history;
pub(crate) mod instance;
mod listener;
pub(crate) mod locks;
pub(crate) mod mailbox;
mod migration;
pub(crate) mod notices;
pub(crate) mod operator;
#[cfg(test)]
mod properties;
pub(crate) mod queueing;
pub(crate) mod refusal;
pub(crate) mod requests;
pub(crate) mod routing;
pub(crate) mod schedule;
pub(crate) mod signals;
mod tokens;
mod transition;

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{graph::Graph, ids::GraphId};

/// The graphs that journals refer to.
pub(crate) type Graphs = HashMap<GraphId, Arc<Graph>>;
