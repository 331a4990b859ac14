//! A callback as the journal stores it.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Name, entry::is_default, json::Json, keys::Direction};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Callback {
    /// The secret part of the resume token or, if it came `by_step`, its receiver's stand-in.
    #[serde(rename = "key")]
    pub token: Uuid,
    pub delivery: String,
    pub payload: Json,
    /// The only method that may take it. Without one, whichever waits for the token does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Receiver>,
    /// Whether it names only its receiver, and so is kept until that pauses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_step: bool,
    /// The names of the child sagas that lead down to the receiver.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub branch: Vec<Name>,
    /// Absent if its writer did not have the step's type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_as: Option<ReadAs>,
    /// Whether nobody need look at it if no step takes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub harmless: bool,
    /// The person who sent it, and their reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_by: Option<(String, String)>,
}

/// One method of one step, as callbacks address it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Receiver {
    pub step: Name,
    pub direction: Direction,
}

/// What the code that stored a callback understood of it. No other code may understand less.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReadAs {
    pub receiver: Receiver,
    /// The part of the payload that it read. Absent if it read all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Json>,
}

impl Callback {
    /// The tokens by which a repeat is known: its own, and the one that stands for its step.
    pub fn known_under(&self) -> impl Iterator<Item = Uuid> {
        let receiver = self.to.as_ref().or(self.read_as.as_ref().map(|it| &it.receiver));
        receiver.map(Receiver::stand_in).into_iter().chain([self.token])
    }

    /// Addresses it to `step`, for one that has named only that step's executor.
    pub fn rename_step(&mut self, step: Name) {
        let read_as = self.read_as.iter_mut().map(|read_as| &mut read_as.receiver);
        self.to.iter_mut().chain(read_as).for_each(|to| to.step.clone_from(&step));
    }

    pub fn new(token: Uuid, delivery: String, payload: Json) -> Self {
        let (to, by_step, branch, read_as, harmless, sent_by) = Default::default();
        Self { token, delivery, payload, to, by_step, branch, read_as, harmless, sent_by }
    }
}

impl Receiver {
    /// What stands for a token in a callback that names only the step. It opens nothing.
    pub fn stand_in(&self) -> Uuid {
        let digest = blake3::hash(self.qualified().as_bytes());
        Uuid::from_bytes(std::array::from_fn(|at| digest.as_bytes()[at]))
    }

    /// A name that tells a command's `revert` from its `process`.
    pub fn qualified(&self) -> String {
        match self.direction {
            Direction::Forward => self.step.to_string(),
            Direction::Revert => format!("{}:revert", self.step),
        }
    }
}
