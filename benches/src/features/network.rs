//! A database that is some way off, and one that several nodes share.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use reqwest::Url;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::{Trial, loads::PLAIN};

pub(super) async fn measure(trial: &Trial<'_>) -> Result<()> {
    let distant = async |url: &str| {
        let url = behind_delay(url).await?;
        let (connection, began) = (sea_orm::Database::connect(&url).await?, Instant::now());
        for _ in 0..50 {
            connection.ping().await?;
        }
        // The pool pings once more before it lends a connection.
        trial.row("distant database: round trip, ms", began.elapsed().as_secs_f64() * 10.0, None);
        let alone = trial.effort.ours("order --in-flight 1 --first 1000000000", &url).await?;
        trial.row("distant database: one saga, ms", alone.measurement.p50_ms, None);
        let loaded = trial.effort.ours(PLAIN, &url).await?;
        trial.row("distant database: sagas/s", loaded.measurement.per_second, None);
        Ok(())
    };
    trial.backend.fresh(distant).await?;

    let three_nodes = async |url: &str| {
        let runs = [0, 1, 2].map(|node| format!("order --in-flight 171 --first {node}000000000"));
        try_join_all(runs.iter().map(|arguments| trial.effort.ours(arguments, url))).await
    };
    let nodes = trial.backend.fresh(three_nodes).await?;
    trial.row(
        "three nodes, sagas/s",
        nodes.iter().map(|node| node.measurement.per_second).sum(),
        None,
    );
    Ok(())
}

/// The URL of a proxy on loopback that holds each of the server's answers back.
async fn behind_delay(url: &str) -> Result<String> {
    let mut url = Url::parse(url)?;
    let server = url.socket_addrs(|| None)?.pop().context("the URL has no address")?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    url.set_host(Some("127.0.0.1"))?;
    url.set_port(Some(listener.local_addr()?.port())).ok().context("the URL takes no port")?;
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let server = TcpStream::connect(server).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            let ((mut asks, answers_to), (answers, mut asks_to)) =
                (client.into_split(), server.into_split());
            tokio::spawn(async move { tokio::io::copy(&mut asks, &mut asks_to).await });
            tokio::spawn(delay(answers, answers_to));
        }
        std::io::Result::Ok(())
    });
    Ok(url.into())
}

async fn delay(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
    // Tokio's timer rounds up to the next millisecond, which makes this about 2 ms.
    const DELAY: Duration = Duration::from_millis(1);
    let (sender, mut under_way) = mpsc::unbounded_channel::<(Instant, Vec<u8>)>();
    tokio::spawn(async move {
        while let Some((due, bytes)) = under_way.recv().await {
            sleep_until(due).await;
            to.write_all(&bytes).await?;
        }
        std::io::Result::Ok(())
    });
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        sender.send((Instant::now() + DELAY, buffer[..length].to_vec())).ok();
    }
}
