//! A signal is queued by one write and stays until another consumes it.

use super::fixtures::*;
use crate::store::{Store, Verdict};

/// They are paged by id. A write with no append can consume them, twice without harm.
pub async fn signals_queue_until_they_are_consumed(store: &dyn Store) {
    assert_eq!(queued(store).await, []);
    let first = write([start("a")]).signalling("a", "é\0").signalling("gone", "2");
    assert_eq!(verdict(store, first).await, Verdict::Committed);
    let second = write([next("a", 1)]).signalling("a", "3").signalling("a", "3");
    assert_eq!(verdict(store, second).await, Verdict::Committed);

    let all = queued(store).await;
    let contents: Vec<_> = all.iter().map(|one| (one.saga_id.clone(), one.body.clone())).collect();
    let sent = [("a", "é\0"), ("gone", "2"), ("a", "3"), ("a", "3")];
    assert_eq!(contents, sent.map(|(to, body)| (id(to), body.into())));
    assert!(all.is_sorted_by(|earlier, later| earlier.id < later.id));
    assert_eq!(store.signals(0, 2).await.unwrap(), all[..2]);
    assert_eq!(store.signals(all[1].id, 1).await.unwrap(), all[2..3]);
    assert_eq!(store.signals(all[3].id, 9).await.unwrap(), []);

    let consume = write([]).consuming([all[0].id, all[2].id]);
    let with_append = write([next("a", 2)]).consuming([all[2].id]);
    assert_all_committed(&commit(store, [consume.clone(), with_append]).await);
    assert_eq!(verdict(store, consume).await, Verdict::Committed);
    assert_eq!(queued(store).await, [all[1].clone(), all[3].clone()]);
}

/// Otherwise a slow courier would delete a new signal in place of the one it delivered.
pub async fn signal_ids_are_never_reused(store: &dyn Store) {
    let mut seen = Vec::new();
    for saga in ["a", "b", "c"] {
        assert_all_committed(&commit(store, [write([start(saga)]).signalling(saga, "{}")]).await);
        let [signal] = queued(store).await.try_into().unwrap();
        assert!(!seen.contains(&signal.id), "{} was used before", signal.id);
        seen.push(signal.id);
        assert_all_committed(&commit(store, [write([]).consuming([signal.id])]).await);
    }
}
