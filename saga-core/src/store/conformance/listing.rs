//! Sagas are found and counted by their projections.

use super::fixtures::*;
use crate::{
    model::{ids::GraphId, status::Status},
    store::{CountScope, Projection, Row, Store, filter::Filter},
};

/// Each condition works alone, and they narrow each other.
pub async fn each_filter_selects_its_sagas(store: &dyn Store) {
    let one = graph("order", 1);
    let two = graph("order", 2);
    let refund = graph("refund", 1);
    let sagas = [
        ("a", "k1", &one, Status::Running, Some("pay"), false),
        ("b", "k2", &one, Status::Succeeded, None, true),
        ("c", "k3", &two, Status::FailedManual, Some("pay"), false),
        ("d", "k1", &refund, Status::Running, Some("payout"), true),
    ];
    for (millis, (saga, key, graph, status, step, flagged)) in (0..).zip(sagas) {
        store.put_graph(graph).await.unwrap();
        let name = graph.name.as_str().into();
        let step = step.map(Into::into);
        let start =
            start(saga).keyed(key).identified(|it| (it.name, it.created_at) = (name, at(millis)));
        let projection = Projection { graph: graph.id(), status, step, flagged, ..paused() };
        put(store, [start.projected(projection)]).await;
    }
    let all = Filter::default;
    let flagged = || Filter { flagged: true, ..all() };
    let mut cases = vec![
        (all(), "abcd"),
        (all().id(id("c")), "c"),
        (all().id(id("c")).saga("refund"), ""),
        (all().business_key("k1"), "ad"),
        (all().business_key("k1").saga("refund"), "d"),
        (all().business_key("k1").saga("refund").status(Status::Succeeded), ""),
        (all().saga("order"), "abc"),
        (all().version(1), "abd"),
        (all().version(1).saga("order"), "ab"),
        (all().version(u32::MAX), ""),
        (all().status(Status::Running), "ad"),
        (all().status(Status::Succeeded).status(Status::FailedManual), "bc"),
        (all().status(Status::Resolved), ""),
        (all().step("pay"), "ac"),
        (all().step("pay").version(2), "c"),
        (all().created_before(at(2)), "ab"),
        (all().created_after(at(2)), "cd"),
        (all().created_after(at(1)).created_before(at(3)), "bc"),
        (flagged(), "bd"),
        (flagged().status(Status::Running), "d"),
    ];
    for text in
        ["", "%", "pa_", "pay ", "order ", "PAY", "🦀", "\0", "' OR ''='", &"x".repeat(5000)]
    {
        let filters = [all().saga(text), all().step(text), all().business_key(text)];
        cases.extend(filters.map(|filter| (filter, "")));
    }
    for (filter, expected) in cases {
        assert_eq!(found(store, filter.clone()).await.concat(), expected, "{filter:?}");
    }
    assert_eq!(list(store, &all().limit(0)).await, []);
}

/// The order is by start time and then by the bytes of the id, in both directions.
pub async fn pages_miss_and_repeat_nothing(store: &dyn Store) {
    let mut starts = Vec::new();
    for n in 0..60 {
        let saga = format!("{}{n}", ["a", "B", "_", "-", "Z", ":", "7"][n % 7]);
        let projection = Projection { flagged: n % 3 > 0, ..paused() };
        let start = start(&saga).identified(|it| it.created_at = at(n as i64 % 4));
        starts.push(start.projected(projection));
    }
    let mut rows: Vec<Row> = starts.iter().map(|start| start.row()).collect();
    put(store, starts).await;
    rows.sort_by_key(|row| (row.identity.created_at, row.id.clone()));

    for oldest_first in [true, false] {
        for flagged in [false, true] {
            let mut filter = Filter { oldest_first, flagged, ..Filter::default().limit(7) };
            let wanted: Vec<_> =
                rows.iter().filter(|row| row.projection.flagged || !flagged).cloned().collect();
            for page in wanted.chunks(7) {
                assert_eq!(list(store, &filter).await, page, "{filter:?}");
                filter.after = page.last().map(|row| (row.identity.created_at, row.id.clone()));
            }
            assert_eq!(list(store, &filter).await, []);
        }
        rows.reverse();
    }
}

/// An ended saga is live while it is due or flagged, its root is unfinished, or an ended saga of its
/// tree is due.
pub async fn counts_tell_live_sagas_from_ended_ones(store: &dyn Store) {
    let counts = async |which| {
        let counts = store.count(which).await.unwrap();
        sorted(counts.iter().map(|count| (count.graph.0, count.status, count.sagas)))
    };
    assert_eq!(counts(CountScope::All).await, []);

    let of = |graph, status| Projection { graph: GraphId(graph), status, ..paused() };
    let ended = |graph| of(graph, Status::Succeeded);
    put(store, Status::ALL.iter().map(|&it| start(it.as_str()).projected(of(1, it)))).await;
    let others = [
        start("due").projected(Projection { due_at: Some(at(0)), ..ended(2) }),
        start("flagged").projected(Projection { flagged: true, ..ended(2) }),
        start("over").projected(Projection { settled: true, ..ended(2) }),
        start("provisional").under("RUNNING").projected(Projection { settled: true, ..ended(3) }),
        start("held").under("FAILED_MANUAL").projected(ended(3)),
        start("final").under("SUCCEEDED").projected(ended(3)),
    ];
    put(store, others).await;

    let expected = |live: bool, sagas| {
        let statuses = Status::ALL.iter().filter(|status| !live || !status.is_finished());
        let ended = [2, 3].map(|graph| (graph, Status::Succeeded, sagas));
        sorted(statuses.map(|&status| (1, status, 1)).chain(ended))
    };
    assert_eq!(counts(CountScope::All).await, expected(false, 3));
    assert_eq!(counts(CountScope::Live).await, expected(true, 2));

    let owed_work = Projection { due_at: Some(at(0)), ..ended(3) };
    put(store, [start("owed").under("SUCCEEDED").projected(owed_work)]).await;
    assert!(counts(CountScope::Live).await.contains(&(3, Status::Succeeded, 4)));
}
