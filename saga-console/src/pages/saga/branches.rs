//! The branches on a saga's page: first those that need a person, then one page of all of them.

use maud::{Markup, html};
use saga_core::{
    Printable,
    operate::{Report, Search, Summary},
};

use crate::{
    context::RequestContext,
    error::HttpError,
    format::number,
    pages::components::widgets::{self, status_tags},
};

const PAGE: usize = 20;
const NEEDS_PERSON_SHOWN: usize = 5;

pub(super) async fn card(
    ctx: &RequestContext,
    report: &Report,
    skip: usize,
) -> Result<Markup, HttpError> {
    let Report { summary: saga, forks, .. } = report;
    let total: usize = forks.iter().map(|fork| fork.branches.len()).sum();
    if total == 0 {
        return Ok(html! {});
    }
    let skip = skip.min(total - 1);
    let all = forks.iter().flat_map(|fork| {
        fork.branches.iter().enumerate().map(|(index, id)| (fork.step.as_str(), index, id))
    });
    let shown: Vec<_> = all.skip(skip).take(PAGE).collect();
    let ids: Vec<_> = shown.iter().map(|&(.., id)| id.clone()).collect();
    let branches = ctx.inspector.summaries(&ids).await?;
    let all_branches = Search::default().root(saga.root.as_ref().unwrap_or(&saga.id));
    let needs_person =
        all_branches.clone().status(Search::NEEDS_PERSON).oldest_first().limit(NEEDS_PERSON_SHOWN);
    let mut stuck = ctx.inspector.search(&needs_person).await?.sagas;
    stuck.retain(|branch| branch.id != saga.id && !branches.iter().any(|one| one.id == branch.id));
    let row = |label: String, branch: &Summary| {
        html! { tr {
            td.key { a href=(ctx.saga_url(&branch.id)) { (Printable(&label)) } }
            td.status { (status_tags(branch)) }
            td { (Printable(&branch.saga)) }
            td { @if let Some(step) = &branch.step { code { (Printable(step)) } } }
        } }
    };
    let page_url = |skip: usize| format!("{}?branch={skip}", ctx.saga_url(&saga.id));
    let table = html! {
        table.sagas { tbody {
            @for branch in &stuck { (row("Needs a person".to_owned(), branch)) }
            @for (step, index, id) in &shown {
                @if let Some(branch) = branches.iter().find(|branch| branch.id == **id) {
                    (row(format!("{step} #{}", index + 1), branch))
                }
            }
        } }
        @if total > PAGE { footer {
            a href=(ctx.search_url(&all_branches)) { "Search the branches" }
            @if skip > 0 { a href=(page_url(skip.saturating_sub(PAGE))) { "Previous" } }
            @if skip + PAGE < total { a href=(page_url(skip + PAGE)) { "Next" } }
        } }
    };
    let unfinished: usize = forks.iter().map(|fork| fork.unfinished).sum();
    let count = html! { (number(unfinished)) " of " (number(total)) " unfinished" };
    Ok(widgets::card("Branches", count, table))
}
