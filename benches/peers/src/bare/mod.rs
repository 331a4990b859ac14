//! A saga's writes through SeaORM with no engine: what group commit allows on this machine.
//!
//! A saga inserts an instance row with a unique business key, then a journal row with the state
//! for its start and for each step or compensation (six, or nine when compensating), and last
//! updates its status. It awaits each commit in turn. One task commits whatever has queued up
//! since its last commit, with no delay.
//!
//! Differences: ids are integers, and there are no leases, timers, retries or indexes for queries.

mod batch;
mod postgres;
mod sqlite;
mod writer;

use anyhow::Result;
use saga_bench_load::{Args, Measurement, Order, Outcome, Step, drive};

use self::batch::{Entry, Instance, Write};
pub use self::postgres::Postgres;
pub use self::sqlite::Sqlite;
use self::writer::{Backend, Writer};

pub async fn measure<B: Backend>(url: &str, args: &Args) -> Result<Measurement> {
    let (writer, commits) = writer::start(B::open(url).await?);
    let compensating = args.compensating;
    let load = drive(args, move |number| run(writer.clone(), number, compensating));
    // The commit loop goes first, so that its error is reported and not the sagas' that follow.
    let ((), measurement) = tokio::try_join!(biased; async { commits.await? }, load)?;
    Ok(measurement)
}

async fn run(writer: Writer, number: u64, compensating: bool) -> Result<()> {
    let mut order = Order::new(number, compensating);
    let (id, key) = (i64::try_from(number)?, order.key());
    let instance = |status| Instance { id, key: key.clone(), status };
    let mut journal = Journal { writer: &writer, saga: id, length: 0 };

    writer.commit(Write::Start(instance("running"))).await?;
    journal.append("start", &order).await?;
    let (mut outcome, mut status) = (Outcome::Completed, "completed");
    for (done, step) in Step::ALL.into_iter().enumerate() {
        let result = order.apply(step);
        journal.append(step.name(), &order).await?;
        if result.is_err() {
            for &step in Step::ALL[..done].iter().rev() {
                let Some(name) = step.compensation() else { continue };
                order.undo(step);
                journal.append(name, &order).await?;
            }
            (outcome, status) = (Outcome::Compensated, "compensated");
            break;
        }
    }
    writer.commit(Write::Finish(instance(status))).await?;
    order.check(number, outcome)
}

struct Journal<'a> {
    writer: &'a Writer,
    saga: i64,
    length: i32,
}

impl Journal<'_> {
    async fn append(&mut self, event: &'static str, order: &Order) -> Result<()> {
        self.length += 1;
        let state = serde_json::to_string(order)?;
        let entry = Entry { saga: self.saga, position: self.length, event, state };
        self.writer.commit(Write::Append(entry)).await
    }
}
