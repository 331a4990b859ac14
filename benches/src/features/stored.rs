//! A database that holds a million finished sagas and a hundred thousand paused ones.

use std::{ops::Range, time::Duration};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use saga_core::Engine;
use saga_store_seaorm::SeaOrmStore;

use super::{
    Trial,
    loads::PLAIN,
    operating,
    verdict::Target::{AtLeast, AtMost},
};
use crate::{
    child::median,
    run::{place_order, tally, with_sagas},
    sagas::Pausing,
};

pub(super) async fn measure(trial: &Trial<'_>) -> Result<()> {
    let full = async |url: &str| {
        fill(url, 0..10_000).await?;
        let few = operating::time(url).await?;
        fill(url, 10_000..1_100_000).await?;
        for (few, many) in few.into_iter().zip(operating::time(url).await?) {
            let what = format!("`{}` with 1,100,000 stored", many.what);
            trial.row(&format!("{what}, ms"), many.ms, None);
            let target = many.lists.then_some(AtMost(3.0));
            trial.row(&format!("{what}, over its time with 10,000"), many.ms / few.ms, target);
        }
        let (mut fresh, mut full) = (Vec::new(), Vec::new());
        for round in 1..=trial.effort.repeats {
            fresh.push(trial.backend.fresh(async |url| trial.effort.ours(PLAIN, url).await).await?);
            full.push(trial.effort.ours(&format!("{PLAIN} --first {round}000000000"), url).await?);
        }
        let (fresh, full) = (median(&fresh), median(&full));
        let kept = full.measurement.per_second / fresh.measurement.per_second;
        trial.row("1,100,000 stored, rate over a fresh database's", kept, AtLeast(0.7));
        trial.row("1,100,000 stored, peak resident MB", full.peak_mb, AtMost(100.0));
        Ok(())
    };
    trial.backend.fresh(full).await
}

/// One in eleven is left paused.
async fn fill(url: &str, numbers: Range<u64>) -> Result<()> {
    let engine = with_sagas(Engine::builder(SeaOrmStore::connect(url).await?)).build().await?;
    let add = |number: u64| {
        let engine = engine.clone();
        tokio::spawn(async move {
            if !number.is_multiple_of(11) {
                return place_order(&engine, number, false).await;
            }
            engine.start::<Pausing>(number.to_string(), tally(1, 500)).await?.wait_idle().await?;
            Ok(())
        })
    };
    let added = stream::iter(numbers).map(add).buffer_unordered(2048);
    added.map(|joined| joined?).try_collect::<()>().await?;
    engine.shutdown(Duration::from_secs(5)).await;
    Ok(())
}
