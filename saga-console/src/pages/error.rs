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
        // A page that is only away for now comes back by itself. One that answers an action must stay.
        section.card.dialog data-live=(if error.status.is_server_error() && ctx.is_read { 2 } else { 0 }) {
            h1 { (title) }
            p { (Printable(&capitalize(&error.message))) "." }
            a.button href=(ctx.url("/")) { "Back to the overview" }
        }
    };
    page(ctx, title, body)
}
