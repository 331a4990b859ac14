//! A kind of executor, async or blocking, and the orders in which kinds may come.

use std::str::FromStr;

use anyhow::{Context, ensure};
use heck::{ToSnakeCase, ToUpperCamelCase};
use saga_core::StepKind::{self, *};

pub const KINDS: [StepKind; 6] = [Query, Command, Pivot, Retriable, RevertBefore, RevertAfter];

#[derive(Clone, Copy)]
pub struct Form {
    pub kind: StepKind,
    pub blocking: bool,
}

impl Form {
    pub fn trait_name(self) -> String {
        let prefix = if self.blocking { "Blocking" } else { "" };
        format!("{prefix}{}", self.kind.as_str().to_upper_camel_case())
    }
}

impl FromStr for Form {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> anyhow::Result<Self> {
        let words = typed.to_snake_case();
        let word = words.strip_prefix("blocking_").unwrap_or(&words);
        let kind = KINDS.into_iter().find(|kind| kind.as_str() == word).with_context(|| {
            let kinds = KINDS.map(StepKind::as_str).join(", ");
            format!("{:?} is not a kind of step. The kinds are {kinds}", typed.trim())
        })?;
        Ok(Self { kind, blocking: word != words })
    }
}

/// Refuses an edge from a forward step that the compiler would refuse.
pub fn check_edge(
    (kind, from): (StepKind, &str),
    (next, to): (StepKind, &str),
) -> anyhow::Result<()> {
    ensure!(!next.is_chained(), "`{from}` cannot lead to `{to}`, which runs only during an undo");
    ensure!(
        !kind.is_irreversible() || next == Retriable,
        "the {next} `{to}` follows the {kind} `{from}`, past which nothing may fail or be undone: \
         make `{to}` a retriable, or move it earlier"
    );
    Ok(())
}
