//! Pauses or resumes a service, from a form or a JSON body.

use serde::Deserialize;

use crate::{context::RequestContext, error::HttpError};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ServiceAction {
    Pause,
    Resume,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ServiceRequest {
    action: ServiceAction,
    /// Only a pause needs one.
    #[serde(default)]
    reason: String,
}

impl ServiceRequest {
    pub async fn perform(&self, ctx: &RequestContext, service: &str) -> Result<(), HttpError> {
        let operator = ctx.engine.operator(ctx.caller_name());
        Ok(match self.action {
            ServiceAction::Pause => operator.pause_service(service, &self.reason).await,
            ServiceAction::Resume => operator.resume_service(service).await,
        }?)
    }
}
