//! The order workload on this SDK and its peers.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use saga_bench_load::Measurement;
use tokio::process::Command;

use crate::{
    child::{Effort, Sample, median},
    database::Backend::{self, Memory, Mysql, Postgres, Sqlite},
    features::verdict::{Target, Verdicts},
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    effort: Effort,
    /// Only these engines.
    #[arg(long, value_delimiter = ',', default_value = "ours,dbos,duroxide,steno,bare")]
    engines: Vec<Contender>,
    /// Only these stores.
    #[arg(long, value_delimiter = ',', default_value = "postgres,sqlite,mysql,memory")]
    stores: Vec<Backend>,
    /// How many sagas run at once.
    #[arg(long, value_delimiter = ',', default_value = "1,64,512")]
    in_flight: Vec<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Contender {
    Ours,
    Dbos,
    Duroxide,
    Steno,
    Bare,
}

use Contender::{Bare, Dbos, Duroxide, Ours, Steno};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Case {
    backend: Backend,
    compensating: bool,
    in_flight: u32,
    engine: Contender,
}

impl Case {
    fn name(self) -> String {
        format!("{:?}", self.engine).to_lowercase()
    }
}

fn cases(options: &Options) -> Vec<Case> {
    let mut cases = Vec::new();
    for backend in Backend::available(&options.stores) {
        let (happy, failing): (&[_], &[_]) = match backend {
            Postgres => (&[Ours, Dbos, Bare], &[Ours, Dbos]),
            Sqlite => (&[Ours, Duroxide, Bare], &[Ours]),
            Mysql => (&[Ours], &[]),
            Memory => (&[Ours, Steno], &[]),
        };
        for &in_flight in &options.in_flight {
            for (compensating, engines) in [(false, happy), (true, failing)] {
                let chosen = engines.iter().filter(|engine| options.engines.contains(engine));
                cases.extend(chosen.map(|&engine| Case {
                    backend,
                    compensating,
                    in_flight,
                    engine,
                }));
            }
        }
    }
    // One saga takes duroxide half a minute at that load, and the rate is no different.
    cases.retain(|case| case.engine != Duroxide || case.in_flight <= 64);
    cases
}

async fn build_peers() -> Result<PathBuf> {
    let peers = Path::new(env!("CARGO_MANIFEST_DIR")).join("peers");
    let build = ["build", "--release", "--target-dir", "target"];
    let status = Command::new(env!("CARGO")).args(build).current_dir(&peers).status().await?;
    ensure!(status.success(), "the peers did not build");
    Ok(peers.join("target/release/saga-peers"))
}

pub async fn run(options: &Options) -> Result<()> {
    let (cases, effort) = (cases(options), options.effort);
    let needs_peers = cases.iter().any(|case| case.engine != Ours);
    let peers = if needs_peers { build_peers().await? } else { PathBuf::new() };
    let mut samples = BTreeMap::<Case, Vec<Sample>>::new();
    for round in 1..=effort.repeats {
        for &case in &cases {
            let failing = if case.compensating { " --compensating" } else { "" };
            let load = format!("--in-flight {}{failing}", case.in_flight);
            let once = async |url: &str| match case.engine {
                Ours => effort.ours(&format!("order {load}"), url).await,
                _ => effort.sample(&peers, &format!("{} {load}", case.name()), url).await,
            };
            let sample = case.backend.fresh(once).await?;
            let rate = sample.measurement.per_second;
            eprintln!("round {round}: {} on {} {load}: {rate:.0}/s", case.name(), case.backend);
            samples.entry(case).or_default().push(sample);
        }
    }
    print_figures(&samples);
    print_ratios(&samples);
    Ok(())
}

fn print_figures(samples: &BTreeMap<Case, Vec<Sample>>) {
    println!(
        "| store | path | in flight | engine | sagas/s | lowest | highest | p50 ms | p99 ms |"
    );
    println!("|---|---|--:|---|--:|--:|--:|--:|--:|");
    for (case, runs) in samples {
        let Measurement { per_second, p50_ms, p99_ms, .. } = median(runs).measurement;
        let rates = || runs.iter().map(|run| run.measurement.per_second);
        let (lowest, highest) = (rates().fold(f64::MAX, f64::min), rates().fold(0.0, f64::max));
        let (Case { backend, in_flight, .. }, engine) = (case, case.name());
        let path = if case.compensating { "compensating" } else { "happy" };
        println!(
            "| {backend} | {path} | {in_flight} | {engine} | {per_second:.0} | {lowest:.0} | {highest:.0} | {p50_ms:.2} | {p99_ms:.2} |"
        );
    }
}

fn print_ratios(samples: &BTreeMap<Case, Vec<Sample>>) {
    let of = |engine, backend, in_flight, compensating| {
        Some(median(samples.get(&Case { backend, compensating, in_flight, engine })?).measurement)
    };
    let table = Verdicts::begin();
    let rates = [
        (Postgres, 64, false, Dbos, Postgres, 7.0),
        (Postgres, 64, true, Dbos, Postgres, 7.0),
        (Postgres, 512, false, Dbos, Postgres, 10.0),
        (Postgres, 512, true, Dbos, Postgres, 10.0),
        (Sqlite, 512, false, Dbos, Postgres, 15.0),
        (Mysql, 512, false, Ours, Postgres, 0.5),
        (Memory, 64, false, Steno, Memory, 5.0),
        (Postgres, 512, false, Bare, Postgres, 0.7),
        (Sqlite, 512, false, Bare, Sqlite, 0.7),
    ];
    for (backend, in_flight, compensating, peer, peer_backend, least) in rates {
        let ours = of(Ours, backend, in_flight, compensating);
        let Some((ours, theirs)) = ours.zip(of(peer, peer_backend, in_flight, compensating)) else {
            continue;
        };
        let (path, peer) = (if compensating { ", compensating" } else { "" }, format!("{peer:?}"));
        let what =
            format!("rate at {in_flight}{path}, over {} on {peer_backend}", peer.to_lowercase());
        table.row(&what, backend, ours.per_second / theirs.per_second, Target::AtLeast(least));
    }
    if let Some((ours, dbos)) = of(Ours, Postgres, 1, false).zip(of(Dbos, Postgres, 1, false)) {
        table.row("p50 at 1, over dbos", Postgres, ours.p50_ms / dbos.p50_ms, Target::AtMost(0.6));
    }
    let loaded = |case: &Case| case.engine == Ours && case.in_flight > 1 && !case.compensating;
    for (case, runs) in samples.iter().filter(|(case, _)| loaded(case)) {
        let Measurement { p50_ms, p99_ms, .. } = median(runs).measurement;
        let what = format!("p99 over p50 at {}", case.in_flight);
        table.row(&what, case.backend, p99_ms / p50_ms, Target::AtMost(3.0));
    }
}
