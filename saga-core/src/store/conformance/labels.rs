//! Labels come and go with the write that has them.

use std::sync::Arc;

use futures_util::future::join_all;

use super::fixtures::*;
use crate::store::{Append, CommitOutcome, Condition, Label, Query, Store, Write, filter::Filter};

fn label(term: char, saga: &str, is_exclusive: bool) -> Label {
    Label { term: term.to_string().repeat(32).into(), saga_id: id(saga), is_exclusive }
}

fn labelled(append: Append, labels: impl Into<Vec<Label>>) -> Write {
    Write { labels: labels.into(), ..write([append]) }
}

async fn holders(store: &dyn Store, term: char) -> String {
    let conditions = vec![Condition::Label(label(term, "any", false).term)];
    let query = Query { conditions, oldest_first: true, ..(&Filter::default()).into() };
    store.list(&query).await.unwrap().iter().map(|row| row.id.as_str()).collect()
}

/// Adding one twice, or deleting one that is gone, changes nothing.
pub async fn labels_find_their_sagas(store: &dyn Store) {
    for saga in ["a", "b"] {
        let first = labelled(start(saga), ['1', '2'].map(|term| label(term, saga, false)));
        assert_eq!(outcome(store, first).await, CommitOutcome::Committed);
    }
    let changed = labelled(next("a", 1), ['2', '3'].map(|term| label(term, "a", false)));
    let old_labels = ['1', '4'].map(|term| label(term, "a", false)).into();
    assert_eq!(outcome(store, Write { old_labels, ..changed }).await, CommitOutcome::Committed);
    let conflicting = labelled(start("a"), [label('4', "a", false)]);
    assert_eq!(outcome(store, conflicting).await, CommitOutcome::Conflict);

    assert_eq!(
        join_all(['1', '2', '3', '4'].map(|term| holders(store, term))).await,
        ["b", "ab", "a", ""]
    );
    put(store, [next("a", 2).projected(settled(at(0)))]).await;
    assert_eq!(purge(store, at(1), 9).await.unwrap(), 1);
    put(store, [start("a")]).await;
    assert_eq!(holders(store, '2').await, "b");
}

/// Only its holder's label frees it.
pub async fn an_exclusive_label_has_one_holder(store: &dyn Store) {
    let claim = |saga| Arc::new(labelled(start(saga), [label('1', saga, true)]));
    let rivals = [claim("a"), claim("b")];
    let outcomes = store.commit(&rivals).await.unwrap();
    assert_eq!(outcomes.iter().filter(|it| **it == CommitOutcome::Committed).count(), 1);
    assert_eq!(store.commit(&rivals).await.unwrap(), outcomes);
    let holder = holders(store, '1').await;

    for (released_by, expected) in
        [("c", CommitOutcome::Conflict), (&holder, CommitOutcome::Committed)]
    {
        let release = Write { old_labels: vec![label('1', released_by, true)], ..Write::default() };
        assert_eq!(outcome(store, release).await, CommitOutcome::Committed);
        assert_eq!(store.commit(&[claim("c")]).await.unwrap(), [expected]);
    }
    assert_eq!(holders(store, '1').await, "c");
}
