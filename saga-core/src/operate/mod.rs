//! Finding, reading and fixing sagas from their stored graphs, without the application's code.
//!
//! Start from [`Engine::inspector`](crate::Engine::inspector) and
//! [`Engine::operator`](crate::Engine::operator). Choreographed flows have a [`FlowInspector`].

mod bulk_retry;
mod diff;
mod flows;
pub mod format;
mod inspector;
mod operator;
mod pages;
mod reconcile;
mod report;
mod search;

pub use self::{
    bulk_retry::{BulkRetry, BulkRetryOptions},
    diff::{JsonChange, JsonDiff},
    flows::{Capped, FlowInspector},
    inspector::{Inspector, VersionCount},
    operator::{HoldExit, HoldToken, Operator},
    reconcile::Reconciliation,
    report::{ForkReport, Report, Summary},
    search::{Search, SearchError, SearchPage, Selection, parse_age},
};
pub use crate::{
    engine::background::running_age::RunningAge,
    machine::operator::ActionKind,
    model::flow::{FlowEvent, FlowSource, FlowSummary},
    store::filter::Filter,
};
