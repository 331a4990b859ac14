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

pub(crate) use self::layout::Layouts;
use crate::{guard::Visit, problem::Problem, words::sentence};

const STYLE: &str = include_str!("../../assets/console.css");
const SCRIPT: &str = include_str!("../../assets/console.js");
const LOGO: &str = include_str!("../../assets/logo.svg");

type Page = Result<Html<String>, Problem>;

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

pub(crate) fn problem(visit: &Visit, problem: &Problem) -> Html<String> {
    if problem.status == StatusCode::UNAUTHORIZED {
        return session::form(visit, &visit.here, None);
    }
    let title = problem.status.canonical_reason().unwrap_or("Error");
    let body = html! {
        section.card.dialog {
            h1 { (title) }
            p { (Printable(&sentence(&problem.message))) "." }
            a.button href=(visit.url("/")) { "Back to the overview" }
        }
    };
    page(visit, title, body)
}

fn page(visit: &Visit, title: &str, body: Markup) -> Html<String> {
    let icon = percent_encoding::utf8_percent_encode(LOGO, percent_encoding::NON_ALPHANUMERIC);
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (Printable(title)) " · Sagas" }
                link rel="icon" href={ "data:image/svg+xml," (icon) };
                style nonce=(visit.nonce) { (PreEscaped(STYLE)) }
            }
            body {
                @if visit.caller.is_some() { (header(visit)) }
                main { (body) }
                script nonce=(visit.nonce) { (PreEscaped(SCRIPT)) }
            }
        }
    };
    Html(document.into_string())
}

fn header(visit: &Visit) -> Markup {
    let section = visit.here.split(['/', '?']).nth(1).unwrap_or_default();
    let mut tabs = vec![("", "Overview"), ("sagas", "Sagas"), ("versions", "Versions")];
    tabs.extend(visit.flows.is_some().then_some(("flows", "Flows")));
    html! {
        header.top {
            a.brand href=(visit.url("/")) { (PreEscaped(LOGO)) "Saga console" }
            nav {
                @for (path, name) in tabs {
                    a href=(visit.url(&format!("/{path}")))
                        aria-current=[(section == path).then_some("page")] { (name) }
                }
            }
            form.find action=(visit.url("/find")) role="search" {
                input #find type="search" name="q" required autocomplete="off"
                    placeholder="Find by business key or id" aria-label="Business key or id";
            }
            form.caller method="post" action=(visit.url("/sign-out")) {
                span { (Printable(visit.name())) }
                span.tag { @if visit.may_act() { "operator" } @else { "viewer" } }
                @if !visit.access.tokens.is_empty() { button.link { "Sign out" } }
            }
        }
    }
}
