//! The page of services: what waits for each, and the forms that pause and resume them.

use axum::{Extension, Form, extract::Path, response::Redirect};
use maud::{Markup, html};
use saga_core::{
    Printable,
    operate::{ServiceReport, format::age},
};

use super::components::{
    document::{Page, page},
    widgets::{card, lines, relative_time},
};
use crate::{
    context::RequestContext,
    error::{Extracted, ExtractedBody, HttpError},
    format::number,
    operations::service::ServiceRequest,
};

pub(super) async fn show(Extension(ctx): Extension<RequestContext>) -> Page {
    let services = ctx.inspector.services().await?;
    let body = html! {
        div.narrow {
            div.heading data-live="5" { h1 { "Services" } }
            @if services.is_empty() { p.empty { "No step names a " code { "service" } "." } }
            @for service in &services { (service_card(&ctx, service)) }
        }
    };
    Ok(page(&ctx, "Services", body))
}

fn service_card(ctx: &RequestContext, service: &ServiceReport) -> Markup {
    let tone = match service {
        ServiceReport { paused: Some(_), .. } => "held",
        ServiceReport { failing: true, .. } => "bad",
        _ => "good",
    };
    let name =
        percent_encoding::utf8_percent_encode(&service.name, percent_encoding::NON_ALPHANUMERIC);
    let body = html! {
        div.padded.stack {
            p { @match service.waiting_since {
                Some(since) => {
                    "Sagas that wait for their turn: " strong { (number(service.waiting)) }
                    ". The longest has waited " (age(ctx.now.since(since))) "."
                },
                None => "No saga waits for it.",
            } }
            @if let Some(pause) = &service.paused {
                p { (Printable(&pause.by)) " paused it " (relative_time(ctx, pause.since)) ": " (lines(&pause.reason)) }
            } @else if service.failing {
                p { "Its breaker is open, so only probes are sent. The others return once one gets through." }
            }
            @if ctx.may_act() {
                form.stack method="post" action=(ctx.url(&format!("/services/{name}"))) {
                    @if service.paused.is_some() {
                        div.buttons { button.primary name="action" value="resume" { "Resume" } }
                    } @else {
                        label { "Reason" input name="reason" required autocomplete="off"; }
                        div.buttons {
                            button name="action" value="pause" { "Pause" }
                            span.muted { "Its steps and compensations wait, on every node." }
                        }
                    }
                }
            }
        }
    };
    card(&service.name, html! { span.pill.(tone) { (service.state()) } }, body)
}

pub(super) async fn act(
    Extension(ctx): Extension<RequestContext>,
    name: Extracted<Path<String>>,
    request: ExtractedBody<Form<ServiceRequest>>,
) -> Result<Redirect, HttpError> {
    request?.perform(&ctx, &name?.0).await?;
    Ok(Redirect::to(&ctx.url("/services")))
}
