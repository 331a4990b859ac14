//! Which resume tokens a saga has issued, and which of them its current step takes.

use uuid::Uuid;

use super::instance::{Instance, Task, Visit};
use crate::model::{Name, callback::Receiver, keys::Direction, rules::Rules};

impl Instance {
    /// A visit keeps the kind of token that it began with, since a participant may have that one.
    pub fn token(&self, visit: &Visit) -> Uuid {
        self.start.seed.token(visit.rules, &visit.step, visit.number, visit.direction())
    }

    pub(super) fn awaits(&self, token: Uuid) -> bool {
        self.visit().is_some_and(|visit| {
            visit.task != Task::Confirm
                && (visit.inherited == Some(token) || self.token(visit) == token)
        })
    }

    /// The method that could have handed this token out, on any visit so far.
    pub(super) fn issuer(&self, token: Uuid) -> Option<Receiver> {
        let issuer_under = |rules, visits: &[(Name, u32)]| {
            visits.iter().find_map(|(step, count)| {
                let has_issued = |direction: &Direction| {
                    (0..*count).any(|n| self.start.seed.token(rules, step, n, *direction) == token)
                };
                let direction =
                    [Direction::Forward, Direction::Revert].into_iter().find(has_issued)?;
                Some(Receiver { step: step.clone(), direction })
            })
        };
        issuer_under(self.rules, &self.visits)
            .or_else(|| issuer_under(Rules::FIRST, &self.visits_under_first_rules))
    }
}
