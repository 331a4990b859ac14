//! One action on one saga, as a form or the API asks for it.

use saga_core::{
    SagaId,
    operate::{HoldExit, HoldToken},
};
use serde::{Deserialize, Serialize};

use crate::{guard::Visit, problem::Problem};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verb {
    Cancel,
    Retry,
    Hold,
    TakeOver,
    Release,
    MarkApplied,
    MarkNotApplied,
    MarkUndone,
    Resolve,
    Dismiss,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Action {
    pub action: Verb,
    pub reason: String,
    pub hold_token: Option<String>,
    /// What follows a marked step that has several ways on.
    pub next: Option<String>,
}

#[derive(Default, Serialize)]
pub(crate) struct Done {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_token: Option<String>,
    /// The steps whose effects a resolve left in place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub abandoned: Vec<String>,
}

impl Action {
    pub async fn perform(&self, visit: &Visit, id: &SagaId) -> Result<Done, Problem> {
        let (operator, reason) = (visit.engine.operator(visit.name()), &self.reason);
        let next = self.next.clone().filter(|next| !next.is_empty());
        let plain = |()| Done::default();
        let held = |token: HoldToken| Done {
            hold_token: Some(token.as_str().to_owned()),
            ..Done::default()
        };
        let exit = match self.action {
            Verb::Cancel => return Ok(plain(operator.cancel(id, reason).await?)),
            Verb::Dismiss => return Ok(plain(operator.dismiss(id, reason).await?)),
            Verb::Hold => return Ok(held(operator.hold(id, reason).await?)),
            Verb::TakeOver => return Ok(held(operator.take_over(id, reason).await?)),
            Verb::Retry if self.hold_token.is_none() => {
                return Ok(plain(operator.retry(id, reason).await?));
            }
            Verb::Retry => HoldExit::Retry,
            Verb::Release => HoldExit::Release,
            Verb::MarkApplied => HoldExit::MarkApplied { next },
            Verb::MarkNotApplied => HoldExit::MarkNotApplied,
            Verb::MarkUndone => HoldExit::MarkUndone { next },
            Verb::Resolve => HoldExit::Resolve,
        };
        let token = self.hold_token.as_deref().ok_or_else(|| {
            Problem::bad_request(
                "this action ends a hold: take the hold, and send its `hold_token`",
            )
        })?;
        let abandoned = operator.end_hold(id, &token.into(), exit, reason).await?;
        Ok(Done { hold_token: None, abandoned })
    }
}
