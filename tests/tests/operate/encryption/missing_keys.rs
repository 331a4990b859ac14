use std::{assert_matches, sync::Arc, time::Duration};

use parking_lot::RwLock;
use saga_console::{Caller, Console};
use saga_core::{
    EncryptionError, Error, Message, NodeId, Reach, Status,
    operate::{Filter, Withheld},
    store::Store,
};
use saga_store_seaorm::{Key, Keyring, Keys, Messaging, SeaOrmStore};
use saga_tests::{
    PATIENCE, TestDb,
    broker::Broker,
    clinic::{self, Bill, Case, Treat},
    eventually, on_every_database, on_stores,
    wallet::{self, Pay, Payment},
};

use super::{client, key, until_needs_person, worker};
use crate::site::{OPERATOR, Site};

on_every_database!(
    destroyed_key_leaves_only_its_tenant_unreadable,
    sagas_wait_for_their_key_wherever_they_stand,
    relay_reads_past_the_messages_whose_key_it_lacks,
    older_saga_goes_on_though_its_tenant_has_no_key,
);
on_stores!([sqlite]:
    wrong_key_is_not_taken_for_damage,
    node_without_the_common_key_does_not_start,
    key_is_not_taken_for_destroyed_while_a_node_may_have_it,
    first_in_line_for_a_lock_without_its_key_needs_a_person,
    reencryption_moves_a_tenants_data_under_its_new_key,
    console_without_keys_shows_all_but_the_data,
);

/// Keys that change while a node runs.
struct Vault(RwLock<Keyring>);

impl Vault {
    async fn open(db: &TestDb, keys: &str) -> (Arc<Self>, SeaOrmStore) {
        let vault = Arc::new(Self(Keyring::parse(keys).unwrap().into()));
        let store = SeaOrmStore::options().encrypt(vault.clone()).connect(db.url()).await;
        (vault, store.unwrap())
    }

    fn set(&self, keys: &str) {
        *self.0.write() = Keyring::parse(keys).unwrap();
    }
}

impl Keys for Vault {
    fn named(&self, name: &str) -> Option<Key> {
        self.0.read().named(name)
    }

    fn names(&self) -> Vec<String> {
        self.0.read().names()
    }

    fn current(&self, tenant: Option<&str>) -> Option<Key> {
        self.0.read().current(tenant)
    }

    fn tenant_of(&self, business_key: &str) -> Option<String> {
        self.0.read().tenant_of(business_key)
    }
}

/// All keys, and all but those of the tenant `acme`.
fn with_and_without_acme() -> [String; 2] {
    let others = [key("k1"), key("zeta/k1")].join(",");
    [format!("{others},{}", key("acme/k1")), others]
}

#[track_caller]
fn assert_lacks<T>(result: Result<T, Error>, expected: EncryptionError) {
    assert_matches!(result.map(drop), Err(Error::Encryption { cause, .. }) if cause == expected);
}

async fn destroyed_key_leaves_only_its_tenant_unreadable(db: TestDb) {
    let [all, rest] = with_and_without_acme();
    let before = db.encrypted(&all).await;
    let engine = clinic::open(wallet::register(TestDb::engine_on(before.clone()))).await;
    clinic::discharge(&clinic::admit(&engine, "acme/done", "Ida").await, "paid").await;
    clinic::admit(&engine, "acme/paused", "Ida").await;
    clinic::admit(&engine, "zeta/paused", "Bo").await;
    engine.operator("ada").pause_service("psp", "upgrade").await.unwrap();
    let payment = || Payment { wallet: "shared".to_owned() };
    let holder = engine.start::<Pay>("acme/holder", payment()).await.unwrap();
    eventually("the lock", async || holder.snapshot().await.unwrap().waiting().is_some()).await;
    engine.shutdown(Duration::from_secs(10)).await;
    // More than a page of them, which must not keep the others from being claimed.
    let starter = client(before).await;
    let start = |n| starter.start::<Treat>(format!("acme/due-{n}"), Case::of("Ida", "never"));
    let due = futures_util::future::try_join_all((0..300).map(start)).await.unwrap();

    let store = db.encrypted(&rest).await;
    let engine = clinic::open(wallet::register(TestDb::engine_on(store.clone()))).await;
    let other = engine.find::<Treat>("zeta/paused").await.unwrap().unwrap();
    assert_eq!(clinic::discharge(&other, "paid").await.patient, "Bo");
    clinic::discharge(&clinic::admit(&engine, "plain", "Cy").await, "paid").await;
    let missing = || EncryptionError::MissingKey("acme/k1".to_owned());
    let paused = engine.find::<Treat>("acme/paused").await.unwrap().unwrap();
    assert_lacks(paused.snapshot().await, missing());
    assert_lacks(paused.resume::<Bill>("paid".to_owned()).await, missing());
    let new = engine.start::<Treat>("acme/new", Case::of("Ida", "new")).await;
    assert_lacks(new, EncryptionError::NoKeyForTenant("acme".to_owned()));
    let report = until_needs_person(&engine, due[299].id()).await;
    assert_eq!((report.summary.status, report.state), (Status::Running, None));
    assert!(
        report.withheld.unwrap().to_string().contains("`acme/k1`") && report.stranded.is_some()
    );
    assert_eq!(store.key_usage().await.unwrap().clear, 0);

    let operator = engine.operator("ada");
    operator.resume_service("psp").await.unwrap();
    let behind = engine.start::<Pay>("zeta/behind", payment()).await.unwrap();
    until_needs_person(&engine, holder.id()).await;
    let erased =
        operator.erase(Filter::default(), "acme has left").destroyed_key("acme").await.unwrap();
    assert_eq!((erased.erased.len(), erased.branches, erased.refused.len()), (303, 4, 0));
    assert_eq!(behind.wait().await.unwrap().status(), Status::Succeeded);
    assert_eq!(
        engine.inspector().report(paused.id()).await.unwrap().summary.status,
        Status::Resolved
    );
    assert_eq!(other.snapshot().await.unwrap().state().patient, "Bo");
    assert_eq!(
        Vec::from_iter(store.key_usage().await.unwrap().keys.into_keys()),
        ["k1", "zeta/k1"]
    );
}

async fn sagas_wait_for_their_key_wherever_they_stand(db: TestDb) {
    let [all, rest] = with_and_without_acme();
    let (vault, store) = Vault::open(&db, &all).await;
    let engine = worker(&store).await;
    let starter = client(db.encrypted(&all).await).await;
    let start = async |key| starter.start::<Treat>(key, Case::of("Ida", key)).await.unwrap();
    let paused = clinic::admit(&engine, "acme/paused", "Ida").await;
    engine.operator("ada").pause_service("ward", "cleaning").await.unwrap();
    let queued = start("acme/queued").await;
    eventually("its place", async || queued.snapshot().await.unwrap().waiting().is_some()).await;

    vault.set(&rest);
    engine.operator("ada").resume_service("ward").await.unwrap();
    let due = start("acme/due").await;
    let woken = starter.find_by_id::<Treat>(paused.id()).await.unwrap().unwrap();
    woken.resume::<Bill>("paid".to_owned()).await.unwrap();
    for run in [&queued, &due, &woken] {
        until_needs_person(&engine, run.id()).await;
        let report = starter.inspector().report(run.id()).await.unwrap();
        assert!(report.stranded.unwrap().contains("key") && report.stopped.is_none());
    }
    clinic::discharge(&clinic::admit(&engine, "zeta/1", "Bo").await, "paid").await;

    vault.set(&all);
    assert_eq!(woken.wait().await.unwrap().status(), Status::Succeeded);
    for run in [queued, due] {
        clinic::until_billed(&run).await;
        assert_eq!(clinic::discharge(&run, "paid").await.notes.len(), 3);
    }
    assert!(db.columns_with("service/").await.is_empty());
}

async fn relay_reads_past_the_messages_whose_key_it_lacks(db: TestDb) {
    let [all, rest] = with_and_without_acme();
    let (vault, store) = Vault::open(&db, &all).await;
    let transaction = store.begin().await.unwrap();
    let keys = (0..300).map(|n| (format!("acme/{n}"), n.to_string()));
    let later = [("zeta/after", "0"), ("zeta/free", "free")].map(|(a, b)| (a.into(), b.into()));
    for (business_key, ordering_key) in keys.chain(later) {
        let message = Message::new("mail", &ordering_key, business_key.clone()).unwrap();
        store.send_in(&transaction, &message.for_business_key(&business_key)).await.unwrap();
    }
    transaction.commit().await.unwrap();

    vault.set(&rest);
    let broker = Broker::default();
    Messaging::builder("clinic", &store, broker.clone()).start().await.unwrap();
    let sent = || Vec::from_iter(broker.log().into_iter().map(|message| message.payload));
    eventually("the free message", async || store.unsent().await.unwrap() == 301).await;
    assert_eq!(sent(), ["zeta/free"]);

    vault.set(&all);
    eventually("an empty outbox", async || store.unsent().await.unwrap() == 0).await;
    let position = |payload: &str| sent().iter().position(|it| it == payload).unwrap();
    assert!(sent().len() == 302 && position("acme/0") < position("zeta/after"));
    assert!(store.dead_letters(0, 1).await.unwrap().is_empty());
}

async fn wrong_key_is_not_taken_for_damage(db: TestDb) {
    let [all, rest] = with_and_without_acme();
    let right = db.encrypted(&all).await;
    let run =
        client(right.clone()).await.start::<Treat>("acme/1", Case::of("Ida", "1")).await.unwrap();

    let store = db.encrypted(&format!("{rest},{}", key("acme/k1"))).await;
    let mistaken = worker(&store).await;
    assert_eq!(until_needs_person(&mistaken, run.id()).await.summary.status, Status::Running);
    assert_lacks(
        mistaken.cancel(run.id(), "why not").await,
        EncryptionError::WrongKey("acme/k1".into()),
    );
    assert_eq!(
        Vec::from_iter(store.key_usage().await.unwrap().unreadable),
        [("acme/k1".into(), 1)]
    );

    let _node = worker(&right).await;
    clinic::until_billed(&run).await;
    clinic::discharge(&run, "paid").await;
}

/// It would run a step and then fail to store its indexed values, or store what nobody else can read.
async fn node_without_the_common_key_does_not_start(db: TestDb) {
    db.encrypted(&key("k1")).await;
    let causes = [EncryptionError::WrongKey("k1".into()), EncryptionError::MissingKey("k1".into())];
    for (name, cause) in ["k1", "k2"].into_iter().zip(causes) {
        let store = db.encrypted(&key(name)).await;
        let refused = wallet::register(TestDb::engine_on(store.clone())).build().await.unwrap_err();
        assert!(refused.to_string().contains(&cause.to_string()), "{refused}");
        assert_lacks(client(store).await.start::<Treat>("new", Case::of("Bo", "new")).await, cause);
    }
}

async fn key_is_not_taken_for_destroyed_while_a_node_may_have_it(db: TestDb) {
    let [all, rest] = with_and_without_acme();
    let (with, without) = (db.encrypted(&all).await, db.encrypted(&rest).await);
    let run =
        client(with.clone()).await.start::<Treat>("acme/1", Case::of("Ida", "1")).await.unwrap();
    let refusal = async |store: &SeaOrmStore| {
        let erase = client(store.clone()).await.operator("ada").erase(Filter::default(), "left");
        erase.destroyed_key("acme").await.unwrap_err().to_string()
    };

    assert!(refusal(&without).await.contains("no node is live"));
    with.renew_lease(NodeId(7), PATIENCE).await.unwrap();
    let _other = worker(&without).await;
    assert!(refusal(&without).await.contains("has yet to say"));
    let _node = worker(&with).await;
    assert!(refusal(&without).await.contains("a live node still has the key `acme/k1`"));
    assert!(refusal(&with).await.contains("this process still has"));

    clinic::until_billed(&run).await;
}

async fn older_saga_goes_on_though_its_tenant_has_no_key(db: TestDb) {
    let [all, _] = with_and_without_acme();
    let (vault, store) = Vault::open(&db, all.split(',').next().unwrap()).await;
    let engine = worker(&store).await;
    let run = clinic::admit(&engine, "beta/old", "Ida").await;

    vault.set(&all);

    let again = engine.start::<Treat>("beta/old", Case::of("Ida", "beta/old")).await;
    assert_eq!(again.unwrap().id(), run.id());
    clinic::discharge(&run, "paid").await;
    let new = engine.start::<Treat>("beta/new", Case::of("Ida", "new")).await;
    assert_lacks(new, EncryptionError::NoKeyForTenant("beta".to_owned()));
}

async fn first_in_line_for_a_lock_without_its_key_needs_a_person(db: TestDb) {
    let [all, rest] = with_and_without_acme();
    let (vault, store) = Vault::open(&db, &all).await;
    let engine = clinic::open(wallet::register(TestDb::engine_on(store))).await;
    engine.operator("ada").pause_service("psp", "upgrade").await.unwrap();
    let mut runs = Vec::new();
    for key in ["zeta/holder", "acme/next", "zeta/last"] {
        let run = engine.start::<Pay>(key, Payment { wallet: "shared".to_owned() }).await.unwrap();
        eventually("its wait", async || run.snapshot().await.unwrap().waiting().is_some()).await;
        runs.push(run);
    }

    vault.set(&rest);
    engine.operator("ada").resume_service("psp").await.unwrap();
    until_needs_person(&engine, runs[1].id()).await;

    vault.set(&all);
    for run in runs {
        assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    }
}

async fn reencryption_moves_a_tenants_data_under_its_new_key(db: TestDb) {
    let [all, _] = with_and_without_acme();
    let common = all.split(',').next().unwrap();
    let engine = worker(&db.encrypted(common).await).await;
    let run = clinic::admit(&engine, "acme/early", "Ida").await;

    assert!(db.encrypted(&all).await.reencrypt(|_| {}).await.unwrap().skipped.is_empty());

    assert_lacks(run.snapshot().await, EncryptionError::MissingKey("acme/k1".to_owned()));
    // All that is left under the common key is the store's own row.
    assert_eq!(db.sql_store().await.key_usage().await.unwrap().keys["k1"], 1);
}

async fn console_without_keys_shows_all_but_the_data(db: TestDb) {
    let store = db.encrypted(&key("k1")).await;
    let engine = worker(&store).await;
    let run = clinic::admit(&engine, "case-1", "Ida").await;
    let serve = async |store: SeaOrmStore| {
        let console = Console::new(&client(store).await).token(Caller::operator("ada"), OPERATOR);
        Site::serve(console.router().unwrap()).await
    };
    let page = format!("/sagas/{}", run.id());

    assert!(serve(store).await.text(OPERATOR, &page).await.contains("must come again"));

    let site = serve(db.sql_store().await).await;
    let shown = site.text(OPERATOR, &page).await;
    let expected = ["case-1", "bill", "this process has no keys", "List the branches"];
    assert!(expected.iter().all(|it| shown.contains(it)) && !shown.contains("again"), "{shown}");
    for path in ["", "/sagas", "/locks", "/services", "/versions"] {
        site.text(OPERATOR, path).await;
    }
    assert_eq!(site.json(&format!("/api{page}")).await["summary"]["status"], "RUNNING");
    let inspector = client(db.sql_store().await).await.inspector();
    assert_matches!(
        inspector.report(run.id()).await.unwrap().withheld,
        Some(Withheld::Encrypted { .. })
    );
    let guess = inspector.list(&Filter::field("patient", "Ida")).await.unwrap_err();
    assert!(guess.to_string().contains("no keys"), "{guess}");
}
