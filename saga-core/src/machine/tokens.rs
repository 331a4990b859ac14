//! Which resume tokens a saga has issued, and which of them its current step takes.

use uuid::Uuid;

use super::instance::{Instance, Task, Visit};
use crate::model::{Name, keys::Direction, rules::Rules};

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

    /// Whether any visit so far could have handed this token out.
    pub(super) fn has_issued(&self, token: Uuid) -> bool {
        let issued_under = |rules, visits: &[(Name, u32)]| {
            visits.iter().any(|(step, count)| {
                let is_of = |visit, direction| {
                    self.start.seed.token(rules, step, visit, direction) == token
                };
                (0..*count).any(|n| is_of(n, Direction::Forward) || is_of(n, Direction::Revert))
            })
        };
        issued_under(self.rules, &self.visits)
            || issued_under(Rules::FIRST, &self.visits_under_first_rules)
    }
}
