//! A branch message is queued by one write and stays until another consumes it.

use super::fixtures::*;
use crate::store::{CommitOutcome, Store};

/// They are paged by id. A write with no append can consume them, twice without harm.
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

    let consume = write([]).consuming([all[0].id, all[2].id]);
    let with_append = write([next("a", 2)]).consuming([all[2].id]);
    assert_all_committed(&commit(store, [consume.clone(), with_append]).await);
    assert_eq!(outcome(store, consume).await, CommitOutcome::Committed);
    assert_eq!(queued(store).await, [all[1].clone(), all[3].clone()]);
}

/// Otherwise a slow node would delete a new message in place of the one it delivered.
pub async fn message_ids_are_never_reused(store: &dyn Store) {
    let mut seen = Vec::new();
    for saga in ["a", "b", "c"] {
        assert_all_committed(&commit(store, [write([start(saga)]).messaging(saga, "{}")]).await);
        let [message] = queued(store).await.try_into().unwrap();
        assert!(!seen.contains(&message.id), "{} was used before", message.id);
        seen.push(message.id);
        assert_all_committed(&commit(store, [write([]).consuming([message.id])]).await);
    }
}
