//! An erasure removes a saga's data, and keeps what stops it from running again.

use bytes::Bytes;

use super::fixtures::*;
use crate::{
    model::{label, queue::Place},
    store::{CommitOutcome, Erasure, Label, QueueEnd, Record, Store, Write, filter::Filter},
};

/// Other sagas keep everything, and so does this one in a dry run.
pub async fn only_the_last_record_and_the_row_stay(store: &dyn Store) {
    for saga in ["a", "b"] {
        let term = label::field_term("customer", "c-1");
        let first = Write {
            labels: vec![Label { term, saga_id: id(saga), is_exclusive: false }],
            branch_messages: vec![(id(saga), saga.into())],
            places: vec![Place::new("queue".into(), id(saga), 0, at(0), false, "label".into())],
            ..write([start(saga).keyed(saga), next(saga, 1), next(saga, 2)])
        };
        assert_eq!(outcome(store, first).await, CommitOutcome::Committed);
    }
    let (a, b) = (journal(store, "a").await, journal(store, "b").await);
    let erasure = Erasure { sagas: vec![(id("a"), 2)], abandoned: vec![id("a")], dry_run: false };

    store.erase(&Erasure { dry_run: true, ..erasure.clone() }).await.unwrap();
    assert_eq!(journal(store, "a").await, a);

    let emptied = |record: &Record| Record::new(record.seq, record.id, Bytes::new());
    for _ in 0..2 {
        store.erase(&erasure).await.unwrap();
        assert_eq!(journal(store, "a").await, [emptied(&a[0]), emptied(&a[1]), a[2].clone()]);
    }
    assert_eq!(journal(store, "b").await, b);
    assert_eq!(found(store, Filter::field("customer", "c-1")).await, ["b"]);
    assert_eq!(bodies(store).await, ["b"]);
    let places = store.places(&["queue".into()], QueueEnd::Front, 9).await.unwrap().concat();
    assert_eq!(Vec::from_iter(places.into_iter().map(|place| place.saga_id)), [id("b")]);
    assert_eq!(outcome(store, write([start("c").keyed("a")])).await, CommitOutcome::Conflict);
}
