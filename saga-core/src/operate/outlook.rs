//! Says beforehand what each action would lead to, by applying it to a copy of the saga.

use super::report::Report;
use crate::{
    engine::{error::Error, node::Node},
    machine::{
        Graphs,
        instance::Instance,
        operator::{ActionKind, TriedAction},
    },
    model::{
        Name,
        entry::Change,
        failure::{Cause, Failure},
        status::Status,
    },
};

const STEPS_NAMED: usize = 12;

/// Gives the report a sentence or two for each of its actions that would change where the saga, or one
/// above it, is going.
pub(super) async fn add(
    report: &mut Report,
    node: &Node,
    saga: &Instance,
    tried: Vec<TriedAction>,
    graphs: &Graphs,
) -> Result<(), Error> {
    for (action, after) in tried {
        let Some(after) = after.ok().filter(|_| report.actions.contains(&action)) else { continue };
        let own = for_itself(saga, action, &after);
        let above = for_ancestors(node, after, graphs).await?;
        report.turns_others_back.extend((!above.is_empty()).then_some(action));
        let sentences = Vec::from_iter(own.into_iter().chain(above));
        if !sentences.is_empty() {
            report.outlook.insert(action, sentences.join(" "));
        }
    }
    Ok(())
}

fn turns_back(before: &Instance, after: &Instance) -> bool {
    before.failure.is_none() && after.failure.is_some() && after.status() != Status::Resolved
}

fn listed(steps: &[Name]) -> String {
    let named = Vec::from_iter(steps.iter().take(STEPS_NAMED).map(|step| format!("`{step}`")));
    match steps.len() - named.len() {
        0 if named.is_empty() => "nothing".to_owned(),
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// A step whose result is in doubt is undone too, if it turns out to have happened.
fn undone(after: &Instance) -> String {
    let mut steps = after.standing_effects();
    let doubtful = after.visit().filter(|visit| visit.may_have_happened());
    steps.extend(doubtful.map(|visit| visit.step.clone()).filter(|step| !steps.contains(step)));
    listed(&steps)
}

fn for_itself(before: &Instance, action: ActionKind, after: &Instance) -> Option<String> {
    let cause = match after.cancel.as_ref().or(after.failure.as_ref()).map(Failure::cause) {
        Some(Cause::Deadline) => "Because its deadline has passed, the",
        _ if before.cancel.is_some() => "Because it has been cancelled, the",
        _ => "The",
    };
    let is_marked = matches!(action, ActionKind::MarkApplied | ActionKind::MarkUndone);
    Some(match after.step_name() {
        _ if action == ActionKind::Resolve => {
            format!("The saga ends, and leaves in place: {}.", listed(&before.standing_effects()))
        }
        _ if turns_back(before, after) => {
            format!("{cause} saga turns back, and undoes {}.", undone(after))
        }
        _ if after.cancel.is_some() && after.hold.is_none() && action != ActionKind::Dismiss => {
            format!("{cause} saga turns back once its current step has a result.")
        }
        _ if is_marked && before.choices().len() > 1 => return None,
        None if !before.status().is_finished() => format!("The saga ends as {}.", after.status()),
        Some(step) if is_marked || Some(step) != before.step_name() => match after.failure {
            Some(_) => format!("The saga goes on undoing, at `{step}`."),
            None => format!("The saga goes on to `{step}`."),
        },
        _ => return None,
    })
}

/// Follows the messages that the saga would send, as far up as a saga turns back for them.
async fn for_ancestors(
    node: &Node,
    mut saga: Instance,
    graphs: &Graphs,
) -> Result<Vec<String>, Error> {
    let mut sentences = Vec::new();
    while let Some(parent) = saga.start.parent.clone() {
        let messages = saga.outgoing.into_iter().filter(|(to, _)| *to == parent.id);
        let messages = Vec::from_iter(messages.map(|(_, message)| message));
        if messages.is_empty() {
            break;
        }
        let before = match node.with_store_timeout(node.journals.load(&parent.id)).await {
            Ok(journal) => journal,
            Err(error @ Error::Unavailable(_)) => return Err(error),
            Err(_) => return Ok(vec!["Its parent cannot be read, and may turn back.".to_owned()]),
        };
        let before = &before.instance;
        let Ok(after) = before.after(&Change::BranchMessages(messages), node.clock.now(), graphs)
        else {
            break;
        };
        let is_root = after.start.parent.is_none();
        let which =
            format!("its {} `{}`", if is_root { "root" } else { "parent" }, after.graph.name);
        let is_pending = before.cancel.is_none() && after.cancel.is_some();
        if turns_back(before, &after) || is_pending {
            let fork = before.forks.get(parent.fork as usize);
            let others = fork.map_or(0, |fork| before.branch_ids(fork).count().saturating_sub(1));
            let steps = undone(&after);
            sentences.push(format!("Then {which} turns back, and undoes {steps}. That takes {others} other branches with it."));
        } else if before.stop.is_none() && after.stop.is_some() {
            sentences.push(format!("Then {which} stops for a person."));
        }
        saga = after;
    }
    Ok(sentences)
}
