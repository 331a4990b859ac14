//! A long saga wakes from a checkpoint, and behaves as if it had been read from its start.

use std::assert_matches;

use sea_orm::ConnectionTrait;

use crate::support::*;

on_every_store!(
    long_saga_wakes_without_its_history_and_undoes_every_step,
    short_saga_gets_no_checkpoint,
    large_callbacks_do_not_make_a_larger_checkpoint,
);
on_every_database!(
    damaged_checkpoint_is_passed_over,
    saga_that_a_later_release_wrote_is_left_alone,
);

const STEPS: usize = 60;

/// Runs `reserve` again and again, pauses at `pay`, and then restarts, so that nothing is cached.
async fn long_and_paused(db: TestDb) -> (Rig, saga_core::ResumeToken) {
    let mut rig = Rig::listening(db).await;
    rig.script("pay", [Act::Pause(None), Act::Fatal]);
    let route: Vec<_> = ["reserve"; STEPS].into_iter().chain(["pay"]).collect();
    let token = rig.run_to_pause(&route).await;
    eventually("rest", async || rig.engine.health().active_sagas == 0).await;
    rig.restart().await;
    (rig, token)
}

async fn assert_undoes_every_step(rig: &Rig) {
    let done = rig.outcome().await;
    assert_eq!(done.status(), Status::Compensated);
    let undone =
        rig.calls_of("undo reserve").into_iter().rev().map(|call| call.forward_key.clone());
    let keys = rig.calls_of("reserve").into_iter().map(|call| Some(call.key.clone()));
    assert_eq!(Vec::from_iter(undone), Vec::from_iter(keys));
    assert_eq!(done.history().entries[0].what, Happening::Started);
    assert_eq!(done.events().len(), 2 * STEPS + 3);
    let last = rig.hears("on_finished").await.sequence;
    assert!(rig.heard().iter().map(|heard| heard.sequence).eq(1..=last));
}

async fn long_saga_wakes_without_its_history_and_undoes_every_step(db: TestDb) {
    let (rig, token) = long_and_paused(db).await;
    rig.close("pay");
    rig.store.take_records_read();

    assert_eq!(rig.reply(&token, Reply::Declined).await, Delivery::Accepted);
    rig.reached("pay", 2).await;

    assert_eq!(rig.store.take_records_read(), 1);
    rig.open("pay");
    assert_undoes_every_step(&rig).await;
    assert_eq!(rig.reply(&token, Reply::Declined).await, Delivery::Duplicate);
}

async fn short_saga_gets_no_checkpoint(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.store.on_commit(|writes| {
        let mut appends = writes.iter().flat_map(|write| &write.appends);
        appends.any(|append| append.record.checkpoint.is_some()).then_some(Fault::DownBefore)
    });
    rig.script("pay", [Act::Pause(None)]);

    let token = rig.run_to_pause(&["reserve", "look", "pay", "book"]).await;
    rig.reply(&token, Reply::Declined).await;

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
}

async fn large_callbacks_do_not_make_a_larger_checkpoint(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("pay", [Act::Pause(None)]);
    let token = rig.run_to_pause(&["pay"]).await;
    rig.engine.shutdown(saga_tests::PATIENCE).await;
    let client = Engine::builder(rig.store.clone()).client_only().build().await.unwrap();
    let sizes = std::sync::Arc::new(parking_lot::Mutex::new(Vec::new()));
    let seen = sizes.clone();
    rig.store.on_commit(move |writes| {
        let appends = writes.iter().flat_map(|write| &write.appends);
        seen.lock()
            .extend(appends.flat_map(|append| &append.record.checkpoint).map(|one| one.len()));
        None
    });

    for letter in 'a'..='e' {
        let payload = format!(r#""{}""#, letter.to_string().repeat(600_000));
        let payload = saga_core::Json::from_slice(payload.as_bytes()).unwrap();
        assert_eq!(client.resume_json(&token, payload).await, Ok(Delivery::Accepted));
    }

    let sizes = sizes.lock();
    assert_matches!(sizes[..], [..1_000_000]);
}

async fn damaged_checkpoint_is_passed_over(db: TestDb) {
    let (rig, token) = long_and_paused(db).await;
    let damage = "UPDATE saga_journal SET checkpoint = entry WHERE checkpoint IS NOT NULL";
    let damaged = rig.db.connection().await.execute_unprepared(damage).await.unwrap();
    assert_eq!(damaged.rows_affected(), 1);

    assert_eq!(rig.reply(&token, Reply::Declined).await, Delivery::Accepted);

    assert_undoes_every_step(&rig).await;
}

async fn saga_that_a_later_release_wrote_is_left_alone(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("pay", [Act::Pause(None)]);
    let token = rig.run_to_pause(&["pay"]).await;
    let connection = rig.db.connection().await;
    let entry = r#"'{"at":1,"change":"invented","rules":999}'"#;
    let entry = match rig.db.backend {
        saga_tests::Backend::Sqlite => format!("CAST({entry} AS BLOB)"),
        _ => entry.to_owned(),
    };
    for change in [
        format!("UPDATE saga_journal SET entry = {entry} WHERE seq = 2"),
        "UPDATE saga_instances SET due_at = 0".to_owned(),
    ] {
        assert_eq!(connection.execute_unprepared(&change).await.unwrap().rows_affected(), 1);
    }

    rig.store.take_records_read();
    let mut read = 0;
    eventually("two polls", async || {
        read += rig.store.take_records_read();
        read > 3
    })
    .await;

    let refused = rig.engine.resume::<Pay>(&token, Reply::Declined).await;
    assert_eq!(refused, Err(Error::TooNew(token.saga_id().clone())));
    let listed = rig.engine.inspector().list(&Default::default()).await.unwrap();
    assert_eq!(listed[0].status, Status::Running);
}
