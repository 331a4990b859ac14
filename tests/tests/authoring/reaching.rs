//! What the sweep and the kit do with signals and correlated callbacks.

use std::{cell::RefCell, collections::BTreeSet};

use saga_core::{
    Happening,
    prelude::*,
    testing::{SagaTest, Sweep},
};
use saga_tests::delivery::{Authorize, ChangeAddress, Deliver, Depot, Parcel, Review, approved};

fn sweep() -> Sweep<Depot, Deliver> {
    let parcel = Parcel { is_patient: false, ..Parcel::new("pi-1") };
    Sweep::new(async || Depot::default(), Depot::saga, parcel)
        .answer::<Authorize>(async |_, _| approved("bank"))
        .answer::<Review>(async |_, _| approved("analyst"))
}

#[tokio::test]
async fn signal_comes_at_every_call_and_callbacks_early_twice_and_late() {
    let seen = RefCell::new(BTreeSet::new());

    let report = sweep()
        .signal(|| ChangeAddress("work".to_owned()))
        .check(async |depot, done| {
            let Parcel { addresses, notes, .. } = done.state();
            let mut seen = seen.borrow_mut();
            let mut calls = 0;
            for entry in &done.history().entries {
                match entry.what {
                    Happening::Paused { .. } | Happening::Processed { .. } => calls += 1,
                    Happening::SignalSent { .. } => _ = seen.insert(format!("signal {calls}")),
                    Happening::Callback { stale: true, .. } => _ = seen.insert("late".to_owned()),
                    _ => {}
                }
            }
            let sent = done.history().entries.iter();
            let sent = sent.filter(|it| matches!(it.what, Happening::SignalSent { .. })).count();
            assert!(addresses.len() <= 1 + sent, "{addresses:?}");
            assert!(notes.iter().filter(|note| *note == "bank").count() <= 1, "{notes:?}");
            if done.status() == Status::Succeeded {
                assert_eq!(depot.file(done.id()).shipped_to.last(), addresses.last());
            }
        })
        .await;

    let expected = ["late", "signal 0", "signal 1", "signal 2", "signal 3", "signal 4"];
    assert_eq!(Vec::from_iter(seen.into_inner()), expected);
    assert!(report.unreached.is_empty(), "{report}");
}

#[tokio::test]
async fn signal_that_the_sweep_was_not_given_is_reported() {
    let report = sweep().check(async |_, done| assert_eq!(done.state().addresses, ["home"])).await;

    assert_eq!(report.unreached, ["signal change-address"]);
}

#[tokio::test]
async fn kit_sends_a_signal() {
    let mut test = SagaTest::new(|| Depot::default().saga(), Parcel::new("pi-1"));

    test.signal(ChangeAddress("work".to_owned())).await.unwrap();

    assert_eq!(test.idle().await.state().addresses, ["home", "work"]);
}
