//! The console's pages, its JSON API and the command line, as an operator calls them.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use saga_console::{Caller, Console, random_token};
use saga_core::{Engine, operate::Filter};
use saga_store_seaorm::SeaOrmStore;
use tokio::{net::TcpListener, process::Command};

pub(super) struct Timing {
    pub what: String,
    pub ms: f64,
    /// Whether it shows a page of sagas, which must not slow down as the store grows.
    pub lists: bool,
}

/// The database must hold the sagas that [`stored`](super::stored) puts there.
pub(super) async fn time(url: &str) -> Result<Vec<Timing>> {
    let store = SeaOrmStore::connect(url).await?;
    let engine = Engine::builder(store).client_only().build().await?;
    let found = engine.inspector().list(&Filter::default().business_key("order-5000")).await?;
    let (id, token) = (&found.first().context("the saga is missing")?.id, random_token());
    let console = Console::new(&engine).token(Caller::operator("bench"), &token).router()?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, client) =
        (listener.local_addr()?, reqwest::Client::builder().no_proxy().build()?);
    let server = tokio::spawn(axum::serve(listener, console).into_future());

    let mut timings = Vec::new();
    let pages = [
        ("/", true),
        ("/sagas", true),
        ("/sagas?status=RUNNING&order=oldest", true),
        ("/sagas?status=NEEDS_PERSON", true),
        ("/sagas?saga=pause", true),
        ("/sagas?step=charge", true),
        ("/sagas?q=order-5000", true),
        ("/sagas/ID", false),
        ("/api/sagas", true),
        ("/api/sagas/ID", false),
    ];
    for (page, lists) in pages {
        let url = format!("http://{address}{}", page.replace("ID", id.as_str()));
        let get = async || {
            client.get(&url).bearer_auth(&token).send().await?.error_for_status()?.bytes().await?;
            Ok(())
        };
        timings.push(Timing { what: format!("GET {page}"), ms: median_ms(31, get).await?, lists });
    }
    server.abort();
    engine.shutdown(Duration::from_secs(5)).await;

    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let build = ["build", "--quiet", "--release", "--workspace", "--bin", "cargo-saga"];
    let built = Command::new(env!("CARGO")).args(build).current_dir(workspace).status().await?;
    ensure!(built.success(), "the command line did not build");
    let program = std::env::current_exe()?.with_file_name("cargo-saga");
    for (arguments, lists) in [("list", true), ("show order-5000", false), ("versions", false)] {
        let run = async || {
            let mut command = Command::new(&program);
            let output =
                command.args(arguments.split(' ')).env("DATABASE_URL", url).output().await?;
            ensure!(output.status.success(), "`cargo saga {arguments}` failed");
            Ok(())
        };
        let (what, ms) = (format!("cargo saga {arguments}"), median_ms(5, run).await?);
        timings.push(Timing { what, ms, lists });
    }
    Ok(timings)
}

async fn median_ms(runs: usize, run: impl AsyncFn() -> Result<()>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..runs {
        let began = Instant::now();
        run().await?;
        times.push(began.elapsed());
    }
    times.sort();
    Ok(times[runs / 2].as_secs_f64() * 1000.0)
}
