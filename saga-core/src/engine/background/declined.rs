//! Takes the sagas that another node has declined, if this one can do better.
//!
//! It finds that out by reading alone, and remembers the answer. So a saga that no node can run
//! gets no further entry, and is read once by each.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::{dispatcher::Poller, open_claims::PAGE};
use crate::{
    engine::{
        driver::{Inputs, SignalInputs, outright_rejection},
        error::Error,
        node::{Node, listeners::ABSENCE},
    },
    model::{
        entry::{Change, Custody, Declined},
        ids::{NodeId, SagaId},
        time::Timestamp,
    },
    store::{Claim, Claimable},
};

/// How often a list that is longer than a page is read whole. In between, only its end is.
const FULL_PASS: Duration = Duration::from_secs(60);
/// An entry is committed a little after the time that it bears.
const OVERLAP: Duration = Duration::from_secs(5);
const AT_ONCE: usize = 64;
/// A saga that takes longer to read is tried again later, with twice the time.
const SLOW: Duration = Duration::from_secs(2);
const SLOWEST: Duration = Duration::from_secs(64);
const LONGEST_WAIT_FOR_KEY: Duration = Duration::from_mins(10);

enum Verdict {
    Take,
    /// Another node lacked its key, and this one can read it.
    TakeWithKey,
    /// It is worth another look at this time, or else only once it has changed.
    LeaveUntil(Timestamp),
    /// It is not declined any more.
    Forget,
}

/// A declined saga, as this node knows it.
struct Known {
    due_at: Timestamp,
    next_look: Timestamp,
    time_to_read: Duration,
}

type Left = BTreeMap<SagaId, Known>;

pub(crate) async fn run(node: Arc<Node>) {
    let poller = Poller::of_declined(node.clone());
    let mut left = Left::new();
    let (mut last_pass, mut last_full_pass) = (Timestamp::EPOCH, Timestamp::EPOCH);
    while !node.tasks.draining.is_set() {
        let now = node.clock.now();
        let is_full = left.len() < PAGE || now.since(last_full_pass) > FULL_PASS;
        let listed =
            list(&poller, if is_full { Timestamp::EPOCH } else { last_pass - OVERLAP }).await;
        last_pass = now;
        if is_full {
            last_full_pass = now;
            left.retain(|id, _| listed.contains_key(id));
        }
        for (id, due_at) in listed {
            if left.get(&id).is_none_or(|known| known.due_at != due_at) {
                left.insert(id, Known { due_at, next_look: Timestamp::EPOCH, time_to_read: SLOW });
            }
        }
        let open = left.iter().filter(|(_, known)| known.next_look <= now);
        let mut open: Vec<_> =
            open.map(|(id, known)| Claim::new(id.clone(), None, known.due_at)).collect();
        open.sort_by_key(|claim| claim.due_at);
        for page in open.chunks(PAGE) {
            poller.claim_all(worth_taking(&node, page.to_vec(), &mut left).await).await;
        }
        sleep(node.settings.slow_poll()).await;
    }
}

async fn list(poller: &Poller, mut from: Timestamp) -> BTreeMap<SagaId, Timestamp> {
    let (mut listed, mut after) = (BTreeMap::new(), None);
    loop {
        let page =
            poller.fetch_up_to(PAGE, || Claimable::Declined { from, after: after.clone() }).await;
        let last = page.get(PAGE - 1).cloned();
        listed.extend(page.into_iter().map(|claim| (claim.id, claim.due_at)));
        let Some(last) = last else { return listed };
        (from, after) = (last.due_at, Some(last.id));
    }
}

async fn worth_taking(node: &Node, claims: Vec<Claim>, left: &mut Left) -> Vec<Claim> {
    let Some(me) = node.lease.current() else { return Vec::new() };
    let limits: Vec<_> =
        claims.iter().map(|it| left.get(&it.id).map_or(SLOW, |it| it.time_to_read)).collect();
    let judged = |(claim, limit): (Claim, _)| async move {
        (timeout(limit, judge(node, me, &claim.id)).await, claim)
    };
    let mut verdicts =
        stream::iter(claims.into_iter().zip(limits)).map(judged).buffer_unordered(AT_ONCE);
    let mut taken = Vec::new();
    while let Some((verdict, claim)) = verdicts.next().await {
        let Some(known) = left.get_mut(&claim.id) else { continue };
        match verdict {
            // A claim parks a damaged saga.
            Ok(Ok(Verdict::Take) | Err(Error::Corrupt { .. })) => taken.push(claim),
            Ok(Ok(Verdict::LeaveUntil(next))) => known.next_look = next,
            Ok(Err(Error::TooNew(_))) => known.next_look = Timestamp::MAX,
            Ok(Ok(Verdict::TakeWithKey)) => {
                // The claim fails if this node cannot write with that key too.
                known.next_look = next_look_for_key(node, &claim);
                taken.push(claim);
            }
            Ok(Err(Error::Encryption { .. })) => known.next_look = next_look_for_key(node, &claim),
            Ok(Ok(Verdict::Forget) | Err(Error::NotFound(_) | Error::Erased(_))) => {
                left.remove(&claim.id);
            }
            Ok(Err(_)) => {}
            Err(_) => {
                known.time_to_read = SLOWEST.min(known.time_to_read * 2);
                // The other sagas get most of this loop's time.
                known.next_look = node.clock.now() + known.time_to_read * 2;
            }
        }
    }
    taken
}

/// A key may arrive at any time, or never.
fn next_look_for_key(node: &Node, claim: &Claim) -> Timestamp {
    let now = node.clock.now();
    now + (now.since(claim.due_at) / 4).min(LONGEST_WAIT_FOR_KEY)
}

/// Makes a claim that it does not commit, and runs the checks that a driver then would.
async fn judge(node: &Node, me: NodeId, id: &SagaId) -> Result<Verdict, Error> {
    let mut journal = Arc::unwrap_or_clone(node.journals.load(id).await?);
    let (now, saga) = (node.clock.now(), &journal.instance);
    // Its row stays marked until a node that has the key writes to it, whether it is due or not.
    if saga.declined == Some(Declined::NoKey) {
        return Ok(Verdict::TakeWithKey);
    }
    let (Some(declined), Some(due), Some(definition)) =
        (&saga.declined, saga.due(), node.catalog.definition(saga.graph_id))
    else {
        return Ok(Verdict::Forget);
    };
    let steps_due = saga.steps_due().unwrap_or(Timestamp::MAX);
    if due > now {
        return Ok(Verdict::LeaveUntil(due));
    } else if node.only_lacks_listener(saga) {
        return Ok(Verdict::LeaveUntil(steps_due.min(now + ABSENCE / 5)));
    } else if *declined == Declined::NoListener {
        return Ok(Verdict::Take);
    }
    let delivered = Some(saga.notices.delivered());
    journal.append(Change::Custody.into(), now, &node.catalog.graphs, |saga| {
        Some(Custody {
            owner: Some(me),
            starts: saga.can_attempt() && !saga.awaits_turn(),
            delivered,
            lacks: None,
        })
    })?;
    let saga = &journal.instance;
    let first_notice = saga.notices.after(0).next().filter(|_| definition.listener.is_some());
    if saga.running {
        let inputs = Inputs::read(node, definition, &journal).await?;
        if inputs.check(&node.catalog, definition, saga, |_| false).is_err() {
            return Ok(Verdict::LeaveUntil(Timestamp::MAX));
        }
    } else if let Some(signal) = saga.due_signal() {
        if outright_rejection(node, definition, saga, signal).is_none()
            && SignalInputs::read(node, definition, &journal, signal).await?.is_err()
        {
            return Ok(Verdict::LeaveUntil(Timestamp::MAX));
        }
    } else if saga.wants_locks() {
        if definition.read_state(&node.journals.state(&journal, saga.state).await?).is_err() {
            return Ok(Verdict::LeaveUntil(Timestamp::MAX));
        }
    } else if let Some(notice) = first_notice.filter(|_| steps_due > now) {
        let state = node.journals.state(&journal, notice.state).await?;
        if definition.check_notice(notice, &state).is_err() {
            return Ok(Verdict::LeaveUntil(steps_due));
        }
    }
    Ok(Verdict::Take)
}
