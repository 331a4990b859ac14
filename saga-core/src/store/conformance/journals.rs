//! A journal only grows, one record to a position, and gives back the bytes it was given.

use super::fixtures::*;
use crate::{
    model::{
        ids::{GraphId, NodeId},
        status::Status,
        time::Timestamp,
    },
    store::{CommitOutcome, Projection, ReadFrom, Record, Store, filter::Filter},
};

/// Journals and states answer each question in its place, whatever is missing or repeated.
pub async fn records_come_back_in_order_and_unchanged(store: &dyn Store) {
    let mut appends: Vec<_> =
        [start("a")].into_iter().chain((1..12).map(|n| next("a", n))).collect();
    appends[1].record.state = None;
    appends[2].record.id = i64::MIN;
    appends[3].record.id = i64::MAX;
    appends[4].record.id = 0;
    let other = start("b");
    put(store, [other.clone()]).await;
    for append in &appends {
        put(store, [append.clone()]).await;
    }
    let records: Vec<_> = appends.into_iter().map(|append| append.record).collect();
    assert_eq!(journal(store, "a").await, records);

    let from = [("b", 0), ("a", 10), ("gone", 0), ("a", 12), ("a", u32::MAX), ("a", 9), ("b", 0)];
    let read = tails(store, &from.map(|(saga, seq)| (id(saga), seq))).await;
    let record_ids = |tail: &[Record]| tail.iter().map(|record| record.id).collect::<Vec<_>>();
    let b = [other.record];
    let expected: [&[Record]; _] = [&b, &records[10..], &[], &[], &[], &records[9..], &b];
    assert_eq!(
        read.iter().map(|tail| record_ids(tail)).collect::<Vec<_>>(),
        expected.map(record_ids)
    );

    let of = [("a", 5), ("a", 1), ("gone", 0), ("b", 0), ("a", 12), ("a", 5)];
    let states = store.states(&of.map(|(saga, seq)| (id(saga), seq))).await.unwrap();
    let fifth = &records[5].state;
    assert_eq!(states, [fifth, &None, &None, &b[0].state, &None, fifth].map(|it| Ok(it.clone())));

    assert!(tails(store, &[]).await.is_empty());
    assert!(store.states(&[]).await.unwrap().is_empty());
    assert!(store.commit(&[]).await.unwrap().is_empty());
}

/// This is what fences a node that has lost its saga.
pub async fn a_taken_position_conflicts(store: &dyn Store) {
    let first = start("a");
    let second = next("a", 1);
    put(store, [first.clone()]).await;
    put(store, [second.clone()]).await;
    for late in [next("a", 1), next("a", 1).projected(settled(at(9)))] {
        assert_eq!(outcome(store, write([late])).await, CommitOutcome::Conflict);
    }
    assert_eq!(row(store, "a").await, Some(first.row()));
    assert_eq!(journal(store, "a").await, [first.record, second.record]);
}

/// No record is stored without its saga.
pub async fn a_missing_saga_cannot_be_continued(store: &dyn Store) {
    for stray in [next("a", 1), next("a", 1).projected(paused())] {
        assert_eq!(outcome(store, write([stray])).await, CommitOutcome::Conflict);
    }
    assert_eq!(journal(store, "a").await, []);
    assert_eq!(row(store, "a").await, None);
}

/// After a failover, a writer may have seen records that the store has lost or replaced.
pub async fn an_append_needs_exactly_its_predecessor(store: &dyn Store) {
    let first = start("a");
    let second = next("a", 1);
    put(store, [first.clone(), start("b")]).await;
    put(store, [second.clone()]).await;
    let lost = next("a", 1);
    let strays = [
        vec![next("a", 2).after(&lost)],
        vec![next("a", 2).after(&first)],
        vec![next("a", 3).after(&second)],
        vec![next("b", 1).after(&first)],
        vec![next("b", 2).after(&second)],
        vec![next("a", 2), next("a", 3).after(&lost)],
        vec![next("a", 2), next("a", 4).after(&second)],
    ];
    for (n, stray) in strays.into_iter().enumerate() {
        let mut projected = stray.clone();
        projected.last_mut().unwrap().projection = Some(settled(at(1)));
        for (kind, appends) in [("bare", stray), ("projected", projected)] {
            let bystander = write([start(&format!("{kind}{n}"))]);
            let outcomes = commit(store, [write(appends), bystander]).await;
            assert_eq!(outcomes, [CommitOutcome::Conflict, CommitOutcome::Committed], "{kind} {n}");
        }
    }
    assert_eq!(row(store, "a").await, Some(first.row()));
    assert_eq!(journal(store, "a").await.len(), 2);
    assert_eq!(journal(store, "b").await.len(), 1);
    put(store, [next("a", 2).after(&second)]).await;
}

/// Each saga is read from its own checkpoint, which the projection names.
pub async fn reading_can_begin_at_a_checkpoint(store: &dyn Store) {
    let checkpoint = |seq: u32| {
        let mut append =
            next("long", seq).projected(Projection { checkpoint: Some(seq), ..paused() });
        append.record.checkpoint = Some(vec![0, 255, seq as u8].into());
        append
    };
    let appends = [start("long"), checkpoint(1), next("long", 2), checkpoint(3), next("long", 4)];
    let short = [start("short"), next("short", 1)];
    for append in appends.iter().chain(&short) {
        put(store, [append.clone()]).await;
    }
    let from = [
        ("long", ReadFrom::Checkpoint),
        ("gone", ReadFrom::Checkpoint),
        ("short", ReadFrom::Checkpoint),
        ("long", ReadFrom::Position(0)),
        ("long", ReadFrom::Checkpoint),
    ];
    let read = store.journals(&from.map(|(saga, from)| (id(saga), from))).await.unwrap();
    let ids: Vec<Vec<_>> =
        read.iter().map(|tail| tail.iter().map(|one| one.id).collect()).collect();
    let expected = [&appends[3..], &[], &short, &appends, &appends[3..]];
    assert_eq!(ids, expected.map(|tail| Vec::from_iter(tail.iter().map(|one| one.record.id))));
    assert_eq!(read[0][0].checkpoint, appends[3].record.checkpoint);
}

/// A business key is unique among the sagas of one name.
pub async fn a_taken_id_or_key_conflicts(store: &dyn Store) {
    let first = start("a").keyed("key");
    put(store, [first.clone()]).await;
    for rival in [start("a").keyed("key"), start("a").keyed("other"), start("b").keyed("key")] {
        assert_eq!(outcome(store, write([rival])).await, CommitOutcome::Conflict);
    }
    assert_eq!(journal(store, "b").await, []);
    assert_eq!(row(store, "a").await, Some(first.row()));
    assert_eq!(journal(store, "a").await, [first.record]);

    let refund = start("c").keyed("key").identified(|identity| identity.name = "refund".into());
    put(store, [refund, start("d").keyed("other")]).await;
    // A branch neither takes a key nor is found by one.
    put(store, [start("e").keyed("key").under("a")]).await;
    assert_eq!(found(store, Filter::default().business_key("key")).await, ["a", "c"]);
}

/// Case, accents, spaces, NUL and the last of 1,024 bytes all tell keys apart.
pub async fn keys_are_exact_bytes(store: &dyn Store) {
    let short = ["a", "A", "á", "a\u{301}", "a ", " a", "a\0", "a\0b", "🦀", "🐙", "%", "_", "'\\"];
    // Random, so that a database cannot make it fit by compressing it.
    let stem: String = (0..1023).map(|_| rand::random_range('!'..='~')).collect();
    let long = [format!("{stem}1"), format!("{stem}2")];
    let keys = short.into_iter().chain(long.iter().map(String::as_str));
    let starts: Vec<_> =
        keys.enumerate().map(|(n, key)| start(&format!("s{n}")).keyed(key)).collect();
    put(store, starts.clone()).await;
    for row in starts.iter().map(|start| start.row()) {
        let key = row.identity.business_key.as_str();
        for filter in [Filter::default(), Filter::default().saga("order")] {
            let rows = list(store, &filter.business_key(key)).await;
            assert_eq!(rows, std::slice::from_ref(&row));
        }
        assert_eq!(
            outcome(store, write([start("rival").keyed(key)])).await,
            CommitOutcome::Conflict
        );
    }
}

/// Letter case tells ids, names and steps apart.
pub async fn ids_and_names_are_exact_bytes(store: &dyn Store) {
    let long = "Z:-_".repeat(16);
    let starts = ["a", "A", &long].map(|text| {
        let named = start(text).keyed("key").identified(|identity| identity.name = text.into());
        named.projected(Projection { step: Some(text.into()), ..paused() })
    });
    put(store, starts.clone()).await;
    for start in starts {
        let text = start.saga_id.as_str();
        assert_eq!(row(store, text).await, Some(start.row()));
        assert_eq!(found(store, Filter::default().saga(text)).await, [text]);
        assert_eq!(found(store, Filter::default().step(text)).await, [text]);
        let finished_there = Filter::default().step(text).status(crate::Status::Succeeded);
        assert!(found(store, finished_there).await.is_empty());
        assert_eq!(journal(store, text).await, [start.record]);
    }
}

/// Every field is stored, set and cleared.
pub async fn a_projection_lasts_until_it_is_replaced(store: &dyn Store) {
    let first = start("a").under("root");
    put(store, [first.clone()]).await;
    let busy = |&status| Projection {
        needs: None,
        graph: GraphId(7),
        status,
        step: Some("charge-card".into()),
        waiting: false,
        owner: Some(NodeId((1 << 53) - 1)),
        due_at: Some(Timestamp::MAX),
        flagged: true,
        settled: true,
        checkpoint: Some(0),
        updated_at: at(1),
    };
    let overdue = Projection { due_at: Some(Timestamp::EPOCH), ..paused() };
    let projections = Status::ALL.iter().map(busy).chain([overdue, paused(), paused()]);
    for (seq, projection) in (1..).step_by(2).zip(projections) {
        put(store, [next("a", seq).projected(projection.clone())]).await;
        put(store, [next("a", seq + 1)]).await;
        assert_eq!(row(store, "a").await, Some(first.clone().projected(projection).row()));
    }
}
