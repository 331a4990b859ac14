//! Describes a graph as a set of sentences ("facts"), such as `reserve leads to charge`.
//!
//! The graph's id is a hash of that set, and the difference of two sets tells a user what changed.

use std::collections::BTreeSet;

use super::graph::{Graph, GraphStep, InDoubt, Wait};

impl Graph {
    /// The wording is hashed into the graph's id, so it is part of the stored format.
    pub(super) fn facts(&self) -> BTreeSet<String> {
        let start = format!("the saga starts at {}", self.start);
        let keys = self.custom_keys.then(|| "the saga has its own key format".to_owned());
        self.steps.iter().flat_map(step_facts).chain([start]).chain(keys).collect()
    }

    /// What `newer` drops (`-`) and adds (`+`), a line each.
    pub(crate) fn difference(&self, newer: &Self) -> String {
        let (old, new) = (self.facts(), newer.facts());
        let dropped = old.difference(&new).map(|fact| format!("  - {fact}\n"));
        dropped.chain(new.difference(&old).map(|fact| format!("  + {fact}\n"))).collect()
    }
}

fn step_facts(step: &GraphStep) -> Vec<String> {
    let mut facts = vec![format!("is a {}", step.kind)];
    facts.extend(step.executor.iter().map(|executor| format!("has the executor {executor}")));
    facts.extend(step.next.iter().map(|next| format!("leads to {next}")));
    facts.extend(step.ends.then(|| "may end".to_owned()));
    facts.extend(step.in_doubt.map(|policy| match policy {
        InDoubt::Revert => "has in_doubt = revert".to_owned(),
        InDoubt::Confirm => "has in_doubt = confirm".to_owned(),
        InDoubt::Manual => "has in_doubt = manual".to_owned(),
    }));
    facts.extend(step.revert_before.iter().map(|first| format!("runs {first} before its revert")));
    facts.extend(step.revert_after.iter().map(|first| format!("runs {first} after its revert")));
    facts.extend(step.fork.iter().map(|fork| {
        let each = if fork.each { "each " } else { "" };
        format!("forks {each}{} and joins at {}", fork.sagas.join(", "), fork.join)
    }));
    let wait = step.fork.as_ref().map(|fork| fork.wait).filter(|wait| *wait != Wait::All);
    facts.extend(wait.map(|wait| format!("has wait = {wait}")));
    facts.extend(step.lock.iter().map(|lock| match &lock.until {
        Some(last) => format!("locks until {last} has finished"),
        None => "locks until the saga ends".to_owned(),
    }));
    facts.extend(step.resumes.then(|| "takes callbacks".to_owned()));
    facts.extend(step.revert_resumes.then(|| "takes callbacks in its revert".to_owned()));
    facts.iter().map(|fact| format!("{} {fact}", step.name)).collect()
}
