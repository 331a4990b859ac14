//! Performs an operator action on one saga, such as cancel or hold, from a form or a JSON body.

use saga_core::{
    SagaId,
    operate::{HoldExit, HoldToken},
};
use serde::{Deserialize, Serialize};

use crate::{context::RequestContext, error::HttpError};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ActionName {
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
pub(crate) struct ActionRequest {
    pub action: ActionName,
    pub reason: String,
    pub hold_token: Option<String>,
    /// The step to go on to, if a step that is marked by hand has several successors.
    pub next: Option<String>,
    /// The report's `situation`.
    pub seen: Option<String>,
    pub request_id: Option<String>,
}

#[derive(Default, Serialize)]
pub(crate) struct ActionResponse {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_token: Option<String>,
    /// The steps whose effects a resolve left in place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub abandoned: Vec<String>,
}

impl ActionRequest {
    pub async fn perform(
        &self,
        ctx: &RequestContext,
        id: &SagaId,
    ) -> Result<ActionResponse, HttpError> {
        let mut operator = ctx.engine.operator(ctx.caller_name());
        if let Some(seen) = &self.seen {
            operator = operator.seen(seen);
        }
        if let Some(id) = self.request_id.as_ref().filter(|id| !id.trim().is_empty()) {
            operator = operator.request_id(id);
        }
        let reason = &self.reason;
        let next = self.next.clone().filter(|next| !next.is_empty());
        let plain = |()| ActionResponse::default();
        let held = |token: HoldToken| ActionResponse {
            hold_token: Some(token.as_str().to_owned()),
            ..ActionResponse::default()
        };
        let exit = match self.action {
            ActionName::Cancel => return Ok(plain(operator.cancel(id, reason).await?)),
            ActionName::Dismiss => return Ok(plain(operator.dismiss(id, reason).await?)),
            ActionName::Hold => return Ok(held(operator.hold(id, reason).await?)),
            ActionName::TakeOver => return Ok(held(operator.take_over(id, reason).await?)),
            ActionName::Retry if self.hold_token.is_none() => {
                return Ok(plain(operator.retry(id, reason).await?));
            }
            ActionName::Retry => HoldExit::Retry,
            ActionName::Release => HoldExit::Release,
            ActionName::MarkApplied => HoldExit::MarkApplied { next },
            ActionName::MarkNotApplied => HoldExit::MarkNotApplied,
            ActionName::MarkUndone => HoldExit::MarkUndone { next },
            ActionName::Resolve => HoldExit::Resolve,
        };
        let token = self.hold_token.as_deref().ok_or_else(|| {
            HttpError::bad_request(
                "this action ends a hold: take the hold, and send its `hold_token`",
            )
        })?;
        let abandoned = operator.end_hold(id, &token.into(), exit, reason).await?;
        Ok(ActionResponse { hold_token: None, abandoned })
    }
}
