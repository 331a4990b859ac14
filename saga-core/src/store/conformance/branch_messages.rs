//! A branch message is queued by one write and stays until another consumes it.

use super::fixtures::*;
use crate::store::{CommitOutcome, QueuedBranchMessage, Store};

/// They are paged by id. A write with no append can consume them, and only one write can.
pub async fn messages_queue_until_they_are_consumed(store: &dyn Store) {
    assert_eq!(queued(store).await, []);
    let first = write([start("a")]).messaging("a", "é\0").messaging("gone", "2");
    assert_eq!(outcome(store, first).await, CommitOutcome::Committed);
    let second = write([next("a", 1)]).messaging("a", "3").messaging("a", "3");
    assert_eq!(outcome(store, second).await, CommitOutcome::Committed);

    let all = queued(store).await;
    let contents: Vec<_> = all.iter().map(|one| (one.saga_id.clone(), one.body.clone())).collect();
    let sent = [("a", "é\0"), ("gone", "2"), ("a", "3"), ("a", "3")];
    assert_eq!(contents, sent.map(|(to, body)| (id(to), body.into())));
    assert!(all.is_sorted_by(|earlier, later| earlier.id < later.id));
    assert_eq!(store.branch_messages(0, 2).await.unwrap(), all[..2]);
    assert_eq!(store.branch_messages(all[1].id, 1).await.unwrap(), all[2..3]);
    assert_eq!(store.branch_messages(all[3].id, 9).await.unwrap(), []);

    let consume = write([]).consuming(&[all[0].clone(), all[2].clone()]);
    let with_append = write([next("a", 2)]).consuming(&all[2..3]);
    let outcomes = commit(store, [consume.clone(), with_append]).await;
    assert_eq!(outcomes, [CommitOutcome::Committed, CommitOutcome::Conflict]);
    assert_eq!(outcome(store, consume).await, CommitOutcome::Conflict);
    assert_eq!(queued(store).await, [all[1].clone(), all[3].clone()]);
}

/// After a failover, a node may hold a lost message whose id now belongs to another.
pub async fn only_the_very_message_is_consumed(store: &dyn Store) {
    assert_all_committed(&commit(store, [write([start("a")]).messaging("a", "new")]).await);
    let [stored] = queued(store).await.try_into().unwrap();
    let other_body = QueuedBranchMessage::new(stored.id, id("a"), "old".into());
    let other_saga = QueuedBranchMessage { saga_id: id("b"), ..stored.clone() };

    for lost in [other_body, other_saga] {
        let deliver = write([next("a", 1)]).consuming(&[lost]);
        assert_eq!(outcome(store, deliver).await, CommitOutcome::Conflict);
    }

    let deliver = write([next("a", 1)]).consuming(&[stored]);
    assert_all_committed(&commit(store, [deliver.clone()]).await);
    assert_all_committed(&commit(store, [deliver]).await);
    assert_eq!(queued(store).await, []);
}
