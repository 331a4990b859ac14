//! The page for a request that failed.

use axum::{http::StatusCode, response::Html};
use maud::html;
use saga_core::Printable;

use super::{components::document::page, session};
use crate::{context::RequestContext, error::HttpError, format::capitalize};

/// A caller who is not signed in gets the sign-in form in its place.
pub(crate) fn error_page(ctx: &RequestContext, error: &HttpError) -> Html<String> {
    if error.status == StatusCode::UNAUTHORIZED {
        return session::form(ctx, &ctx.path_and_query, None);
    }
    let title = error.status.canonical_reason().unwrap_or("Error");
    let body = html! {
        section.card.dialog {
            h1 { (title) }
            p { (Printable(&capitalize(&error.message))) "." }
            a.button href=(ctx.url("/")) { "Back to the overview" }
        }
    };
    page(ctx, title, body)
}
