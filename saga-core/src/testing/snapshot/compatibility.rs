//! Checks, without running anything, that today's code has a snapshot's graphs and reads its data.

use super::{file::SnapshotFile, sample::RecordedCall};
use crate::{
    definition::transition::Exit,
    engine::catalog::{Catalog, Definition},
    machine::instance::Task,
    model::{callback::Receiver, graph::Graph, json::JsonError, keys::Direction, loss::Reading},
};

/// Each names a change, and on its last line the fix.
pub(super) fn breaking_changes(file: &SnapshotFile, catalog: &Catalog) -> Vec<String> {
    let graphs = || [&file.graph].into_iter().chain(&file.branch_graphs);
    let changes: Vec<_> = graphs().filter_map(|old| changed_graph(old, catalog)).collect();
    if !changes.is_empty() {
        return changes;
    }
    let definition = |name: &str| catalog.definition(graphs().find(|it| it.name == name)?.id());
    let calls = || file.samples.iter().flat_map(|sample| &sample.calls);
    let calls = || calls().filter_map(|call| Some((definition(&call.saga)?, call)));
    let inputs = file.samples.iter().map(|sample| (&file.graph.name, &sample.input));
    let branch_inputs = calls().flat_map(|(today, call)| {
        let fork = today.graph.step(&call.step).and_then(|step| step.fork.as_ref());
        let states = if let Exit::Fork(states) = &call.then { &states[..] } else { &[] };
        fork.into_iter().flat_map(|fork| &fork.sagas).cycle().zip(states)
    });
    let results = calls().map(|(_, call)| (&call.saga, &call.state));
    let state = inputs.chain(branch_inputs).chain(results).find_map(|(saga, state)| {
        let why = (definition(saga)?.state.read)(&state.to_stored(), Reading::EveryKey).err()?;
        Some(format!(
            "A stored state of `{saga}` cannot be read: {why}.\n{}",
            state_fix(&why, state.revision)
        ))
    });
    let event = calls().find_map(|(today, call)| unreadable_event(today, call));
    let callback = calls().find_map(|(today, call)| unreadable_callback(today, call));
    [state, event, callback].into_iter().flatten().collect()
}

fn changed_graph(old: &Graph, catalog: &Catalog) -> Option<String> {
    let Graph { name, version, .. } = old;
    let mut graphs = catalog.definitions().iter().filter(|it| it.runs).map(|it| &it.graph);
    match graphs.find(|today| (&today.name, today.version) == (name, *version)) {
        Some(today) if today.id() == old.id() => None,
        Some(today) => Some(format!(
            "The graph of `{name}` version {version} has changed:\n{}\
            Keep version {version} as it was, and give the changed saga a new version.",
            old.difference(today)
        )),
        None => Some(format!(
            "This code does not have `{name}` version {version}, so its sagas would be stranded.\n\
            Keep it under that name and version. If it is not the saga that is swept, add it with \
            `.configure(|_, engine| engine.saga(..))`."
        )),
    }
}

fn state_fix(why: &JsonError, revision: u32) -> String {
    let convert = format!(
        "keep the old type, and convert it with `From` and #[saga_state(revision = {}, from = OldType)].",
        revision.saturating_add(1)
    );
    match &why.0 {
        text if text.contains("would drop") => format!(
            "If it was renamed, keep the stored name with #[serde(rename = \"..\")]. If it is to go, \
            declare it in #[saga_state(removed(\"..\"))]. Or {convert}"
        ),
        text if text.contains("missing field") => format!(
            "If it is new, make it an `Option` or give it #[serde(default)]. If it was renamed, \
            keep the stored name with #[serde(rename = \"..\")]. Or {convert}"
        ),
        text if text.contains("is newer") => "A revision's number may only go up.".to_owned(),
        text if text.contains("panicked") => {
            "The conversion must take every stored value.".to_owned()
        }
        _ => format!("To change a type, or to remove a variant, {convert}"),
    }
}

fn unreadable_event(today: &Definition, call: &RecordedCall) -> Option<String> {
    let why = (today.state.check_event)(call.event.as_ref()?, Reading::EveryKey).err()?;
    Some(format!(
        "A listener could not read {why}.\nKeep the stored name with #[saga_event(rename = \"..\")], and \
        the fields as they were. Declare what is to go in #[saga_event(removed(\"..\"))]."
    ))
}

fn unreadable_callback(today: &Definition, call: &RecordedCall) -> Option<String> {
    let direction =
        if call.method == Task::Revert { Direction::Revert } else { Direction::Forward };
    let takes = today.payload_type(&Receiver { step: call.step.as_str().into(), direction })?;
    let why = (takes.check)(&call.callback.as_ref()?.payload, Reading::EveryKey).err()?;
    Some(format!(
        "A callback for `{}` cannot be read: {why}.\nKeep the fields and variants of its type, under \
        their stored names, and make a new field an `Option`.",
        call.step
    ))
}
