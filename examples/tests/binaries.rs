//! Runs the examples as a user would. Each checks its own outcome, and fails if that is wrong.

use std::{path::Path, process::Output};

use saga_tests::{PATIENCE, TestDb, cluster::OwnServer, eventually, on_every_database, server_url};
use sea_orm::{ConnectionTrait, Database, DbBackend, Statement};
use tokio::process::Command;

const ORDER: &str = env!("CARGO_BIN_EXE_order");

async fn output(binary: &str, folder: &Path, database_url: Option<&str>) -> Output {
    let mut command = Command::new(binary);
    command.current_dir(folder).env_remove("DATABASE_URL").kill_on_drop(true);
    command.envs(database_url.map(|url| ("DATABASE_URL", url)));
    tokio::time::timeout(PATIENCE, command.output()).await.expect("the example hangs").unwrap()
}

/// Returns what it printed.
async fn run(binary: &str, folder: &Path, database_url: Option<&str>) -> String {
    let Output { status, stdout, stderr } = output(binary, folder, database_url).await;
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert!(status.success(), "{status}\n{stdout}\n{stderr}");
    stdout
}

/// The status in the title of each timeline.
fn statuses(printed: &str) -> Vec<&str> {
    let titles = printed.lines().filter(|line| !line.starts_with(' '));
    titles.filter_map(|title| Some(title.rsplit_once(": ")?.1)).collect()
}

async fn run_order_twice(folder: &Path, database_url: Option<&str>) {
    for _ in 0..2 {
        let printed = run(ORDER, folder, database_url).await;
        assert_eq!(statuses(&printed), ["SUCCEEDED", "SUCCEEDED", "COMPENSATED"], "{printed}");
        assert!(printed.matches("will retry").count() >= 2, "{printed}");
    }
}

#[tokio::test]
async fn order_runs_twice_on_a_file_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    run_order_twice(folder.path(), None).await;
    assert!(folder.path().join("orders.db").exists());
}

on_every_database!(order_runs_twice_at_database_url);

async fn order_runs_twice_at_database_url(db: TestDb) {
    let folder = tempfile::tempdir().unwrap();
    run_order_twice(folder.path(), Some(db.url())).await;
    assert!(!folder.path().join("orders.db").exists());
}

#[tokio::test]
async fn order_names_a_bad_database_url_without_its_password() {
    let folder = tempfile::tempdir().unwrap();
    let ended = output(ORDER, folder.path(), Some("oracle://shop:hunter2@localhost/shop")).await;
    let complaint = String::from_utf8(ended.stderr).unwrap();
    assert!(!ended.status.success());
    assert!(complaint.contains("postgres") && !complaint.contains("hunter2"), "{complaint}");
}

async fn prints(binary: &str, expected: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let printed = run(binary, folder.path(), None).await;
    assert_eq!(statuses(&printed), expected, "{printed}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "it left files behind");
}

#[tokio::test]
async fn checkout_ships_one_order_and_undoes_three() {
    let expected = ["SUCCEEDED", "COMPENSATED", "COMPENSATED", "COMPENSATED"];
    prints(env!("CARGO_BIN_EXE_checkout"), &expected).await;
}

#[tokio::test]
async fn trip_books_one_trip_and_undoes_another() {
    prints(env!("CARGO_BIN_EXE_trip"), &["SUCCEEDED", "COMPENSATED"]).await;
}

#[tokio::test]
async fn upgrade_finishes_orders_on_both_versions() {
    let preflight = "this build does not have `purchase` version 1";
    prints(env!("CARGO_BIN_EXE_upgrade"), &[preflight, "SUCCEEDED", "SUCCEEDED", "SUCCEEDED"])
        .await;
}

const FULFILMENT: &str = env!("CARGO_BIN_EXE_fulfilment");
const CHOREOGRAPHY: &str = env!("CARGO_BIN_EXE_choreography");

#[tokio::test]
async fn examples_over_nats_ship_one_order_and_undo_two() {
    if server_url("NATS_URL").is_some() {
        prints(FULFILMENT, &["SUCCEEDED", "COMPENSATED", "COMPENSATED"]).await;
        prints(CHOREOGRAPHY, &["COMPLETED", "CANCELLED", "CANCELLED"]).await;
    }
}

#[tokio::test]
async fn examples_over_nats_say_how_to_start_a_server() {
    for binary in [FULFILMENT, CHOREOGRAPHY] {
        let ended = Command::new(binary).env_remove("NATS_URL").output().await.unwrap();
        let complaint = String::from_utf8(ended.stderr).unwrap();
        assert!(!ended.status.success() && complaint.contains("nats-server -js"), "{complaint}");
    }
}

/// Kills each service, and then the broker, while orders are flowing.
async fn ledgers_balance_through_kills(binary: &str, services: [&str; 3]) {
    const ORDERS: u64 = 600;
    let Some(_) = server_url("NATS_URL") else { return };
    let (broker, folder) = (OwnServer::start("nats").await.unwrap(), tempfile::tempdir().unwrap());
    let command = |role| {
        let mut command = Command::new(binary);
        command.args([role, "--namespace", "kills", "--orders", &ORDERS.to_string(), "--folder"]);
        command.arg(folder.path()).env("NATS_URL", broker.url()).kill_on_drop(true);
        command
    };
    let mut processes = services.map(|service| command(service).spawn().unwrap());
    let stock = format!("sqlite://{}/stock.db", folder.path().display());
    let effects = async || {
        let count = Statement::from_string(DbBackend::Sqlite, "SELECT COUNT(*) FROM ledger");
        let row = Database::connect(&stock).await.ok()?.query_one_raw(count).await.ok()??;
        row.try_get_by_index::<i64>(0).ok().map(i64::unsigned_abs)
    };

    let victims = services.into_iter().zip(&mut processes).map(Some).chain([None]);
    for victim in victims {
        let before = effects().await.unwrap_or(0);
        eventually("traffic", async || effects().await > Some(before + 20)).await;
        assert!(effects().await < Some(ORDERS), "the orders were over before a kill");
        match victim {
            Some((service, process)) => {
                process.kill().await.unwrap();
                *process = command(service).spawn().unwrap();
            }
            None => broker.restart().await.unwrap(),
        }
    }

    let audit = command("audit").output().await.unwrap();
    assert!(audit.status.success(), "{}", String::from_utf8_lossy(&audit.stderr));
}

#[tokio::test]
async fn fulfilment_balances_with_each_process_and_the_broker_killed() {
    ledgers_balance_through_kills(FULFILMENT, ["stock", "carrier", "orders"]).await;
}

#[tokio::test]
async fn choreography_balances_with_each_process_and_the_broker_killed() {
    ledgers_balance_through_kills(CHOREOGRAPHY, ["stock", "shipping", "orders"]).await;
}
