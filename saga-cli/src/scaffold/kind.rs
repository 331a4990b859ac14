//! Parses a kind of executor, such as `blocking-command`, and checks which kinds may follow which.

use std::str::FromStr;

use anyhow::{Context, ensure};
use heck::{ToSnakeCase, ToUpperCamelCase};
use saga_core::StepKind::{self, *};

pub const KINDS: [StepKind; 7] =
    [Query, Command, Pivot, Retriable, BestEffort, RevertBefore, RevertAfter];

/// A kind of step, and whether its methods are plain `fn`s. It decides which trait to implement.
#[derive(Clone, Copy)]
pub struct ExecutorKind {
    pub step: StepKind,
    pub blocking: bool,
}

impl ExecutorKind {
    pub fn trait_name(self) -> String {
        let prefix = if self.blocking { "Blocking" } else { "" };
        format!("{prefix}{}", self.step.as_str().to_upper_camel_case())
    }
}

impl FromStr for ExecutorKind {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> anyhow::Result<Self> {
        let words = typed.to_snake_case();
        let word = words.strip_prefix("blocking_").unwrap_or(&words);
        let kind = KINDS.into_iter().find(|kind| kind.as_str() == word).with_context(|| {
            let kinds = KINDS.map(StepKind::as_str).join(", ");
            format!("{:?} is not a kind of step. The kinds are {kinds}", typed.trim())
        })?;
        Ok(Self { step: kind, blocking: word != words })
    }
}

/// Refuses an edge from a forward step that the compiler would refuse.
pub fn check_edge(
    (kind, from): (StepKind, &str),
    (next, to): (StepKind, &str),
) -> anyhow::Result<()> {
    ensure!(!next.is_chained(), "`{from}` cannot lead to `{to}`, which runs only during an undo");
    ensure!(
        !kind.is_irreversible() || next.may_follow_pivot(),
        "the {next} `{to}` follows the {kind} `{from}`, past which nothing may fail or be undone: \
         make `{to}` a retriable, or move it earlier"
    );
    Ok(())
}
