//! Finding sagas by a field of their state.

use saga_core::operate::Filter;

use super::*;

on_every_store!(
    saga_is_found_by_each_value_from_the_commit_that_sets_it,
    values_are_exact_text_and_pages_have_every_saga,
    purge_removes_values_and_correlation_ids,
);
on_stores!([memory]: input_past_a_limit_is_refused);

impl Site {
    async fn with(&self, field: &str, value: &str) -> Vec<SagaId> {
        let found = self.client.inspector().list(&Filter::field(field, value)).await.unwrap();
        found.into_iter().map(|saga| saga.id).collect()
    }
}

async fn saga_is_found_by_each_value_from_the_commit_that_sets_it(db: TestDb) {
    let mut site = Site::new(db).await;
    site.worker.shutdown(PATIENCE).await;
    let run = site.start(KEY, Parcel::new("pi-1")).await;
    let it = [run.id().clone()];
    assert_eq!(site.with("customer", "c-17").await, it);
    assert_eq!(site.with("payment_id", "pi-1").await, []);

    site.worker = site.depot.register(site.db.engine().await).build().await.unwrap();
    run.wait_idle().await.unwrap();
    run.signal(ChangeAddress("work".to_owned())).await.unwrap();

    for (field, value) in [("payment_id", "pi-1"), ("addresses", "home"), ("addresses", "work")] {
        assert_eq!(site.with(field, value).await, it, "{field}={value}");
    }
    assert_eq!(site.with("customer", "home").await, []);
}

async fn values_are_exact_text_and_pages_have_every_saga(db: TestDb) {
    let site = Site::new(db).await;
    let customers = ["c-17", "C-17", "c-17 ", "c-1%", "'; --", "é\0😀", &"é".repeat(127)];
    let mut ids = Vec::new();
    for number in 0..3 * customers.len() {
        let customer = customers[number % customers.len()].to_owned();
        let parcel = Parcel { customer, ..Parcel::new(&number.to_string()) };
        ids.push(site.start(&number.to_string(), parcel).await.id().clone());
    }

    for (place, customer) in customers.into_iter().enumerate() {
        let (mut found, mut filter) = (Vec::new(), Filter::field("customer", customer).limit(2));
        while let [.., last] = &site.client.inspector().list(&filter).await.unwrap()[..] {
            found.extend(site.client.inspector().list(&filter).await.unwrap());
            filter.after = Some((last.created_at, last.id.clone()));
        }
        let mut found: Vec<_> = found.into_iter().map(|saga| saga.id).collect();
        let mut expected: Vec<_> = ids[place..].iter().step_by(customers.len()).cloned().collect();
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{customer}");
    }
}

async fn purge_removes_values_and_correlation_ids(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.in_review(Parcel::new("pi-1")).await;
    finish(&run).await;
    assert_eq!(site.with("customer", "c-17").await, [run.id().clone()]);

    let operator = site.client.operator("ops");
    eventually("the purge", async || operator.purge(Duration::ZERO).await == Ok(1)).await;

    assert_eq!(site.with("customer", "c-17").await, []);
    let again = site.start("again", Parcel::new("pi-1")).await;
    assert_eq!(again.wait_idle().await.unwrap().status(), Status::Running);
}

async fn input_past_a_limit_is_refused(db: TestDb) {
    let site = Site::new(db).await;
    let long = Parcel { customer: "x".repeat(256), ..Parcel::new("pi-1") };
    let many = (0..2000).map(|number| number.to_string()).collect();
    let many = Parcel { addresses: many, ..Parcel::new("pi-1") };

    for (parcel, why) in [(long, "`customer` has a value of 256 bytes"), (many, "indexed values")] {
        let refused = site.client.start::<Deliver>(KEY, parcel).await.unwrap_err();
        assert!(refused.to_string().contains(why), "{refused}");
    }

    assert!(site.client.find::<Deliver>(KEY).await.unwrap().is_none());
}
