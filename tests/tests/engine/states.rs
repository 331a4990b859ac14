//! States that are stored as edits of earlier ones.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use crate::support::*;

on_every_store!(small_changes_store_little_and_read_back_whole_after_a_restart);

/// Small states are read with the journal, and large ones by themselves.
async fn small_changes_store_little_and_read_back_whole_after_a_restart(db: TestDb) {
    for letters in [1_000, 10_000, 100_000] {
        let mut rig = Rig::new(TestDb::create(db.backend).await.unwrap()).await;
        let stored = Arc::new(AtomicUsize::new(0));
        let counted = stored.clone();
        rig.store.on_commit(move |writes| {
            let appends = writes.iter().flat_map(|write| &write.appends);
            let states = appends.filter_map(|append| append.record.state.as_ref());
            counted.fetch_add(states.map(|state| state.len()).sum(), SeqCst);
            None
        });

        rig.always("reserve", Act::Write(|order| order.note.replace_range(..2, "è")));
        rig.script("pay", [Act::Pause(None)]);
        rig.always("look", Act::Fatal);
        let order = Order { note: "é".repeat(letters), ..Order::via(&["reserve", "pay", "look"]) };
        let run = rig.engine.start::<Shop>(KEY, order).await.unwrap();
        let paused = run.wait_idle().await.unwrap().into_state();
        assert!((2 * letters..3 * letters).contains(&stored.load(SeqCst)), "{stored:?}");

        rig.restart().await;
        assert_eq!(rig.snapshot().await.state(), &paused);
        rig.reply(&rig.only("pay").resume_token, Reply::Paid).await;

        assert_eq!(rig.outcome().await.status(), Status::Compensated);
        let committed = |undo| rig.only(undo).other_state.unwrap();
        assert_eq!(committed("undo create"), rig.only("reserve").state);
        assert_eq!(committed("undo reserve"), rig.calls_of("pay")[0].state);
        assert_eq!(committed("undo pay"), rig.only("look").state);
        assert_eq!(committed("undo pay").note, format!("è{}", "é".repeat(letters - 1)));
    }
}
