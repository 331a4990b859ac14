//! The sign-in form, which trades a token for a session cookie, and signing out.

use std::time::Duration;

use axum::{
    Extension, Form,
    http::StatusCode,
    response::{Html, IntoResponse, Redirect, Response},
};
use maud::{PreEscaped, html};
use serde::Deserialize;

use super::components::document::{LOGO, page};
use crate::{
    auth::{SESSION_COOKIE, SESSION_MAX_AGE},
    context::RequestContext,
    error::ExtractedBody,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SignIn {
    token: String,
    /// The page that was asked for.
    next: String,
}

pub(super) fn form(ctx: &RequestContext, next: &str, error: Option<&str>) -> Html<String> {
    let body = html! {
        section.card.dialog {
            h1.brand { (PreEscaped(LOGO)) "Saga console" }
            @if ctx.auth.tokens.is_empty() {
                p { "Sign in to the application first, with an account that may see its sagas." }
            } @else {
                form #sign-in method="post" action=(ctx.url("/sign-in")) {
                    input type="hidden" name="next" value=(next);
                    label { "Access token" input type="password" name="token" required autofocus autocomplete="current-password"; }
                    @if let Some(error) = error { p.error role="alert" { (error) } }
                    button.primary { "Sign in" }
                }
            }
        }
    };
    page(ctx, "Sign in", body)
}

/// The overview asks for a token if it needs one.
pub(super) async fn go_home(Extension(ctx): Extension<RequestContext>) -> Redirect {
    Redirect::to(&ctx.url("/"))
}

pub(super) async fn sign_in(
    Extension(ctx): Extension<RequestContext>,
    body: ExtractedBody<Form<SignIn>>,
) -> Response {
    let SignIn { token, next } = body.map(|form| form.0).unwrap_or_default();
    let Some(session) = ctx.auth.open_session(&token) else {
        let page = form(&ctx, &next, Some("This console has no such token."));
        return (StatusCode::UNAUTHORIZED, page).into_response();
    };
    // Redirect only to a page of the console, so that `next` cannot lead to another site.
    let is_page =
        ["/sagas", "/find", "/versions", "/flows"].iter().any(|page| next.starts_with(page));
    let next =
        if is_page && next.bytes().all(|byte| byte.is_ascii_graphic()) { &next } else { "/" };
    let cookie = ctx.cookie(SESSION_COOKIE, &session, "/", SESSION_MAX_AGE);
    (cookie, Redirect::to(&ctx.url(next))).into_response()
}

pub(super) async fn sign_out(Extension(ctx): Extension<RequestContext>) -> Response {
    if ctx.caller.is_none() {
        return (StatusCode::UNAUTHORIZED, form(&ctx, "/", None)).into_response();
    }
    let cookie = ctx.cookie(SESSION_COOKIE, "", "/", Duration::ZERO);
    (cookie, Redirect::to(&ctx.url("/"))).into_response()
}
