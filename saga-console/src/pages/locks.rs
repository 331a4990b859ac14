//! The page of locks: who holds each, and who waits.

use axum::Extension;
use maud::{Markup, html};
use saga_core::{
    Printable,
    operate::{LockReport, LockUser, format::age},
};

use super::components::{
    document::{Page, page},
    widgets::card,
};
use crate::{context::RequestContext, format::number};

const LOCKS_SHOWN: usize = 100;

pub(super) async fn show(Extension(ctx): Extension<RequestContext>) -> Page {
    let locks = ctx.inspector.locks(LOCKS_SHOWN).await?;
    let aside = html! { @if locks.len() == LOCKS_SHOWN { "Only the first " (LOCKS_SHOWN) } };
    let body = html! {
        div.heading data-live="5" { h1 { "Locks" } }
        (card("Awaited first, then held", aside, table(&ctx, &locks)))
    };
    Ok(page(&ctx, "Locks", body))
}

fn table(ctx: &RequestContext, locks: &[LockReport]) -> Markup {
    let user = |LockUser { id, since, .. }: &LockUser| {
        html! { div {
            a href=(ctx.saga_url(id)) { code { (id) } } " " span.muted.nowrap { "for " (age(ctx.now.since(*since))) }
        } }
    };
    html! {
        @if locks.is_empty() { p.empty { "No saga holds a lock, or waits for one." } } @else {
            table {
                thead { tr { th { "Lock" } th { "Held by" } th.number { "Waiting" } th.wide { "Next" } } }
                tbody { @for lock in locks { tr {
                    td.key { (Printable(&lock.name)) }
                    td { @if let Some(holder) = &lock.holder { (user(holder)) } }
                    td.number { (number(lock.waiting)) }
                    td.wide { @for waiter in &lock.next { (user(waiter)) } }
                } } }
            }
        }
    }
}
