//! Parses the `--steps` of `cargo saga new`, checks their order and links the steps of each chain.

use std::str::FromStr;

use anyhow::{Context, bail, ensure};
use saga_core::StepKind;

use super::{
    executor::{Executor, TypePath},
    kind::check_edge,
};

const MAX_STEPS: usize = 200;

/// The first step is the start.
#[derive(Clone)]
pub struct Plan(pub Vec<Executor>);

impl FromStr for Plan {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> anyhow::Result<Self> {
        let entries = typed.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty());
        let mut plan = Self(Vec::new());
        for entry in entries {
            let (kind, name) = entry.split_once(':').with_context(|| {
                format!("{entry:?} is not KIND:NAME, such as `command:reserve_stock`")
            })?;
            plan.push(Executor::new(kind.parse()?, name.parse()?)?)?;
        }
        ensure!(!plan.0.is_empty(), "a saga needs at least one step");
        Ok(plan)
    }
}

impl Plan {
    fn push(&mut self, mut step: Executor) -> anyhow::Result<()> {
        let kind = step.kind.step;
        let name = &step.name.snake;
        let stored = step.name.stored();
        ensure!(self.0.len() < MAX_STEPS, "a new saga has at most {MAX_STEPS} steps");
        if self.0.iter().any(|earlier| earlier.name.stored() == stored) {
            bail!("two steps would be stored as \"{stored}\": give one another name");
        }
        let path = Some(path_of(&step));
        let mut irreversible = self.0.iter().filter(|earlier| earlier.kind.step.is_irreversible());
        if let Some(earlier) = irreversible.next_back().filter(|_| !kind.is_chained()) {
            check_edge((earlier.kind.step, &earlier.name.snake), (kind, name))?;
        }
        // A chained step follows the last forward step, or a chained one that is listed after that.
        let forward = self.0.iter().rposition(|earlier| !earlier.kind.step.is_chained());
        match &mut self.0[forward.unwrap_or_default()..] {
            [command, chained @ ..]
                if kind.is_chained() && command.kind.step == StepKind::Command =>
            {
                step.of = Some(path_of(command));
                match chained.iter_mut().rfind(|earlier| earlier.kind.step == kind) {
                    Some(earlier) => earlier.next = path,
                    None => command.chains.extend(path.map(|first| (kind, first))),
                }
            }
            _ if kind.is_chained() => {
                bail!("the {kind} `{name}` belongs to a command: list it right after one")
            }
            _ => {}
        }
        self.0.push(step);
        Ok(())
    }
}

fn path_of(step: &Executor) -> TypePath {
    TypePath::new(&["steps"], &step.name.camel)
}
