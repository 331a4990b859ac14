//! The task that runs one saga, from taking it to letting it go.
//!
//! Each commit says who has the saga next. The driver goes on for as long as that is this node.

mod attempt;
mod call;
mod cancellation;
mod commit;
mod correlation;
mod fork;
mod inputs;
mod listener;
mod listener_task;
mod locks;
mod lost_commits;
mod result;
mod run;
mod signal;
mod state;

pub(super) use self::{
    inputs::Inputs,
    listener_task::raw_notice,
    signal::{SignalInputs, outright_rejection},
    state::Driver,
};
