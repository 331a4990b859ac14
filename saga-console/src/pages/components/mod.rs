//! The pieces of HTML that several pages use.

pub(super) mod document;
pub(super) mod graph;
pub(super) mod timeline;
pub(super) mod widgets;
