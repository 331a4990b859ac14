//! The HTML document around every page: its style, its script and the navigation bar.

use axum::response::Html;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use saga_core::Printable;

use crate::{context::RequestContext, error::HttpError};

const STYLE: &str = include_str!("../../../assets/console.css");
const SCRIPT: &str = include_str!("../../../assets/console.js");
pub(crate) const LOGO: &str = include_str!("../../../assets/logo.svg");

/// What a page's handler returns.
pub(crate) type Page = Result<Html<String>, HttpError>;

pub(crate) fn page(ctx: &RequestContext, title: &str, body: Markup) -> Html<String> {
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
                @if ctx.caller.is_some() {
                    (header(ctx))
                    p.notice.bad #outdated role="alert" hidden {}
                }
                main { (body) }
                // A link with another token signs in as that token's caller.
                @if ctx.caller.is_some() || ctx.auth.tokens.is_empty() {
                    form #sign-in method="post" action=(ctx.url("/sign-in")) hidden {
                        input type="hidden" name="next" value=(ctx.path_and_query);
                        input type="hidden" name="token";
                    }
                }
                script nonce=(ctx.nonce) { (PreEscaped(SCRIPT)) }
            }
        }
    };
    Html(document.into_string())
}

fn header(ctx: &RequestContext) -> Markup {
    let section = ctx.path_and_query.split(['/', '?']).nth(1).unwrap_or_default();
    let mut tabs = vec![
        ("", "Overview"),
        ("sagas", "Sagas"),
        ("services", "Services"),
        ("locks", "Locks"),
        ("versions", "Versions"),
    ];
    if ctx.flows.is_some() {
        tabs.push(("flows", "Flows"));
    }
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
                span { (Printable(ctx.caller_name())) }
                span.tag { @if ctx.may_act() { "operator" } @else { "viewer" } }
                @if !ctx.auth.tokens.is_empty() { button.link { "Sign out" } }
            }
        }
    }
}
