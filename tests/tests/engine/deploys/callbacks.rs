//! Callbacks whose type has changed.

use saga_core::Json;

use super::*;

on_every_store!(old_node_leaves_a_callback_that_a_new_one_read_more_of);
on_stores!([memory]:
    json_from_outside_may_have_more_than_any_release_wants,
    new_code_may_require_a_field_that_the_receiver_skipped,
    json_from_outside_waits_for_code_that_reads_as_much_as_its_receiver,
);

/// It stores callbacks and runs nothing, as an API server does.
async fn new_server(site: &Site) -> Engine {
    site.builder(added_callback_field::saga).await.client_only().build().await.unwrap()
}

async fn waits_for_a_new_node(site: &Site, token: &ResumeToken) {
    let _old = site.boot(unchanged::saga).await;
    let reason = site.stranded(token.saga_id()).await;
    assert!(reason.ends_with("a callback for `review`: this code would drop `limit`"), "{reason}");
    let _new = site.boot(added_callback_field::saga).await;
    site.ends(token.saga_id(), Status::Succeeded).await;
    assert_eq!(site.bank.books().approvals, [json!({"by": "ada", "limit": 5})]);
}

fn webhook() -> Json {
    Json::new(&json!({"by": "ada", "limit": 5, "livemode": true})).unwrap()
}

async fn old_node_leaves_a_callback_that_a_new_one_read_more_of(db: TestDb) {
    use added_callback_field::{Approval, Review};
    let site = Site::new(db).await;
    let token = site.paused_by(unchanged::saga).await;

    let approval = Approval { by: "ada".to_owned(), limit: Some(5) };
    site.console.resume::<Review>(&token, approval).await.unwrap();

    waits_for_a_new_node(&site, &token).await;
}

async fn json_from_outside_waits_for_code_that_reads_as_much_as_its_receiver(db: TestDb) {
    let site = Site::new(db).await;
    let token = site.paused_by(unchanged::saga).await;

    new_server(&site).await.resume_json(&token, webhook()).await.unwrap();

    waits_for_a_new_node(&site, &token).await;
}

async fn json_from_outside_may_have_more_than_any_release_wants(db: TestDb) {
    let site = Site::new(db).await;
    let node = site.boot(unchanged::saga).await;

    for (key, receiver) in [("checked", &node), ("unchecked", &site.console)] {
        let token = site.pause::<unchanged::Purchase>(&node, key).await;
        receiver.resume_json(&token, webhook()).await.unwrap();
        site.ends(token.saga_id(), Status::Succeeded).await;
    }
}

async fn new_code_may_require_a_field_that_the_receiver_skipped(db: TestDb) {
    saga_tests::release!(required {
        #[derive(Serialize, Deserialize)]
        pub struct Approval {
            by: String,
            limit: u32,
        }
    });
    let site = Site::new(db).await;
    let token = site.paused_by(unchanged::saga).await;
    let old_server = site.builder(unchanged::saga).await.client_only().build().await.unwrap();
    old_server.resume_json(&token, webhook()).await.unwrap();

    let _new = site.boot(required::saga).await;

    site.ends(token.saga_id(), Status::Succeeded).await;
}
