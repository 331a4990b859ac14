//! The shop's orders. A row's `phase` is a semantic lock: each write says which phase it expects.

use saga_core::{SagaId, StepKey};
use saga_examples::rows;
use saga_store_seaorm::{Barrier, BarrierError, Compensation, Reply, SeaOrmStore, Undone};
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DbErr,
    sea_query::{Expr, ExprTrait, UpdateStatement},
};

const ORDERS: &str = "shop_orders";

const OPEN: &str = "open";
const LOCKED: &str = "locked";
const CLOSED: &str = "closed";

#[derive(Clone)]
pub struct Orders {
    db: DatabaseConnection,
    locks: Barrier,
    shipments: Barrier,
}

/// Matches no row unless the order is in this phase.
fn update_in(phase: &str, order_id: &str) -> UpdateStatement {
    rows::update(ORDERS, order_id).and_where(Expr::col("phase").eq(phase)).to_owned()
}

impl Orders {
    pub async fn open(store: &SeaOrmStore) -> Result<Self, DbErr> {
        let db = store.connection().clone();
        let columns = "cents BIGINT NOT NULL, phase VARCHAR(8) NOT NULL, status TEXT NOT NULL, \
            checkout VARCHAR(64), last_notice BIGINT";
        rows::create_table(&db, ORDERS, columns).await?;
        let (locks, shipments) = (store.barrier("orders.lock"), store.barrier("orders.ship"));
        Ok(Self { db, locks, shipments })
    }

    /// Creates or edits an order. Returns false if it is being checked out, or has been.
    pub async fn set_total(&self, order_id: &str, cents: u32) -> Result<bool, DbErr> {
        let cents = i64::from(cents);
        let row = [("cents", cents.into()), ("phase", OPEN.into()), ("status", "new".into())];
        let mut new = rows::insert(ORDERS, order_id, row);
        self.db.execute(new.on_conflict(rows::keep_existing())).await?;
        let edit = self.db.execute(update_in(OPEN, order_id).value("cents", cents)).await?;
        Ok(edit.rows_affected() == 1)
    }

    /// Returns the total, which nobody can change from now on.
    pub async fn lock(
        &self,
        key: &StepKey,
        order_id: &str,
        checkout: &SagaId,
    ) -> Result<u32, BarrierError> {
        let locking = self.locks.run(key, &order_id, async |tx| {
            let mut lock = update_in(OPEN, order_id);
            lock.value("phase", LOCKED).value("checkout", checkout.as_str());
            lock.value("status", "checking out").value("last_notice", 0_i64);
            if tx.execute(&lock).await?.rows_affected() == 0 {
                return Ok(Reply::refused("ORDER_NOT_OPEN"));
            }
            let cents: Option<i64> = rows::get(tx, ORDERS, order_id, "cents").await?;
            Ok(Reply::Done(cents.ok_or("the locked order is gone")?.try_into()?))
        });
        locking.await
    }

    pub async fn unlock(
        &self,
        undo: &impl Compensation,
        order_id: &str,
    ) -> Result<Undone, BarrierError> {
        let unlocking = self.locks.undo(undo, async |tx, _cents: u32| {
            tx.execute(update_in(LOCKED, order_id).value("phase", OPEN)).await?;
            Ok(())
        });
        unlocking.await
    }

    pub async fn ship(
        &self,
        key: &StepKey,
        order_id: &str,
        country: &str,
    ) -> Result<(), BarrierError> {
        let request = (order_id, country);
        let shipping = self.shipments.run(key, &request, async |tx| {
            if country.trim().eq_ignore_ascii_case("AQ") {
                return Ok(Reply::refused("COUNTRY_NOT_SERVED"));
            }
            tx.execute(update_in(LOCKED, order_id).value("phase", CLOSED)).await?;
            Ok(Reply::Done(()))
        });
        shipping.await
    }

    pub async fn was_shipped(&self, key: &StepKey) -> Result<bool, BarrierError> {
        Ok(self.shipments.confirm::<()>(key).await?.is_some())
    }

    /// Notices may repeat, and may lag behind the order's next checkout. Neither changes the row.
    pub async fn set_status(
        &self,
        order_id: &str,
        checkout: &SagaId,
        notice: u32,
        status: &str,
    ) -> Result<(), DbErr> {
        let (mut update, notice) = (rows::update(ORDERS, order_id), i64::from(notice));
        update.value("status", status).value("last_notice", notice);
        update.and_where(Expr::col("checkout").eq(checkout.as_str()));
        update.and_where(Expr::col("last_notice").lt(notice));
        self.db.execute(&update).await.map(drop)
    }

    pub async fn status(&self, order_id: &str) -> Result<Option<String>, DbErr> {
        rows::get(&self.db, ORDERS, order_id, "status").await
    }
}
