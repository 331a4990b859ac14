//! `cargo saga locks`: lists who holds each lock, and who waits.

use clap::Args;
use saga_core::operate::{LockReport, LockUser, format::age};

use super::{
    database::Database,
    output::{Output, table},
};

#[derive(Args)]
pub struct Locks {
    /// How many to list, up to 1,000. Those that sagas wait for come first
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: Database,
}

impl Locks {
    pub async fn run(self) -> anyhow::Result<()> {
        let inspector = self.database.engine().await?.inspector();
        let locks = inspector.locks(self.limit.into()).await?;
        let user = |user: Option<&LockUser>| {
            let describe =
                |it: &LockUser| format!("{} for {}", it.id, age(inspector.now().since(it.since)));
            user.map(describe).unwrap_or_default()
        };
        let row = |lock: &LockReport| {
            let waiting = lock.waiting.to_string();
            [lock.name.clone(), user(lock.holder.as_ref()), waiting, user(lock.next.first())]
        };
        self.output.print(&locks, || match locks.as_slice() {
            [] => "No saga holds a lock, or waits for one.".to_owned(),
            all => table(Some(["LOCK", "HELD BY", "WAITING", "NEXT"]), all.iter().map(row)),
        })
    }
}
