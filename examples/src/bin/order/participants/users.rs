use saga_examples::rows;
use saga_store_seaorm::SeaOrmStore;
use sea_orm::{ConnectionTrait, DatabaseConnection, DbErr};

const USERS: &str = "example_users";

#[derive(Clone)]
pub struct Users {
    db: DatabaseConnection,
}

impl Users {
    pub async fn open(store: &SeaOrmStore) -> Result<Self, DbErr> {
        let db = store.connection().clone();
        rows::create_table(&db, USERS, "card VARCHAR(64) NOT NULL").await?;
        let mut ada = rows::insert(USERS, "ada", [("card", "card-4242".into())]);
        db.execute(ada.on_conflict(rows::keep_existing())).await?;
        Ok(Self { db })
    }

    pub async fn card(&self, customer: &str) -> Result<Option<String>, DbErr> {
        rows::get(&self.db, USERS, customer, "card").await
    }
}
