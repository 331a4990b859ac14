//! Stores a callback in the saga that it is for.

use std::sync::Arc;

use crate::{
    definition::binding::PayloadType,
    engine::{append::append, error::Error, node::Node, telemetry::metrics},
    machine::{
        instance::{Instance, Task},
        mailbox::Delivery,
        routing::Route,
    },
    model::{
        callback::{Callback, ReadAs, Receiver},
        entry::Change,
        graph::StepKind,
        ids::SagaId,
        json::{Json, JsonError},
        label,
        loss::Reading,
    },
    store::{Condition, Row},
};

pub(crate) const MAX_DELIVERY_ID: usize = 255;

/// Follows the callback down to its branch, if it is for one.
pub(super) async fn deliver(
    node: &Arc<Node>,
    id: &SagaId,
    mut callback: Callback,
    step: Option<&str>,
) -> Result<Delivery, Error> {
    let mut id = id.clone();
    loop {
        match store(node, &id, |saga| addressed(saga, callback.clone(), step).map(Some)).await? {
            Route::Branch(branch) => {
                callback.branch.remove(0);
                id = branch;
            }
            Route::Here(delivery) => return Ok(delivery),
            Route::SeveralBranches => {
                return Err(Error::SeveralBranches(
                    callback.to.map(|to| to.qualified()).unwrap_or_default(),
                ));
            }
        }
    }
}

/// One that has a token names an executor, which the saga may have under another name.
fn addressed(
    saga: &Instance,
    mut callback: Callback,
    meant: Option<&str>,
) -> Result<Callback, Error> {
    let Some(to) = callback.to.as_ref().filter(|_| !callback.by_step) else { return Ok(callback) };
    let step = saga.step_for(callback.token, &to.step).unwrap_or(&to.step).to_owned();
    if let Some(meant) = meant.filter(|meant| meant.rsplit('/').next() != Some(&step)) {
        return Err(Error::WrongStep { step: meant.to_owned(), token_of: step });
    }
    callback.rename_step(step.into());
    Ok(callback)
}

/// The saga that has this correlation id for the callback's step.
pub(super) async fn holder(
    node: &Node,
    id: &str,
    callback: &Callback,
) -> Result<Option<Row>, Error> {
    let Some(to) = &callback.to else { return Ok(None) };
    Ok(node.list_where(Condition::Label(label::correlation_term(to, id))).await?.pop())
}

/// It is `Unknown` if no saga has the id for the callback's step.
pub(super) async fn deliver_correlated(
    node: &Arc<Node>,
    id: &str,
    callback: &Callback,
    step: Option<&str>,
) -> Result<Delivery, Error> {
    let Some(to) = &callback.to else { return Ok(Delivery::Unknown) };
    let term = label::correlation_term(to, id);
    let Some(holder) = holder(node, id, callback).await? else {
        return Ok(Delivery::Unknown);
    };
    // Equal payloads say nothing across sagas, so only the sender's own delivery id counts here.
    if callback.delivery != callback.payload.digest() {
        for former in node.list_where(Condition::Label(label::former_term(&term))).await? {
            let journal = node.with_store_timeout(node.journals.load(&former.id)).await?;
            let token = journal.instance.correlated_token(&term);
            if token.is_some_and(|token| journal.instance.mailbox.has_stored(token, callback)) {
                metrics::count_duplicate("callback");
                return Ok(Delivery::Duplicate);
            }
        }
    }
    let with_token = |saga: &Instance| {
        let token = saga.correlated_token(&term);
        token.map(|token| addressed(saga, Callback { token, ..callback.clone() }, step)).transpose()
    };
    match store(node, &holder.id, with_token).await? {
        Route::Here(delivery) => Ok(delivery),
        _ => Ok(Delivery::Unknown),
    }
}

/// Stores the callback that `make` has for the saga as it stands, if that is where it belongs.
pub(crate) async fn store(
    node: &Arc<Node>,
    id: &SagaId,
    make: impl Fn(&Instance) -> Result<Option<Callback>, Error>,
) -> Result<Route, Error> {
    let appended = append(node, id, |saga| {
        let Some(mut callback) = make(saga)? else {
            return Ok((None, Route::Here(Delivery::Unknown)));
        };
        check_receiver(saga, &callback)?;
        let route = saga.route(&callback);
        let Route::Here(answer @ (Delivery::Accepted | Delivery::Kept | Delivery::Stale)) = route
        else {
            return Ok((None, route));
        };
        if !saga.mailbox.has_room_for(answer) {
            return Err(Error::TooManyCallbacks);
        } else if answer == Delivery::Accepted && callback.read_as.is_none() {
            callback.read_as =
                find_reader(node, saga, &callback.payload).map_err(Error::BadPayload)?;
        }
        Ok((Some(Change::Callback(callback.into())), route))
    });
    let route = match appended.await {
        Err(Error::NotFound(_) | Error::Erased(_)) => Route::Here(Delivery::Unknown),
        appended => appended?,
    };
    match route {
        Route::Here(Delivery::Duplicate) => metrics::count_duplicate("callback"),
        Route::Here(Delivery::Stale) => {
            tracing::warn!(saga.id = %id, "a callback came after its step was over");
            metrics::count_stale_callback();
        }
        _ => {}
    }
    Ok(route)
}

fn check_receiver(saga: &Instance, callback: &Callback) -> Result<(), Error> {
    let Some(to) = &callback.to else { return Ok(()) };
    if !callback.by_step {
        let wrong = |other: Receiver| {
            Err(Error::WrongStep { step: to.qualified(), token_of: other.qualified() })
        };
        return saga.other_receiver(callback.token, to).map_or(Ok(()), wrong);
    }
    // The sender's version of the saga may have steps that this one lacks.
    let forks = saga.graph.steps.iter().filter_map(|step| step.fork.as_ref());
    let is_there = match callback.branch.first() {
        Some(child) => forks.flat_map(|fork| &fork.sagas).any(|name| *child == **name),
        None => saga.graph.step(&to.step).is_some(),
    };
    if is_there { Ok(()) } else { Err(Error::NoSuchStep(to.step.to_string())) }
}

/// JSON from outside often has more than the step wants, which is no loss.
pub(super) fn read_as(receiver: Receiver, takes: PayloadType, payload: &Json) -> Option<ReadAs> {
    let part = Some((takes.known_part)(payload)?)
        .filter(|part| part != payload && part.digest() != payload.digest());
    Some(ReadAs { receiver, part })
}

/// Checks the payload against the current step's type. A step that has not paused yet may still
/// `pause_then` into a successor, so then a successor's type will do too.
///
/// It is `None` if this engine does not have the saga's executors.
fn find_reader(node: &Node, saga: &Instance, payload: &Json) -> Result<Option<ReadAs>, JsonError> {
    let (Some(definition), Some(visit)) = (node.catalog.definition(saga.graph_id), saga.visit())
    else {
        return Ok(None);
    };
    let fit = |step: &str| {
        let receiver = Receiver { step: step.into(), ..visit.receiver() };
        let Some(takes) = definition.payload_type(&receiver) else { return Ok(None) };
        (takes.check)(payload, Reading::Partial).map(|()| read_as(receiver, takes, payload))
    };
    fit(&visit.step).or_else(|error| {
        let reverts = visit.task == Task::Revert && visit.kind == StepKind::Command;
        if reverts || (visit.pause.is_some() && !saga.running) {
            return Err(error);
        }
        let declared = saga.graph.step(&visit.step);
        declared.iter().flat_map(|step| &step.next).find_map(|next| fit(next).ok()).ok_or(error)
    })
}
