//! Finding, reading and fixing sagas from their stored graphs, without the application's code.
//!
//! Start from [`Engine::inspector`](crate::Engine::inspector) and
//! [`Engine::operator`](crate::Engine::operator). Choreographed flows have a [`FlowInspector`].

mod bulk_retry;
mod diff;
mod erase;
mod flows;
pub mod format;
mod inspector;
mod locks;
mod operator;
mod outlook;
mod pages;
mod preflight;
mod reconcile;
mod report;
mod search;
pub(crate) mod secrets;
mod services;

pub use self::{
    bulk_retry::{BulkRetry, BulkRetryOptions},
    diff::{JsonChange, JsonDiff},
    erase::{Erase, EraseReport},
    flows::{Capped, FlowInspector},
    inspector::{Inspector, VersionCount},
    locks::{LockReport, LockUser, SagaLock},
    operator::{HoldExit, HoldToken, Operator},
    preflight::{Blocked, Preflight},
    reconcile::Reconciliation,
    report::{ForkReport, Report, Summary, Withheld},
    search::{Search, SearchError, SearchPage, Selection, parse_age},
    services::ServiceReport,
};
pub use crate::{
    engine::background::running_age::RunningAge,
    machine::operator::ActionKind,
    model::{
        erased::Erased,
        flow::{FlowEvent, FlowSource, FlowSummary},
        service::ServicePause,
    },
    store::filter::Filter,
};
