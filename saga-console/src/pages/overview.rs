//! The home page: counts by status, the sagas that need a person, the oldest running ones and the
//! live nodes.

use axum::Extension;
use maud::{Markup, html};
use saga_core::{
    Status,
    operate::{Search, SearchPage, format::age},
    store::Lease,
};

use super::{
    components::{
        document::{Page, page},
        widgets::{card, relative_time, saga_table, tone},
    },
    versions,
};
use crate::{
    context::RequestContext,
    format::number,
    operations::overview::{ACTIVE, Overview},
    shared::counts::Counts,
};

const TILES: [(Status, &str); 7] = [
    (Status::FailedManual, "Failed, manual"),
    (Status::ManualProcessing, "Held"),
    (Status::Running, "Running"),
    (Status::Compensating, "Compensating"),
    (Status::Succeeded, "Succeeded"),
    (Status::Compensated, "Compensated"),
    (Status::Resolved, "Resolved"),
];

pub(super) async fn show(Extension(ctx): Extension<RequestContext>) -> Page {
    let Overview { needs_person, oldest_running, nodes, counts, counts_error } =
        Overview::read(&ctx).await?;
    let queue = |title, status: &str, found: &SearchPage, empty| {
        let all = Search::default().status(status).oldest_first();
        let link = html! { a href=(ctx.search_url(&all)) {
            @if found.next.is_some() { "More than these: see all" } @else { "See in search" }
        } };
        card(title, link, saga_table(&ctx, &found.sagas, empty))
    };
    let body = html! {
        div.heading data-live="10" {
            h1 { "Overview" }
            span.muted { @match (&counts, counts_error) {
                (Some(counts), _) => { "Counted " (relative_time(&ctx, counts.counted_at)) },
                (None, Some(error)) => { "Not counted: " (error) },
                (None, None) => "Counting…",
            } }
        }
        (tiles(&ctx, counts.as_deref()))
        (queue("Needs a person", Search::NEEDS_PERSON, &needs_person, "No saga needs a person."))
        (queue("Oldest running", ACTIVE, &oldest_running, "No saga is running."))
        div.split {
            (versions::outcomes(&ctx, counts.as_deref()))
            (card("Live nodes", html! { (nodes.len()) }, node_table(&ctx, &nodes)))
        }
    };
    Ok(page(&ctx, "Overview", body))
}

fn tiles(ctx: &RequestContext, counts: Option<&Counts>) -> Markup {
    html! {
        div.tiles { @for (status, label) in TILES {
            @let count = counts.map(|counts| counts.in_status(status));
            @let search = Search::default().status(status);
            a.tile.(tone(status)).urgent[status == Status::FailedManual && count > Some(0)]
                href=(ctx.search_url(&search)) title=(status) {
                span { (label) }
                strong { (count.map_or("–".to_owned(), number)) }
            }
        } }
    }
}

fn node_table(ctx: &RequestContext, nodes: &[Lease]) -> Markup {
    html! {
        @if nodes.is_empty() {
            p.empty.error { "No node holds a lease, so no saga is moving." }
        } @else {
            table {
                thead { tr { th { "Node" } th.number { "Up for" } } }
                tbody { @for lease in nodes { tr {
                    td { code { (lease.node) } }
                    td.number.muted title=(lease.since) { (age(ctx.now.since(lease.since))) }
                } } }
            }
        }
    }
}
