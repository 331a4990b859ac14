//! Listeners that come and go.

use saga_core::operate::HoldExit;

use super::*;

on_every_store!(new_listener_hears_what_a_node_without_it_does);
on_stores!([memory]:
    new_listener_hears_a_saga_that_an_operator_closes,
    listener_that_restarts_misses_nothing,
    node_that_boots_while_the_listener_restarts_learns_of_it,
    sagas_settle_once_their_listener_is_gone_for_good,
    listener_never_gets_an_event_that_it_cannot_read,
);

fn heard(site: &Site) -> Vec<String> {
    site.bank.books().heard.iter().map(|(_, what)| what.clone()).collect()
}

const ALL_NOTICES: [&str; 5] = ["AUTHORIZED", "DONE", "DONE", "DONE", "SUCCEEDED"];

async fn new_listener_hears_what_a_node_without_it_does(db: TestDb) {
    let site = Site::new(db).await;
    let old = site.boot(unchanged::saga).await;
    let _new = site.boot_listening(unchanged::saga).await;

    approve(&old, &site.pause::<unchanged::Purchase>(&old, KEY).await).await;

    site.settles().await;
    assert_eq!(heard(&site), ALL_NOTICES);
}

async fn new_listener_hears_a_saga_that_an_operator_closes(db: TestDb) {
    let site = Site::new(db).await;
    let token = site.paused_by(unchanged::saga).await;
    let _new = site.boot_listening(unchanged::saga).await;
    let operator = site.db.engine().await.build().await.unwrap().operator("ops");

    let hold = operator.hold(token.saga_id(), "a look").await.unwrap();
    operator.end_hold(token.saga_id(), &hold, HoldExit::Resolve, "voided").await.unwrap();

    site.settles().await;
    assert_eq!(heard(&site), ["RESOLVED"]);
}

/// A node that has never met the listener finishes a saga that the listener has heard begin.
async fn finish_without_the_listener(site: &Site) -> ResumeToken {
    let listening = site.boot_listening(unchanged::saga).await;
    let token = site.pause::<unchanged::Purchase>(&listening, KEY).await;
    listening.shutdown(PATIENCE).await;
    approve(&site.boot(unchanged::saga).await, &token).await;
    site.ends(token.saga_id(), Status::Succeeded).await;
    token
}

async fn listener_that_restarts_misses_nothing(db: TestDb) {
    let site = Site::new(db).await;
    finish_without_the_listener(&site).await;
    sleep(4 * MINUTE).await;
    assert_eq!(site.queue().await, []);

    let _back = site.boot_listening(unchanged::saga).await;

    site.settles().await;
    assert_eq!(heard(&site), ALL_NOTICES);
}

async fn sagas_settle_once_their_listener_is_gone_for_good(db: TestDb) {
    let site = Site::new(db).await;
    let token = finish_without_the_listener(&site).await;

    sleep(5 * MINUTE).await;

    site.settles().await;
    sleep(SECOND).await;
    assert_eq!(site.report(token.saga_id()).await.summary.status, Status::Succeeded);
    assert_eq!(
        site.console.operator("ops").purge_named(&["purchase"], Duration::ZERO).await,
        Ok(1)
    );
}

async fn listener_never_gets_an_event_that_it_cannot_read(db: TestDb) {
    let site = Site::new(db).await;
    let old = site.boot_listening(unchanged::saga).await;
    let new = site.boot(renamed_event::saga).await;
    let token = site.pause::<renamed_event::Purchase>(&new, KEY).await;

    let reason = site.stranded(token.saga_id()).await;
    approve(&old, &token).await;
    site.ends(token.saga_id(), Status::Succeeded).await;
    let _new_listener = site.boot_listening(renamed_event::saga).await;

    assert_eq!(reason, "no live node can read the event RESERVED: no variant fits it");
    site.settles().await;
    assert_eq!(heard(&site), ["RESERVED", "DONE", "DONE", "DONE", "SUCCEEDED"]);
}

async fn node_that_boots_while_the_listener_restarts_learns_of_it(db: TestDb) {
    let site = Site::new(db).await;
    let _old = site.boot(unchanged::saga).await;
    site.boot_listening(unchanged::saga).await.shutdown(PATIENCE).await;
    sleep(MINUTE).await;
    let fresh = site.boot(unchanged::saga).await;

    approve(&fresh, &site.pause::<unchanged::Purchase>(&fresh, KEY).await).await;

    let _back = site.boot_listening(unchanged::saga).await;
    site.settles().await;
    assert_eq!(heard(&site), ALL_NOTICES);
}
