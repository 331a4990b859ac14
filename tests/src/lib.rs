//! What the tests share: fresh databases, a store that fails on request, and waiting on a condition.

pub mod broker;
pub mod clinic;
pub mod cluster;
mod database;
pub mod delivery;
pub mod kiosk;
pub mod leaky;
mod log;
pub mod market;
pub mod releases;
mod tap;
pub mod wallet;

#[cfg(doctest)]
mod manual {
    include!(concat!(env!("OUT_DIR"), "/manual.rs"));
}

use std::time::Duration;

pub use self::{
    database::{Backend, TestDb, server_url},
    log::Log,
    tap::{Fault, TappedStore},
};

/// How long a test waits for something that should happen. Only a failing test waits that long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `condition` holds, and panics with `what` if it never does.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.unwrap_or_else(|_| panic!("never saw: {what}"));
}

/// Makes a test of each `async fn name(db: TestDb)` for each of the listed stores.
///
/// `memory` runs on tokio's paused clock. The others run on the real one.
#[macro_export]
macro_rules! on_stores {
    ($stores:tt: $($test:ident),+ $(,)?) => {$(
        $crate::on_stores!(@module $test $stores);
    )+};
    (@module $test:ident [$($store:ident),+]) => {
        mod $test {
            $($crate::on_stores!(@$store $test);)+
        }
    };
    (@memory $test:ident) => { $crate::on_stores!(@test $test memory Memory start_paused = true); };
    (@sqlite $test:ident) => { $crate::on_stores!(@test $test sqlite Sqlite); };
    (@postgres $test:ident) => { $crate::on_stores!(@test $test postgres Postgres); };
    (@mysql $test:ident) => { $crate::on_stores!(@test $test mysql MySql); };
    (@test $test:ident $name:ident $backend:ident $($clock:tt)*) => {
        #[tokio::test($($clock)*)]
        async fn $name() {
            if let Some(db) = $crate::TestDb::create($crate::Backend::$backend).await {
                let test = tokio::time::timeout($crate::Backend::$backend.time_limit(), super::$test(db));
                Box::pin(test).await.expect("the test hangs");
            }
        }
    };
}

/// [`on_stores!`] for the in-memory store and the three databases.
#[macro_export]
macro_rules! on_every_store {
    ($($test:ident),+ $(,)?) => { $crate::on_stores!([memory, sqlite, postgres, mysql]: $($test),+); };
}

/// [`on_stores!`] for the three databases.
#[macro_export]
macro_rules! on_every_database {
    ($($test:ident),+ $(,)?) => { $crate::on_stores!([sqlite, postgres, mysql]: $($test),+); };
}
