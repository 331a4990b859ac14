//! Finding, reading and fixing sagas from their stored graphs, without the application's code.
//!
//! Start from [`Engine::inspector`](crate::Engine::inspector) and
//! [`Engine::operator`](crate::Engine::operator).

mod inspector;
mod operator;
mod pages;
mod reconcile;
mod report;

pub use self::{
    inspector::{Inspector, VersionCount},
    operator::{BulkRetry, HoldExit, HoldToken, Operator},
    reconcile::Reconciliation,
    report::{ForkReport, Report, Summary},
};
pub use crate::{
    engine::background::running_age::RunningAge,
    machine::operator::ActionKind,
    model::flow::{FlowEvent, FlowSource, FlowSummary},
    store::filter::Filter,
};
