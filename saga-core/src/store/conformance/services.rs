//! A service's record changes only for a writer who has seen the last one.

use futures_util::future::join_all;

use crate::store::{ServiceRecord, Store};

/// That holds for the first record too.
pub async fn one_of_the_rivals_replaces_a_service_record(store: &dyn Store) {
    let mut replaces = None;
    for round in [10, -20] {
        let record =
            |version: i64| ServiceRecord::new("psp".into(), version, version.to_string().into());
        let rivals = [1, 2, 3].map(|number| record(round + number));
        let won = join_all(rivals.iter().map(|rival| store.put_service(rival, replaces))).await;
        let winners = rivals.into_iter().zip(won).filter(|(_, won)| *won.as_ref().unwrap());
        let winners: Vec<_> = winners.map(|(winner, _)| winner).collect();

        assert_eq!(store.services().await.unwrap(), winners);
        replaces = Some(winners[0].version);
    }
    let other = ServiceRecord::new("PSP".into(), 1, "other".into());
    assert!(!store.put_service(&other, replaces).await.unwrap());
    assert!(store.put_service(&other, None).await.unwrap());
}
