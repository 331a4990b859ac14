use saga_core::StepKey;
use saga_examples::rows;
use saga_store_seaorm::{Barrier, BarrierError, Compensation, Reply, SeaOrmStore, Undone};
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DbErr,
    sea_query::{Expr, ExprTrait, UpdateStatement},
};
use serde::{Deserialize, Serialize};

const STOCK: &str = "example_stock";
const RESERVATIONS: &str = "example_reservations";

pub const RESERVED: &str = "reserved";
pub const RELEASED: &str = "released";

#[derive(Clone)]
pub struct Stock {
    db: DatabaseConnection,
    reservations: Barrier,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Reservation {
    order_id: String,
    item: String,
    quantity: i64,
}

impl Stock {
    pub async fn open(store: &SeaOrmStore) -> Result<Self, DbErr> {
        let db = store.connection().clone();
        rows::create_table(&db, STOCK, "available BIGINT NOT NULL").await?;
        rows::create_table(&db, RESERVATIONS, "status VARCHAR(16) NOT NULL").await?;
        Ok(Self { db, reservations: store.barrier("stock.reserve") })
    }

    pub async fn deliver(&self, item: &str, quantity: u32) -> Result<(), DbErr> {
        let mut shelf = rows::insert(STOCK, item, [("available", 0_i64.into())]);
        self.db.execute(shelf.on_conflict(rows::keep_existing())).await?;
        self.db.execute(&add(item, quantity.into())).await.map(drop)
    }

    pub async fn reserve(
        &self,
        key: &StepKey,
        order_id: &str,
        item: &str,
        quantity: u32,
    ) -> Result<Reservation, BarrierError> {
        let quantity = i64::from(quantity);
        let wanted = Reservation { order_id: order_id.to_owned(), item: item.to_owned(), quantity };
        let reservation = self.reservations.run(key, &wanted, async |tx| {
            let mut take = add(item, -quantity);
            take.and_where(Expr::col("available").gte(quantity));
            if tx.execute(&take).await?.rows_affected() == 0 {
                return Ok(Reply::refused("OUT_OF_STOCK"));
            }
            let row = [("status", RESERVED.into())];
            tx.execute(&rows::insert(RESERVATIONS, order_id, row)).await?;
            Ok(Reply::Done(wanted.clone()))
        });
        reservation.await
    }

    pub async fn release(&self, undo: &impl Compensation) -> Result<Undone, BarrierError> {
        let release = self.reservations.undo(undo, async |tx, taken: Reservation| {
            tx.execute(&add(&taken.item, taken.quantity)).await?;
            tx.execute(rows::update(RESERVATIONS, &taken.order_id).value("status", RELEASED))
                .await?;
            Ok(())
        });
        release.await
    }

    pub async fn status(&self, order_id: &str) -> Result<Option<String>, DbErr> {
        rows::get(&self.db, RESERVATIONS, order_id, "status").await
    }

    #[cfg(test)]
    pub async fn available(&self, item: &str) -> Result<Option<i64>, DbErr> {
        rows::get(&self.db, STOCK, item, "available").await
    }
}

fn add(item: &str, quantity: i64) -> UpdateStatement {
    rows::update(STOCK, item).value("available", Expr::col("available").add(quantity)).to_owned()
}
