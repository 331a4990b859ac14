//! Sagas as operators see them: without their code, and without their secrets.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::Serialize;

use super::{locks::SagaLock, operator::HoldToken};
use crate::{
    definition::context::{KeyFormat, KeySource},
    engine::journal::Journal,
    machine::{
        Graphs,
        history::History,
        operator::{ActionKind, TriedAction},
        refusal::Refusal,
        schedule::Waiting,
    },
    model::{
        Name,
        entry::Change,
        erased::Erased,
        failure::Failure,
        graph::Graph,
        ids::{NodeId, SagaId},
        json::Json,
        keys::{Direction, ResumeToken, StepKey},
        status::Status,
        time::Timestamp,
    },
    store::{Identity, Row},
};

/// One saga in a list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Its id.
    pub id: SagaId,
    /// Its stored name.
    pub saga: String,
    /// The version that it runs.
    pub version: u32,
    /// Its business key. A branch has its own id here.
    pub business_key: String,
    /// For a branch, the saga at the top of its tree.
    pub root: Option<SagaId>,
    /// Its status.
    pub status: Status,
    /// The step at which it last waited, stopped or changed hands.
    pub step: Option<String>,
    /// Whether it waits for a callback, a timer or its branches.
    pub waiting: bool,
    /// Whether it needs a person whatever its status: its listener is parked, or it has a mismatch or an
    /// unanswered callback.
    /// In a report, and in the queue that needs a person, it is also set if no live node can run it.
    pub flagged: bool,
    /// The node that has it.
    pub owner: Option<NodeId>,
    /// When it was started.
    pub created_at: Timestamp,
    /// When one of these fields last changed.
    pub updated_at: Timestamp,
}

impl Summary {
    pub(super) fn of(row: Row, graphs: &Graphs) -> Self {
        let Row { id, identity, projection } = row;
        Self {
            id,
            saga: identity.name.to_string(),
            version: graphs.get(&projection.graph).map_or(0, |graph| graph.version),
            business_key: identity.business_key.to_string(),
            root: identity.root,
            status: projection.status,
            step: projection.step.as_ref().map(Name::to_string),
            waiting: projection.waiting,
            flagged: projection.flagged,
            owner: projection.owner,
            created_at: identity.created_at,
            updated_at: projection.updated_at,
        }
    }
}

/// Everything about one saga. Fields that are marked secret are hidden, and so are their values
/// wherever a step has put them.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What a list shows, but up to date, and with a branch's root's business key.
    pub summary: Summary,
    /// Its graph.
    pub graph: Arc<Graph>,
    /// For a branch, the saga that forked it.
    pub parent: Option<SagaId>,
    /// What it waits for.
    pub waiting: Option<Waiting>,
    /// The locks that it holds or waits for.
    pub locks: Vec<SagaLock>,
    /// Its deadline.
    pub deadline: Option<Timestamp>,
    /// Why it turned back.
    pub failure: Option<Failure>,
    /// A cancel or a deadline that turns it back as soon as its hold, or its running attempt, ends.
    pub pending_cancel: Option<Failure>,
    /// Why it needs a person.
    pub stopped: Option<Failure>,
    /// Who holds it.
    pub held_by: Option<String>,
    /// The error that parked its listener.
    pub listener_error: Option<String>,
    /// The error with which the store keeps failing for this saga alone. Its node goes on trying.
    pub store_error: Option<String>,
    /// Why no live node can run it. It goes on by itself once one can.
    pub stranded: Option<String>,
    /// What a reconciliation found wrong, until a person dismisses it.
    pub mismatch: Option<String>,
    /// The callbacks that no step took, until a person dismisses them. The history has their payloads.
    pub unanswered: Vec<String>,
    /// Why its data is not shown. If its history is empty, only its summary and graph are known.
    pub withheld: Option<Withheld>,
    /// Its last committed state, or `None` if that is withheld or not JSON.
    pub state: Option<Json>,
    /// Its hints.
    pub hints: BTreeMap<String, String>,
    /// Everything that has happened to it.
    pub history: History,
    /// Its forks, oldest first.
    pub forks: Vec<ForkReport>,
    /// What can be done now, by whoever holds it if somebody does.
    pub actions: Vec<ActionKind>,
    /// What each of those would lead to, where it changes the saga's course or that of one above it.
    pub outlook: BTreeMap<ActionKind, String>,
    /// Those of them that would stop a saga above this branch, or turn it back.
    pub turns_others_back: Vec<ActionKind>,
    /// Why an unfinished saga that goes forward cannot be cancelled, if it cannot.
    pub cancel_refused: Option<String>,
    /// Stands for all that a decision rests on. Pass it to [`Operator::seen`](super::Operator::seen).
    pub situation: String,
    /// What may follow the current step if it is marked by hand.
    pub choices: Vec<String>,
    /// The steps whose effects a resolve would leave in place.
    pub standing_effects: Vec<String>,
    /// The current step's key, to ask its participant with. Unknown for a custom format without its code.
    ///
    /// It is not for viewers: for a step that release 0.1 entered, it is also the resume token.
    pub key: Option<StepKey>,
    /// During a compensation, the key under which the command took effect. Not for viewers.
    pub forward_key: Option<StepKey>,
    /// The token of the callback that it waits for. Not for viewers.
    pub resume_token: Option<ResumeToken>,
    #[serde(skip)]
    hold_digest: Option<String>,
}

/// Why a [`Report`] lacks its saga's data. It displays as a sentence, without escaping stored text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Withheld {
    /// This process cannot decrypt it.
    Encrypted {
        /// Why not.
        cause: String,
    },
    /// It is gone.
    Erased(Erased),
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Encrypted { cause } => write!(f, "Its data cannot be decrypted: {cause}"),
            Self::Erased(Erased { by, reason, at }) => {
                write!(f, "Its data was erased by {by} at {at}: {reason}")
            }
        }
    }
}

/// One fork of a saga.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ForkReport {
    /// The step that forked.
    pub step: String,
    /// The visit of that step.
    pub visit: u32,
    /// The branches, in input order.
    pub branches: Vec<SagaId>,
    /// How many have not ended, as far as the parent has heard.
    pub unfinished: usize,
    /// The positions of those that the parent goes on without, because they failed alone or lost.
    pub dropped: Vec<usize>,
}

impl Report {
    /// Whether it is held with this token, which stops working when somebody takes over.
    pub fn is_held_with(&self, token: &HoldToken) -> bool {
        self.hold_digest == Some(token.digest())
    }

    /// The service whose turn it waits for.
    pub fn awaited_service(&self) -> Option<&str> {
        let waits = matches!(self.waiting, Some(Waiting::Service { .. }));
        self.graph.step(self.summary.step.as_deref().filter(|_| waits)?)?.service.as_deref()
    }

    pub(super) fn outline(summary: Summary, graph: Arc<Graph>, withheld: Withheld) -> Self {
        Self {
            summary,
            graph,
            parent: None,
            waiting: None,
            locks: Vec::new(),
            deadline: None,
            failure: None,
            stopped: None,
            held_by: None,
            listener_error: None,
            store_error: None,
            stranded: None,
            mismatch: None,
            unanswered: Vec::new(),
            withheld: Some(withheld),
            state: None,
            hints: BTreeMap::new(),
            history: History::default(),
            forks: Vec::new(),
            actions: Vec::new(),
            choices: Vec::new(),
            standing_effects: Vec::new(),
            key: None,
            forward_key: None,
            resume_token: None,
            outlook: BTreeMap::new(),
            turns_others_back: Vec::new(),
            cancel_refused: None,
            situation: String::new(),
            pending_cancel: None,
            hold_digest: None,
        }
    }

    /// Its secrets are not hidden yet.
    pub(super) fn of(
        journal: &Journal,
        state: Option<Json>,
        format: Option<KeyFormat>,
        tried: &[TriedAction],
        now: Timestamp,
        graphs: &Graphs,
    ) -> Self {
        let saga = &journal.instance;
        let (saga_id, business_key) = (saga.id.clone(), saga.start.business_key.clone());
        let keys = KeySource { saga_id, business_key, seed: saga.start.seed, format };
        let keyed = saga.visit().filter(|_| format.is_some() || !saga.graph.custom_keys);
        let reverts = keyed.is_some_and(|visit| visit.direction() == Direction::Revert);
        let undone = saga.undoing().filter(|_| reverts);
        let paused = saga.visit().filter(|visit| visit.pause.is_some());
        let (mut actions, mut cancel_refused) = (Vec::new(), None);
        for (action, after) in tried {
            match (*action, after, &saga.hold) {
                (ActionKind::Cancel, _, _) if saga.status().is_finished() => {}
                (ActionKind::Cancel, Err(why), _) => cancel_refused = Some(why.clone()),
                (ActionKind::Cancel, _, Some(hold)) => {
                    cancel_refused = Some(Refusal::HoldInTheWay { by: hold.by.clone() });
                }
                (_, after, _) => actions.extend(after.is_ok().then_some(*action)),
            }
        }
        if journal.is_salvaged && saga.hold.is_none() {
            actions.retain(|action| !matches!(action, ActionKind::Retry | ActionKind::Cancel));
        }
        Self {
            summary: Summary::of(row(journal), graphs),
            graph: saga.graph.clone(),
            parent: saga.start.parent.as_ref().map(|parent| parent.id.clone()),
            waiting: saga.waiting(),
            locks: Vec::new(),
            deadline: saga.start.deadline,
            failure: saga.failure.clone(),
            stopped: saga.stop.clone(),
            held_by: saga.hold.as_ref().map(|hold| hold.by.clone()),
            listener_error: saga.notices.parked.clone(),
            store_error: None,
            stranded: None,
            mismatch: saga.mismatch().map(str::to_owned),
            unanswered: saga.mailbox.unanswered.clone(),
            withheld: None,
            state,
            hints: saga.hints.clone(),
            history: journal.history(graphs),
            forks: saga
                .forks
                .iter()
                .map(|fork| ForkReport {
                    step: fork.step.to_string(),
                    visit: fork.visit,
                    branches: saga.branch_ids(fork).collect(),
                    unfinished: fork.unfinished(),
                    dropped: (0..)
                        .zip(fork.results())
                        .filter(|it| it.1.is_err())
                        .map(|it| it.0)
                        .collect(),
                })
                .collect(),
            actions,
            outlook: BTreeMap::new(),
            turns_others_back: Vec::new(),
            cancel_refused: cancel_refused.as_ref().map(Refusal::to_string),
            situation: saga.situation(now),
            pending_cancel: match saga.has_missed_deadline(now) {
                true => {
                    saga.after(&Change::Custody, now, graphs).ok().and_then(|after| after.cancel)
                }
                false => saga.cancel.clone(),
            },
            hold_digest: saga.hold.as_ref().map(|hold| hold.token.clone()),
            choices: saga.choices(),
            standing_effects: saga.standing_effects().iter().map(Name::to_string).collect(),
            key: keyed.map(|visit| keys.key(&visit.step, visit.number, visit.direction())),
            forward_key: undone.map(|done| keys.key(&done.step, done.visit, Direction::Forward)),
            resume_token: paused.map(|visit| ResumeToken {
                saga_id: saga.id.clone(),
                secret: visit.inherited.unwrap_or_else(|| saga.token(visit)),
            }),
        }
    }
}

fn row(journal: &Journal) -> Row {
    let saga = &journal.instance;
    let identity = Identity {
        name: saga.graph.name.as_str().into(),
        business_key: saga.start.business_key.clone(),
        root: saga.start.parent.as_ref().map(|parent| parent.root.clone()),
        created_at: saga.created_at,
    };
    Row { id: saga.id.clone(), identity, projection: journal.projection() }
}
