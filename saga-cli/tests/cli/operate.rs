//! The operator commands, beside a running application.

use std::{path::Path, process::Stdio};

use saga_core::Status;
use saga_tests::{
    TestDb,
    delivery::{Deliver, Depot, Parcel},
    kiosk::{CARD, Fate, HOSTILE, Kiosk},
    leaky, on_every_database, on_stores,
};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{Ran, command, run};

on_every_database!(stuck_saga_is_found_by_its_key_held_and_retried);
on_stores!([sqlite]:
    each_action_has_its_effect,
    holder_must_have_seen_a_cancel_before_ending_the_hold,
    services_are_paused_and_resumed_and_locks_are_listed,
    saga_is_found_by_a_field_and_given_its_callback,
    stored_text_cannot_drive_the_terminal,
    no_output_shows_a_secret_that_only_the_application_marks,
    mistakes_have_their_own_exit_codes,
    catalog_is_read_from_the_database,
    old_tables_are_migrated_only_on_request,
    serve_is_on_loopback_behind_a_token,
);

async fn saga(db: &TestDb, line: &str) -> Ran {
    let arguments: Vec<_> = line.split(' ').collect();
    run(command(Path::new("."), &arguments).env("DATABASE_URL", db.url())).await
}

async fn json(db: &TestDb, line: &str) -> Value {
    serde_json::from_str(&saga(db, &format!("{line} --json")).await.printed()).unwrap()
}

async fn hold(db: &TestDb, key: &str) -> String {
    json(db, &format!("hold {key} -r looking")).await["hold_token"].as_str().unwrap().to_owned()
}

async fn stuck_saga_is_found_by_its_key_held_and_retried(db: TestDb) {
    let kiosk = Kiosk::open(db.engine().await).await;
    kiosk.buy("order-1041", Fate::Delivered).await;
    let id = kiosk.buy("order-1042", Fate::Refunded).await;

    let list = saga(&db, "list --status needs-person").await.printed();
    assert!(list.contains("order-1042") && !list.contains("order-1041"), "{list}");
    let shown = saga(&db, "show order-1042").await.printed();
    assert!(shown.contains("FAILED_MANUAL") && shown.contains("the bank is down"), "{shown}");
    assert_eq!(json(&db, &format!("show {id}")).await["state"]["cents"], u64::MAX);
    let token = hold(&db, "order-1042").await;
    kiosk.bank.open();
    saga(&db, "retry order-1042 -r back").await.refused(4, "held by ada");
    saga(&db, &format!("retry order-1042 -r back --token {token}")).await.printed();

    assert_eq!(kiosk.outcome("order-1042").await, Status::Compensated);
    assert_eq!(kiosk.bank.refunds(), ["order-1042"]);
}

async fn holder_must_have_seen_a_cancel_before_ending_the_hold(db: TestDb) {
    let kiosk = Kiosk::open(db.engine().await).await;
    let id = kiosk.buy("order", Fate::Paused).await;
    let token = hold(&db, "order").await;
    saga(&db, "cancel order -r why --by bo").await.refused(4, "held by ada");
    kiosk.engine.cancel(&id, "the buyer has left").await.unwrap();
    let mark = format!("mark applied order -r paid --token {token}");

    saga(&db, &mark).await.refused(4, "turns back, and undoes `charge`. To go ahead, add --seen");
    saga(&db, &format!("{mark} --seen 0")).await.refused(4, "has changed");

    assert!(saga(&db, "show order").await.printed().contains("the buyer has left"));
    let seen = json(&db, "show order").await["situation"].as_str().unwrap().to_owned();
    kiosk.bank.open();
    saga(&db, &format!("{mark} --seen {seen}")).await.printed();
    assert_eq!(kiosk.outcome("order").await, Status::Compensated);
}

async fn services_are_paused_and_resumed_and_locks_are_listed(db: TestDb) {
    let [first, second] = saga_tests::wallet::two_waiting(db.engine().await, "7").await;

    let paused = saga(&db, "service pause PSP -r upgrade").await.printed();
    assert!(paused.contains("paused") && paused.contains(": upgrade"), "{paused}");
    saga(&db, "service pause bank -r upgrade").await.refused(3, "[psp]");
    assert_eq!(json(&db, "service list").await[0]["waiting"], 1);
    let locks = saga(&db, "locks").await.printed();
    assert!([first.id(), second.id()].iter().all(|id| locks.contains(id.as_str())), "{locks}");
    let shown = saga(&db, "show second").await.printed();
    assert!(shown.contains(&format!("wallet:7 (behind {})", first.id())), "{shown}");

    saga(&db, "service resume psp").await.printed();
    assert_eq!(second.wait().await.unwrap().status(), Status::Succeeded);
}

async fn saga_is_found_by_a_field_and_given_its_callback(db: TestDb) {
    let engine = Depot::default().register(db.engine().await).build().await.unwrap();
    let run = engine.start::<Deliver>("order-1", Parcel::new("pi-1")).await.unwrap();
    engine.start::<Deliver>("order-2", Parcel::new("pi-2")).await.unwrap();
    run.wait_idle().await.unwrap();

    for line in ["list --where Payment-Id=pi-1", "list pi-1"] {
        let list = saga(&db, line).await.printed();
        assert!(list.contains("order-1") && !list.contains("order-2"), "{list}");
    }
    saga(&db, "list --where client=c-17").await.refused(2, "customer");
    let resume =
        |step, payload| format!("resume order-1 -r phoned --step {step} --payload {payload}");
    let decline = r#"{"approved":false,"note":""}"#;
    saga(&db, &resume("review", decline)).await.refused(4, "authorize");
    saga(&db, &resume("authorize", "Paid")).await.refused(2, "not JSON");
    saga(&db, &resume("authorize", decline)).await.printed();

    assert_eq!(run.wait().await.unwrap().status(), Status::Compensated);
    let shown = saga(&db, "show order-1").await.printed();
    assert!(shown.lines().any(|line| line.contains("ada") && line.contains("phoned")), "{shown}");
}

async fn each_action_has_its_effect(db: TestDb) {
    let kiosk = Kiosk::open(db.engine().await).await;
    for key in ["undone", "resolved", "released"] {
        kiosk.buy(key, Fate::Refunded).await;
    }
    kiosk.buy("cancelled", Fate::Paused).await;
    kiosk.bank.open();

    saga(&db, "cancel cancelled -r asked").await.printed();
    assert_eq!(kiosk.outcome("cancelled").await, Status::FailedManual);
    let exits = [
        ("mark Not-Applied", "cancelled", Status::Compensated),
        ("mark undone", "undone", Status::Compensated),
        ("resolve", "resolved", Status::Resolved),
        ("release", "released", Status::FailedManual),
    ];
    for (exit, key, status) in exits {
        let token = hold(&db, key).await;
        saga(&db, &format!("{exit} {key} -r done --token {token}")).await.printed();
        assert_eq!(kiosk.outcome(key).await, status);
    }
    assert_eq!(json(&db, "retry --all --status failed-manual --dry-run").await["retried"], 1);
    assert!(kiosk.bank.refunds().is_empty());
    assert_eq!(json(&db, "retry --all --status failed-manual -r back").await["retried"], 1);
    assert_eq!(kiosk.outcome("released").await, Status::Compensated);

    saga(&db, "purge --older-than 0s").await.refused(2, "add --yes");
    assert_eq!(json(&db, "purge --older-than 1day --yes").await["purged"], 0);
    assert_eq!(json(&db, "purge --older-than 0s --yes").await["purged"], 4);
}

async fn stored_text_cannot_drive_the_terminal(db: TestDb) {
    let id = Kiosk::open(db.engine().await).await.buy(HOSTILE, Fate::Refunded).await;

    for line in ["list", &format!("show {id}"), &format!("hold {id} -r why --take-over")] {
        for form in ["", " --json"] {
            let text = saga(&db, &format!("{line}{form}")).await.printed();
            assert!(text.contains("<script>") && !text.contains(CARD), "{text}");
            assert!(text.chars().all(|letter| letter == '\n' || !letter.is_control()), "{text:?}");
        }
    }

    assert_eq!(json(&db, "list").await["sagas"][0]["business_key"], HOSTILE);
}

async fn mistakes_have_their_own_exit_codes(db: TestDb) {
    Kiosk::open(db.engine().await).await.buy("order", Fate::Delivered).await;
    let folder = tempfile::tempdir().unwrap();
    let list = async |url| run(&mut command(folder.path(), &["list", "--database-url", url])).await;

    saga(&db, "list --status stuck").await.refused(2, "is not a status");
    saga(&db, "retry --all -r why --status=").await.refused(2, "--status is empty");
    saga(&db, "show Order").await.refused(3, "no saga has the id or business key `Order`");
    saga(&db, "cancel order -r why").await.refused(4, "already ended");
    list("").await.refused(2, "set DATABASE_URL");
    for mistyped in ["sqlite://ordres.db", "sqlite://ordres.db?mode=rwc"] {
        list(mistyped).await.refused(5, "cannot open the database sqlite://ordres.db");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "it created a database");
}

async fn catalog_is_read_from_the_database(db: TestDb) {
    Kiosk::open(db.engine().await).await.buy("order", Fate::Paused).await;
    let graph = <saga_tests::kiosk::Buy as saga_core::Saga>::graph();

    assert_eq!(saga(&db, "graph Buy").await.printed(), graph.mermaid());
    assert_eq!(saga(&db, "graph buy --format DOT").await.printed(), graph.dot());
    assert_eq!(json(&db, "versions").await[0]["total"], 1);
    assert_eq!(saga(&db, "flows").await.printed(), "No flow has stalled.\n");
    let schema = saga(&db, "schema postgres --table-prefix shop_").await.printed();
    assert!(schema.contains("CREATE TABLE IF NOT EXISTS \"shop_journal\""), "{schema}");
}

async fn serve_is_on_loopback_behind_a_token(db: TestDb) {
    Kiosk::open(db.engine().await).await.buy("order-1042", Fate::Paused).await;
    saga(&db, "serve --listen 0.0.0.0:0").await.refused(2, "is not loopback");

    let mut serve =
        command(Path::new("."), &["serve", "--listen", "0", "--database-url", db.url()]);
    let mut server = serve.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines();
    let line = lines.next_line().await.unwrap().unwrap();
    let (url, token) = line.strip_prefix("Open ").unwrap().split_once("#token=").unwrap();

    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    assert_eq!(client.get(url).send().await.unwrap().status(), 401);
    let page = client.get(url).bearer_auth(token).send().await.unwrap().text().await.unwrap();
    assert!(page.contains("order-1042"));
}

async fn old_tables_are_migrated_only_on_request(db: TestDb) {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/tests/format/1/sagas.sqlite");
    let file = db.url().trim_start_matches("sqlite://").trim_end_matches("?mode=rwc");
    std::fs::copy(fixture, file).unwrap();

    saga(&db, "list").await.refused(5, "run `cargo saga migrate`");
    saga(&db, "migrate --table-prefix typo_").await.refused(5, "no saga tables");
    saga(&db, "schema --from 7").await.refused(2, "no format 7");
    assert!(saga(&db, "schema --from 1").await.printed().contains("RENAME COLUMN"));

    assert_eq!(saga(&db, "migrate").await.printed(), "Migrated the tables from format 1 to 2.\n");
    assert_eq!(saga(&db, "migrate").await.printed(), "The tables are in the current format.\n");
    assert!(saga(&db, "show paused").await.printed().contains("RUNNING"));
}

async fn no_output_shows_a_secret_that_only_the_application_marks(db: TestDb) {
    let (_engine, tree) = leaky::run(db.engine().await).await;
    let flow = format!("flows {}", leaky::store_flow(&db).await);
    let shows = tree.iter().map(|id| format!("show {id} --all"));

    let mut printed = String::new();
    for line in shows.chain(["list", "locks", "flows", &flow].map(String::from)) {
        printed += &saga(&db, &line).await.printed();
        printed += &saga(&db, &format!("{line} --json")).await.printed();
        leaky::assert_hidden(&line, &printed);
    }

    assert!(printed.contains(leaky::PLAIN) && printed.contains("[secret] is closed"));
    assert!(printed.contains("to [secret]") && printed.contains("Private Lane"));
}
