//! Odd text, and input past the limits.

use std::assert_matches;

use saga_core::{Json, Limits, operate::Filter};

use crate::support::*;

on_every_store!(
    nul_emoji_and_a_megabyte_of_text_are_stored_and_undone,
    state_at_the_limit_is_stored,
);
on_stores!([memory]:
    confirm_fetches_a_result_that_could_not_be_stored,
    undo_of_a_step_that_a_person_marked_knows_that_it_lacks_the_result,
    input_past_a_limit_is_refused_before_anything_is_stored,
    step_whose_state_cannot_be_stored_stops_and_still_counts_for_compensation,
    endless_loop_stops_at_the_step_limit,
    callback_past_the_limit_is_refused,
);

fn odd_text() -> String {
    "a\0🙂'\"\\\u{feff}%_".repeat(80_000)
}

#[saga(name = "rant", version = 1)]
struct Ranting {
    #[start]
    quote: Quote,
    rant: Rant,
}

command!(Quote(in_doubt = revert) next(Rant));

#[saga_executor(query, state = Order, resume = Reply)]
struct Rant;

impl Query for Rant {
    async fn process(&self, _: &mut Order, _: Step<Self>) -> StepResult<Self> {
        Err(StepError::fatal(odd_text()).with(odd_text(), odd_text()))
    }
}

async fn nul_emoji_and_a_megabyte_of_text_are_stored_and_undone(db: TestDb) {
    let setup = |engine: EngineBuilder, world: &World| {
        engine.saga(Ranting { quote: Quote(world.clone()), rant: Rant })
    };
    let mut rig = Rig::with(db, setup).await;
    rig.script("undo quote", [Act::Hang]);
    let order = Order { note: odd_text(), ..Order::via(&["rant"]) };
    rig.engine.start::<Ranting>(KEY, order).await.unwrap();
    rig.reached("undo quote", 1).await;

    rig.restart().await;

    let done = rig.find::<Ranting>().await.wait().await.unwrap();
    assert_eq!(done.status(), Status::Compensated);
    let undo = rig.reached("undo quote", 2).await;
    assert!(odd_text().len() > 1 << 20 && undo.state.note == odd_text());
    let kept = done.failure().unwrap().message().strip_suffix('…').unwrap();
    assert!(kept.len() > 4000 && odd_text().starts_with(kept));
}

async fn state_at_the_limit_is_stored(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.always("create", Act::Write(|order| order.note = "x".repeat((4 << 20) - 200)));
    rig.run(&[]).await;

    rig.restart().await;

    let done = rig.outcome().await;
    assert_eq!((done.status(), done.state().note.len()), (Status::Succeeded, (4 << 20) - 200));
}

async fn input_past_a_limit_is_refused_before_anything_is_stored(db: TestDb) {
    let rig = Rig::new(db).await;
    let refusal = async |key: &str, order| {
        rig.engine.start::<Shop>(key, order).await.unwrap_err().to_string()
    };

    let huge = Order { note: "x".repeat(4 << 20), ..Order::default() };
    assert!(refusal(KEY, huge).await.ends_with("and the limit is 4194304"));
    let long = refusal(&"é".repeat(128), Order::default()).await;
    assert_eq!(long, "the business key has 256 bytes, and the limit is 255");
    assert_eq!(refusal("", Order::default()).await, "the business key is empty");
    assert!(refusal(KEY, Order { weight: f64::NAN, ..Order::default() }).await.contains("NaN"));

    assert_eq!(rig.engine.inspector().list(&Filter::default()).await, Ok(Vec::new()));
}

async fn step_whose_state_cannot_be_stored_stops_and_still_counts_for_compensation(db: TestDb) {
    let spoilers: [fn(&mut Order); 3] = [
        |order| order.note = "x".repeat(4 << 20),
        |order| order.weight = f64::INFINITY,
        |order| order.tree = (0..200).fold(().into(), |inner, _| serde_json::json!([inner])),
    ];
    for spoil in spoilers {
        let rig = Rig::new(TestDb::create(db.backend).await.unwrap()).await;
        rig.always("wire", Act::Write(spoil));

        let stopped = rig.run(&["wire"]).await;
        assert_eq!(stopped.status(), Status::FailedManual);
        assert_eq!(stopped.failure().unwrap().cause(), Cause::Unstorable);
        rig.cancel().await.unwrap();

        assert_eq!(rig.outcome().await.status(), Status::Compensated);
        assert_eq!(rig.calls(), ["create", "wire", "undo wire", "undo create"]);
        assert!(rig.only("undo wire").in_doubt && !rig.only("undo create").in_doubt);
    }
}

async fn confirm_fetches_a_result_that_could_not_be_stored(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("book", Act::Write(|order| order.weight = f64::INFINITY));
    assert_eq!(rig.run(&["book"]).await.status(), Status::FailedManual);

    rig.cancel().await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    let undo = rig.only("undo book");
    assert!(!undo.in_doubt && undo.state.trail.ends_with(&["confirm book".into()]));
}

async fn undo_of_a_step_that_a_person_marked_knows_that_it_lacks_the_result(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("pay", Act::Manual);
    rig.always("look", Act::Fatal);
    let id = rig.run(&["pay"]).await.id().clone();
    let operator = rig.engine.operator("ops");
    let token = operator.hold(&id, "a look").await.unwrap();

    let applied = saga_core::operate::HoldExit::MarkApplied { next: Some("look".into()) };
    operator.end_hold(&id, &token, applied, "the bank has it").await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert!(rig.only("undo pay").in_doubt);
}

async fn endless_loop_stops_at_the_step_limit(db: TestDb) {
    let mut limits = Limits::default();
    limits.steps = 50;
    let rig = Rig::with(db, move |engine, _| engine.limits(limits)).await;
    rig.always("pay", Act::Write(|order| order.route.push_back("pay".into())));

    let stopped = rig.run(&["pay"]).await;

    assert_eq!(stopped.failure().unwrap().message(), "the saga has taken its limit of 50 steps");
    assert_eq!(rig.calls().len(), 50);
    rig.cancel().await.unwrap();
    assert_eq!((rig.outcome().await.status(), rig.calls().len()), (Status::Compensated, 100));
}

async fn callback_past_the_limit_is_refused(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("pay", [Act::Pause(None)]);
    let token = rig.run_to_pause(&["pay"]).await;

    let refused = rig.engine.resume_json(&token, Json::new(&odd_text()).unwrap()).await;

    assert_matches!(refused, Err(Error::TooLarge { what: "callback", .. }));
    assert_eq!(rig.reply(&token, Reply::Paid).await, Delivery::Accepted);
}
