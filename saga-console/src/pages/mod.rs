//! The pages, rendered on the server. `maud` escapes everything that is spliced in.

mod actions;
mod branches;
mod bulk;
mod diagnosis;
mod flows;
mod layout;
mod list;
mod overview;
mod picture;
mod saga;
mod session;
mod timeline;
mod versions;
mod widgets;

use axum::{
    Router,
    http::StatusCode,
    response::Html,
    routing::{get, post},
};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use saga_core::Printable;

pub(crate) use self::layout::LayoutCache;
use crate::{error::HttpError, format::sentence, middleware::RequestContext};

const STYLE: &str = include_str!("../../assets/console.css");
const SCRIPT: &str = include_str!("../../assets/console.js");
const LOGO: &str = include_str!("../../assets/logo.svg");

type Page = Result<Html<String>, HttpError>;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/", get(overview::show))
        .route("/find", get(list::find))
        .route("/sagas", get(list::show))
        .route("/sagas/{id}", get(saga::show).post(saga::act))
        .route("/flows", get(flows::list))
        .route("/flows/{id}", get(flows::show))
        .route("/versions", get(versions::show))
        .route("/versions/{saga}/{version}", get(versions::show_one))
        .route("/retry", get(bulk::show).post(bulk::begin))
        .route("/retry/stop", post(bulk::stop))
}

/// The routes that a caller without a role may post to.
pub(crate) fn session_routes() -> Router {
    Router::new()
        .route("/sign-in", post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
}

pub(crate) fn error_page(ctx: &RequestContext, error: &HttpError) -> Html<String> {
    if error.status == StatusCode::UNAUTHORIZED {
        return session::form(ctx, &ctx.here, None);
    }
    let title = error.status.canonical_reason().unwrap_or("Error");
    let body = html! {
        section.card.dialog {
            h1 { (title) }
            p { (Printable(&sentence(&error.message))) "." }
            a.button href=(ctx.url("/")) { "Back to the overview" }
        }
    };
    page(ctx, title, body)
}

fn page(ctx: &RequestContext, title: &str, body: Markup) -> Html<String> {
    let icon = percent_encoding::utf8_percent_encode(LOGO, percent_encoding::NON_ALPHANUMERIC);
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (Printable(title)) " · Sagas" }
                link rel="icon" href={ "data:image/svg+xml," (icon) };
                style nonce=(ctx.nonce) { (PreEscaped(STYLE)) }
            }
            body {
                @if ctx.caller.is_some() { (header(ctx)) }
                main { (body) }
                script nonce=(ctx.nonce) { (PreEscaped(SCRIPT)) }
            }
        }
    };
    Html(document.into_string())
}

fn header(ctx: &RequestContext) -> Markup {
    let section = ctx.here.split(['/', '?']).nth(1).unwrap_or_default();
    let mut tabs = vec![("", "Overview"), ("sagas", "Sagas"), ("versions", "Versions")];
    tabs.extend(ctx.flows.is_some().then_some(("flows", "Flows")));
    html! {
        header.top {
            a.brand href=(ctx.url("/")) { (PreEscaped(LOGO)) "Saga console" }
            nav {
                @for (path, name) in tabs {
                    a href=(ctx.url(&format!("/{path}")))
                        aria-current=[(section == path).then_some("page")] { (name) }
                }
            }
            form.find action=(ctx.url("/find")) role="search" {
                input #find type="search" name="q" required autocomplete="off"
                    placeholder="Find by business key or id" aria-label="Business key or id";
            }
            form.caller method="post" action=(ctx.url("/sign-out")) {
                span { (Printable(ctx.name())) }
                span.tag { @if ctx.may_act() { "operator" } @else { "viewer" } }
                @if !ctx.auth.tokens.is_empty() { button.link { "Sign out" } }
            }
        }
    }
}
