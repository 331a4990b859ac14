//! Many sagas whose node has died several times in a row.

use futures_util::future::join_all;

use crate::support::*;

on_stores!([memory]: suspects_recover_in_minutes_and_hide_no_other_orphan);

async fn suspects_recover_in_minutes_and_hide_no_other_orphan(db: TestDb) {
    const SUSPECTS: usize = 2000;
    let mut rig = Rig::new(db).await;
    rig.close("create");
    let start = |number| rig.engine.start::<Shop>(format!("{number}"), Order::default());
    join_all((0..SUSPECTS).map(start)).await;
    rig.restart().await;
    rig.reached("create", 2 * SUSPECTS).await;
    sleep(SECOND).await;
    rig.start(&["pay"]).await;
    rig.crash().await;
    rig.latency(|| 5 * SECOND);
    rig.open("create");

    rig.restart().await;

    let began = Instant::now();
    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    assert!(began.elapsed() < 15 * SECOND, "{:?}", began.elapsed());
    sleep(2 * MINUTE).await;
    let unfinished = rig.engine.inspector().unfinished().await.unwrap();
    assert_eq!(unfinished.iter().map(|count| count.total).sum::<u64>(), 0);
}
