//! The participants. They run no engine, and need not care how often a request comes.

use saga_core::{BoxError, Envelope};
use saga_examples::{
    ledger,
    services::{SOLD_OUT, TOO_HEAVY},
};
use saga_store_seaorm::{Participant, Reply, SetAside};
use sea_orm::DatabaseTransaction;

pub struct Stock;

impl Participant for Stock {
    const SUBJECT: &str = "stock.reserve";
    type Request = String;
    type Output = ();

    async fn apply(
        &self,
        transaction: &DatabaseTransaction,
        call: &Envelope,
        item: String,
    ) -> Result<Reply<()>, BoxError> {
        if item == SOLD_OUT {
            return Ok(Reply::refused("OUT_OF_STOCK"));
        }
        ledger::post(transaction, &call.business_key, "reserved").await?;
        Ok(Reply::Done(()))
    }

    async fn undo(
        &self,
        transaction: &DatabaseTransaction,
        call: &Envelope,
        (): (),
    ) -> Result<(), BoxError> {
        Ok(ledger::post(transaction, &call.business_key, "released").await?)
    }
}

pub struct Carrier;

impl Participant for Carrier {
    const SUBJECT: &str = "carrier.pickup";
    type Request = String;
    type Output = ();

    async fn apply(
        &self,
        transaction: &DatabaseTransaction,
        call: &Envelope,
        item: String,
    ) -> Result<Reply<()>, BoxError> {
        if item == TOO_HEAVY {
            return Ok(Reply::refused("TOO_HEAVY"));
        }
        ledger::post(transaction, &call.business_key, "shipped").await?;
        Ok(Reply::Done(()))
    }

    async fn undo(&self, _: &DatabaseTransaction, _: &Envelope, (): ()) -> Result<(), BoxError> {
        Err(SetAside::because("a parcel that has left cannot be called back"))
    }
}
