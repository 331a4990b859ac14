use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use saga_core::StepKey;
use saga_examples::rows;
use saga_store_seaorm::{Barrier, BarrierError, Compensation, Reply, SeaOrmStore, Undone};
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DbErr,
    sea_query::{Expr, ExprTrait},
};

const PAYMENTS: &str = "example_payments";

const AUTHORIZED: &str = "authorized";
pub const CAPTURED: &str = "captured";
pub const VOIDED: &str = "voided";

#[derive(Clone)]
pub struct Payments {
    db: DatabaseConnection,
    authorizations: Barrier,
    captures: Barrier,
    failures_left: Arc<AtomicU32>,
}

impl Payments {
    pub async fn open(store: &SeaOrmStore) -> Result<Self, DbErr> {
        let db = store.connection().clone();
        let columns =
            "card VARCHAR(64) NOT NULL, cents BIGINT NOT NULL, status VARCHAR(16) NOT NULL";
        rows::create_table(&db, PAYMENTS, columns).await?;
        Ok(Self {
            db,
            authorizations: store.barrier("payments.authorize"),
            captures: store.barrier("payments.capture"),
            failures_left: Arc::default(),
        })
    }

    /// Plays an outage.
    pub fn fail_next_captures(&self, count: u32) {
        self.failures_left.store(count, Relaxed);
    }

    pub async fn authorize(
        &self,
        key: &StepKey,
        order_id: &str,
        card: &str,
        cents: u32,
    ) -> Result<String, BarrierError> {
        let request = (order_id, card, cents);
        let authorization = self.authorizations.run(key, &request, async |tx| {
            let cents = i64::from(cents).into();
            let row = [("card", card.into()), ("cents", cents), ("status", AUTHORIZED.into())];
            tx.execute(&rows::insert(PAYMENTS, order_id, row)).await?;
            Ok(Reply::Done(order_id.to_owned()))
        });
        authorization.await
    }

    pub async fn void(&self, undo: &impl Compensation) -> Result<Undone, BarrierError> {
        let voiding = self.authorizations.undo(undo, async |tx, order_id: String| {
            tx.execute(rows::update(PAYMENTS, &order_id).value("status", VOIDED)).await?;
            Ok(())
        });
        voiding.await
    }

    pub async fn capture(&self, key: &StepKey, order_id: &str) -> Result<(), BarrierError> {
        let capture = self.captures.run(key, &order_id, async |tx| {
            if self.failures_left.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
                return Err("503 Service Unavailable".into());
            }
            let mut update = rows::update(PAYMENTS, order_id);
            update.value("status", CAPTURED).and_where(Expr::col("status").eq(AUTHORIZED));
            Ok(match tx.execute(&update).await?.rows_affected() {
                0 => Reply::refused("NOT_AUTHORIZED"),
                _ => Reply::Done(()),
            })
        });
        capture.await
    }

    /// If the answer is no, the key is refused from then on.
    pub async fn was_captured(&self, key: &StepKey) -> Result<bool, BarrierError> {
        Ok(self.captures.confirm::<()>(key).await?.is_some())
    }

    pub async fn status(&self, order_id: &str) -> Result<Option<String>, DbErr> {
        rows::get(&self.db, PAYMENTS, order_id, "status").await
    }
}
