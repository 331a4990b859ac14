//! Step keys, custom formats and the envelope.

use std::{assert_matches, collections::HashSet};

use saga_core::{Direction, Envelope, Json};

use crate::support::*;

on_every_store!(key_is_the_same_on_every_attempt_and_node, saga_supplies_its_own_ids_and_keys);
on_stores!([memory]:
    keys_differ_by_saga_step_visit_and_direction,
    key_that_a_participant_saw_is_no_resume_token,
    report_of_a_stuck_undo_has_the_keys_that_the_participant_saw,
    id_format_that_collides_or_is_invalid_is_refused,
    envelope_describes_the_attempt_and_survives_headers,
);

async fn key_is_the_same_on_every_attempt_and_node(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.script("pay", [Act::Retryable, Act::Hang, Act::Unknown]);
    rig.start(&["pay"]).await;
    rig.reached("pay", 2).await;

    rig.restart().await;

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    let calls = rig.calls_of("pay");
    assert!(calls.iter().all(|call| call.key == calls[0].key));
    let seen: Vec<_> = calls.iter().map(|call| (call.attempt, call.last_attempt_unknown)).collect();
    assert_eq!(seen, [(1, false), (2, false), (3, true), (4, true)]);
}

async fn keys_differ_by_saga_step_visit_and_direction(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("look", Act::Fatal);
    for key in ["first", "second"] {
        let order = Order::via(&["pay", "pack", "pay", "pack", "look"]);
        rig.engine.start::<Shop>(key, order).await.unwrap().wait().await.unwrap();
    }

    let calls = rig.all_calls();
    assert_eq!(calls.len(), 2 * 19);
    assert_eq!(calls.iter().map(|call| &call.key).collect::<HashSet<_>>().len(), calls.len());
    for call in &calls {
        assert_eq!(call.key.split('-').map(str::len).collect::<Vec<_>>(), [8, 4, 4, 4, 12]);
    }
}

async fn report_of_a_stuck_undo_has_the_keys_that_the_participant_saw(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("pay", Act::Fatal);
    rig.always("undo create", Act::Manual);

    let stuck = rig.start(&["pay"]).await.wait().await.unwrap();

    let report = rig.engine.inspector().report(stuck.id()).await.unwrap();
    assert_eq!(report.key, Some(rig.only("undo create").key.clone()));
    assert_eq!(report.forward_key, Some(rig.only("create").key.clone()));
}

async fn saga_supplies_its_own_ids_and_keys(db: TestDb) {
    let rig = Rig::with(db, |engine, world| engine.saga(BrandedShop::new(world))).await;
    rig.script("pay", [Act::Pause(None), Act::Fatal]);
    let start = || rig.engine.start::<BrandedShop>("77", Order::via(&["pay"]));
    let run = start().await.unwrap();
    run.wait_idle().await.unwrap();

    assert_eq!(start().await.unwrap().id().as_str(), "ORD-77");
    assert_eq!(rig.reply(&rig.only("pay").resume_token, Reply::Declined).await, Delivery::Accepted);

    assert_eq!(run.wait().await.unwrap().status(), Status::Compensated);
    let undo = rig.only("undo create");
    assert_eq!(rig.only("create").key.as_str(), "ORD-77/create/0/Forward");
    assert_eq!(undo.key.as_str(), "ORD-77/create/0/Revert");
    assert_eq!(undo.forward_key.as_deref(), Some("ORD-77/create/0/Forward"));
}

async fn id_format_that_collides_or_is_invalid_is_refused(db: TestDb) {
    let rig = Rig::with(db, |engine, world| engine.saga(BrandedShop::new(world))).await;
    let start = |key| rig.engine.start::<BrandedShop>(key, Order::default());
    let first = start("a").await.unwrap();

    assert_eq!(start("A").await.unwrap_err(), Error::IdTaken(first.id().clone()));
    assert_matches!(start("a/b").await, Err(Error::InvalidId(_)));

    assert_eq!(first.wait().await.unwrap().status(), Status::Succeeded);
    assert_eq!(rig.calls(), ["create"]);
}

async fn envelope_describes_the_attempt_and_survives_headers(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.timeout(7 * SECOND)).await;
    rig.script("pay", [Act::Go, Act::Unknown]);
    rig.always("look", Act::Fatal);
    let order = Order { note: "a request".into(), ..Order::via(&["pay", "pay", "look"]) };
    let run = rig.engine.start::<Shop>(" bestell nr. ä\r\n", order).await.unwrap();
    run.wait().await.unwrap();

    let (sent, undo) = (&*rig.calls_of("pay")[2], &*rig.calls_of("undo pay")[0]);
    assert_eq!((&sent.saga_id, sent.resume_token.saga_id()), (run.id(), run.id()));
    assert_eq!((sent.step.as_str(), sent.visit, sent.attempt), ("pay", 1, 2));
    assert_eq!((sent.definition_version, sent.request_version), (1, 1));
    assert_eq!((sent.last_attempt_unknown, sent.remaining), (true, 7 * SECOND));
    assert_eq!(sent.request_digest, Json::new("a request").unwrap().digest());
    assert_eq!((sent.direction(), undo.direction()), (Direction::Forward, Direction::Revert));
    assert_eq!(undo.forward_key.as_ref(), Some(&sent.key));
    for envelope in [sent, undo] {
        assert_eq!(&Envelope::from_headers(envelope.to_headers()).unwrap(), envelope);
    }
}

async fn key_that_a_participant_saw_is_no_resume_token(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("pay", [Act::Pause(None)]);
    let token = rig.run_to_pause(&["pay"]).await;

    for call in rig.all_calls() {
        let forged = format!("{}.{}", call.saga_id, call.key).parse().unwrap();
        assert_eq!(rig.reply(&forged, Reply::Paid).await, Delivery::Unknown, "{}", call.name);
    }

    assert_eq!(rig.reply(&token, Reply::Paid).await, Delivery::Accepted);
}
