//! The correlation ids that an attempt claims, of which each belongs to one unfinished saga.

use std::sync::Arc;

use super::state::Driver;
use crate::{
    definition::transition::Exit,
    engine::{error::Error, node::Node},
    machine::instance::Instance,
    model::{
        Name,
        callback::Receiver,
        label::{self, MAX_LABELS, MAX_VALUE},
    },
    store::{Condition, Label, Write},
};

impl Driver<'_> {
    /// The terms of the ids, for the step that the way out makes wait.
    pub(super) fn correlation_terms(
        &self,
        ids: &[String],
        exit: &Exit,
    ) -> Result<Vec<Name>, String> {
        let saga = &self.journal.instance;
        let Some(visit) = saga.visit().filter(|_| !ids.is_empty()) else { return Ok(Vec::new()) };
        let waiting = if let Exit::PauseThen(next, _) = exit { next } else { visit.step.as_str() };
        // The sender names an executor's type, and knows nothing of the saga.
        let receiver =
            Receiver { step: saga.graph.executor_of(waiting).into(), ..visit.receiver() };
        let term = |id: &String| match Error::check_text("correlation id", id, MAX_VALUE) {
            Ok(()) => Ok(label::correlation_term(&receiver, id)),
            Err(why) => Err(why.to_string()),
        };
        let mut terms = ids.iter().map(term).collect::<Result<Vec<_>, _>>()?;
        terms.sort();
        terms.dedup();
        let mut tokens = terms.iter().filter_map(|term| saga.correlated_token(term));
        let other = |token| saga.step_for(token, &receiver.step).filter(|step| *step != waiting);
        if let Some(other) = tokens.find_map(other) {
            return Err(format!(
                "`{other}` has the same executor and correlation id, so its callback could answer \
                this step: give each an id of its own, as with `step.name()`"
            ));
        }
        let new = terms.iter().filter(|term| saga.correlated_token(term).is_none());
        if saga.correlations.len() + new.count() > MAX_LABELS {
            return Err(format!("a saga may have only {MAX_LABELS} correlation ids"));
        }
        Ok(terms)
    }
}

/// Takes these terms from the finished sagas that have them. It returns why not if an unfinished
/// one does.
pub(super) async fn free_correlations(
    node: &Node,
    saga: &Instance,
    terms: &[Name],
) -> Result<Option<String>, Error> {
    let mut write = Write::default();
    for term in terms.iter().filter(|term| saga.correlated_token(term).is_none()) {
        let Some(holder) = node.list_where(Condition::Label(term.clone())).await?.pop() else {
            continue;
        };
        // A branch that has succeeded may be undone until its root ends.
        let root = match holder.identity.root.clone() {
            Some(root) => node.list_where(Condition::Id(root)).await?.pop(),
            None => None,
        };
        let is_over = root.iter().chain([&holder]).all(|it| it.projection.status.is_finished());
        if !is_over && holder.id != saga.id {
            return Ok(Some(format!(
                "the unfinished saga {} has the same correlation id",
                holder.id
            )));
        }
        let former = label::former_term(term);
        write.labels.push(Label { term: former, saga_id: holder.id.clone(), is_exclusive: false });
        write.old_labels.push(Label { term: term.clone(), saga_id: holder.id, is_exclusive: true });
    }
    if !write.old_labels.is_empty() {
        node.journals.commit(Arc::new(write)).await?;
    }
    Ok(None)
}
