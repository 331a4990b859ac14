//! The largest calls that the engine makes fit the database's limits on binds and packets.

use bytes::Bytes;

use super::fixtures::*;
use crate::store::{Append, CommitOutcome, CountScope, Store};

/// A fork with 10,000 branches is one write, and so is its cancellation.
pub async fn a_write_takes_thousands_of_appends(store: &dyn Store) {
    put(store, [start("root")]).await;
    let names: Vec<_> = (0..10_000).map(|n| format!("branch-{n}")).collect();
    let branches = names.iter().map(|name| start(name).under("root"));
    let fork = write([next("root", 1)].into_iter().chain(branches));
    let stored =
        async || store.count(CountScope::All).await.unwrap().iter().map(|n| n.sagas).sum::<u64>();

    let mut failing = fork.clone();
    failing.appends.push(next("z-gone", 1));
    assert_eq!(outcome(store, failing).await, CommitOutcome::Conflict);
    assert_eq!(stored().await, 1);
    for _ in 0..2 {
        assert_eq!(outcome(store, fork.clone()).await, CommitOutcome::Committed);
    }
    assert_eq!(stored().await, 10_001);

    let cancel = write([next("root", 2)]);
    let cancel = names.iter().fold(cancel, |write, name| write.messaging(name, "cancel"));
    assert_eq!(outcome(store, cancel).await, CommitOutcome::Committed);
    let messages = queued(store).await;
    assert_eq!(sorted(messages.iter().map(|one| one.saga_id.to_string())), sorted(names));
    let consume = write([next("root", 3)]).consuming(&messages);
    assert_eq!(outcome(store, consume).await, CommitOutcome::Committed);
    assert_eq!(queued(store).await, []);
}

/// So does a read. A few conflicts among the writes spoil none of the others.
pub async fn a_batch_takes_1024_writes(store: &dyn Store) {
    let names: Vec<_> = (0..1024).map(|n| format!("s{n}")).collect();
    put(store, names.iter().map(|name| start(name))).await;
    put(store, names.iter().step_by(100).map(|name| next(name, 1))).await;

    let steps: Vec<_> = names.iter().map(|name| next(name, 1).projected(settled(at(1)))).collect();
    let outcomes = commit(store, steps.iter().map(|step| write([step.clone()]))).await;
    let positions: Vec<_> = names.iter().map(|name| (id(name), 1)).collect();
    let read = tails(store, &positions).await;
    let states = store.states(&positions).await.unwrap();
    for (n, Append { record, .. }) in steps.iter().enumerate() {
        let free = n % 100 != 0;
        assert_eq!(
            outcomes[n],
            if free { CommitOutcome::Committed } else { CommitOutcome::Conflict }
        );
        assert_eq!(read[n][0].entry == record.entry, free);
        assert_eq!(states[n] == Ok(record.state.clone()), free);
    }
    assert_eq!(purge(store, at(2), 2000).await.unwrap(), 1024 - 11);
}

/// Together they are more than MariaDB takes in one packet.
pub async fn states_of_4_mib_come_back_whole(store: &dyn Store) {
    let text =
        |n: usize, size: usize| Bytes::from(format!("\"{}\"", n.to_string().repeat(size - 2)));
    let large = |n: usize| {
        let mut append = start(&format!("s{n}"));
        append.record.entry = text(n, 1 << 20);
        append.record.state = Some(text(n, 4 << 20));
        append
    };
    let appends: Vec<_> = (0..8).map(large).collect();
    let (together, apart) = appends.split_at(4);
    let writes = apart.iter().map(|append| write([append.clone()]));
    assert_all_committed(&commit(store, writes.chain([write(together.to_vec())])).await);
    for append in appends {
        assert_eq!(journal(store, append.saga_id.as_str()).await, [append.record]);
    }
}
