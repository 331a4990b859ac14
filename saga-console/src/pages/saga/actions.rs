//! The action form on a saga's page. It offers the actions that the saga allows now.

use maud::{Markup, html};
use saga_core::{
    Printable,
    operate::{ActionKind, Report},
};

use crate::{auth::random_token, context::RequestContext, pages::components::widgets};

pub(super) fn card(
    ctx: &RequestContext,
    report: &Report,
    hold_token: Option<&str>,
    reason: &str,
) -> Markup {
    let held = report.held_by.is_some();
    let holding = hold_token.is_some();
    let is_own = report.held_by.as_deref() == Some(ctx.caller_name());
    let offered =
        |action: &&ActionKind| !held || holding || (is_own && **action == ActionKind::Dismiss);
    let mut actions: Vec<_> = report.actions.iter().filter(offered).copied().collect();
    actions.sort_by_key(|action| matches!(action, ActionKind::Cancel | ActionKind::Resolve));
    // The form stays while an attempt runs, or an update would take away what has been typed into it.
    if actions.is_empty() && report.summary.status.is_finished() {
        return html! {};
    }
    let marks = [ActionKind::MarkApplied, ActionKind::MarkUndone];
    let needs_next_step =
        report.choices.len() > 1 && marks.iter().any(|mark| actions.contains(mark));
    let form = html! {
        form.actions #actions method="post" action=(ctx.saga_url(&report.summary.id)) {
            // Enter presses the first button of a form. This one keeps it from running an action.
            button disabled hidden {}
            // The form carries the token, so a page left open from an earlier hold cannot end a later one.
            @if let Some(token) = hold_token { input type="hidden" name="hold_token" value=(token); }
            input #seen type="hidden" name="seen" value=(report.situation);
            input #request-id type="hidden" name="request_id" value=(random_token());
            label #reason { "Reason, for the journal" input name="reason" value=(reason) required autocomplete="off"; }
            @if needs_next_step {
                label #next { "After a marked step, go on to" select name="next" {
                    option value="" { "Choose…" }
                    @for choice in &report.choices { option value=(choice) { (Printable(choice)) } }
                } }
            }
            div.choices {
                @if actions.is_empty() && !held { p { "Nothing can be done while an attempt runs." } }
                @for action in actions { (button(report, action)) }
                @if held {
                    button #take_over name="action" value="take_over" { "Take over" }
                    p { "Takes the hold afresh, if its token is lost. The old token stops working." }
                }
            }
            @if let Some(why) = &report.cancel_refused { p.muted { "It cannot be cancelled: " (Printable(why)) "." } }
        }
        @if report.key.is_some() || report.resume_token.is_some() {
            dl.values.keys {
                @if let Some(key) = &report.key { dt { "Step key" } dd { (Printable(key)) } }
                @if let Some(key) = &report.forward_key { dt { "Forward key" } dd { (Printable(key)) } }
                @if let Some(token) = &report.resume_token { dt { "Resume token" } dd { (token) } }
            }
        }
    };
    widgets::card("Actions", html! { "as " (Printable(ctx.caller_name())) }, form)
}

/// An action's button, and a sentence on what it does.
fn button(report: &Report, action: ActionKind) -> Markup {
    let step = html! { code { (Printable(report.summary.step.as_deref().unwrap_or(""))) } };
    let (label, meaning) = match action {
        ActionKind::Cancel => {
            ("Cancel saga", html! { "Turns the saga back, and undoes what it has done." })
        }
        ActionKind::Retry => {
            ("Retry now", html! { "Tries again with the same key and a fresh budget." })
        }
        ActionKind::Hold => (
            "Take the hold",
            html! { "Keeps retries and other people away while you fix it by hand." },
        ),
        ActionKind::Release => ("Release", html! { "Ends the hold." }),
        ActionKind::MarkApplied => {
            ("Mark applied", html! { "You have checked that " (step) " happened." })
        }
        ActionKind::MarkNotApplied => (
            "Mark not applied",
            html! { "You have checked that " (step) " did not happen. The saga goes back without it." },
        ),
        ActionKind::MarkUndone => (
            "Mark undone",
            html! { "You have seen to the undoing at " (step) " yourself. It is not tried again." },
        ),
        ActionKind::Resolve => ("Resolve", html! { "Closes the saga for good." }),
        ActionKind::Dismiss => (
            "Dismiss",
            html! { "Takes the mismatch, and the callbacks that no step took, out of the queue." },
        ),
        _ => return html! {},
    };
    let is_final = matches!(action, ActionKind::Cancel | ActionKind::Resolve);
    html! {
        button.primary[action == ActionKind::Retry].danger[is_final] id=(action) name="action" value=(action) { (label) }
        p { (meaning) @if let Some(outlook) = report.outlook.get(&action) { " " strong { (with_code(outlook)) } } }
    }
}

/// Shows the names that stand between backticks as code.
fn with_code(text: &str) -> Markup {
    html! { @for (number, part) in text.split('`').enumerate() {
        @if number % 2 == 1 { code { (Printable(part)) } } @else { (Printable(part)) }
    } }
}
