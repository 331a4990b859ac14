//! What the pages and the JSON API both read and do, apart from how they present it.

pub(crate) mod action;
pub(crate) mod flows;
pub(crate) mod history;
pub(crate) mod overview;
pub(crate) mod redact;
pub(crate) mod service;
