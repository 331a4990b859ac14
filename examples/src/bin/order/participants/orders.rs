use saga_core::StepKey;
use saga_examples::rows;
use saga_store_seaorm::{Barrier, BarrierError, Compensation, Reply, SeaOrmStore, Undone};
use sea_orm::{ConnectionTrait, DatabaseConnection, DbErr};

const ORDERS: &str = "example_orders";

pub const PLACED: &str = "placed";
pub const CANCELLED: &str = "cancelled";

#[derive(Clone)]
pub struct Orders {
    db: DatabaseConnection,
    creations: Barrier,
}

impl Orders {
    pub async fn open(store: &SeaOrmStore) -> Result<Self, DbErr> {
        let db = store.connection().clone();
        let columns = "customer VARCHAR(64) NOT NULL, status VARCHAR(16) NOT NULL";
        rows::create_table(&db, ORDERS, columns).await?;
        Ok(Self { db, creations: store.barrier("orders.create") })
    }

    pub async fn create(
        &self,
        key: &StepKey,
        order_id: &str,
        customer: &str,
    ) -> Result<String, BarrierError> {
        let creation = self.creations.run(key, &order_id, async |tx| {
            let row = [("customer", customer.into()), ("status", PLACED.into())];
            tx.execute(&rows::insert(ORDERS, order_id, row)).await?;
            // The barrier keeps this value, and hands it to the undo.
            Ok(Reply::Done(order_id.to_owned()))
        });
        creation.await
    }

    pub async fn cancel(&self, undo: &impl Compensation) -> Result<Undone, BarrierError> {
        let cancellation = self.creations.undo(undo, async |tx, order_id: String| {
            tx.execute(rows::update(ORDERS, &order_id).value("status", CANCELLED)).await?;
            Ok(())
        });
        cancellation.await
    }

    pub async fn status(&self, order_id: &str) -> Result<Option<String>, DbErr> {
        rows::get(&self.db, ORDERS, order_id, "status").await
    }
}
