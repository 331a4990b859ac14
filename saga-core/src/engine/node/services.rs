//! The records in the store through which nodes share a service's rate and pause, and the names of
//! secret fields.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};

use super::Node;
use crate::{
    engine::{
        admission::{Service, has_stepped_back},
        error::Error,
    },
    model::{
        Name, json, random,
        secrets::{SECRETS_RECORD, SecretNames},
        service::{PAUSE_RECORD, RATE_RECORD, Reservations, ServicePause},
    },
    store::{ServiceRecord, StoreError},
};

const NANOS_PER_MILLI: i64 = 1_000_000;

/// A damaged record counts as none, and the next write replaces it.
fn decode<T: DeserializeOwned + Default>(record: &ServiceRecord) -> T {
    json::decode(&record.body).unwrap_or_default()
}

fn pauses(records: &[ServiceRecord]) -> BTreeMap<Name, ServicePause> {
    let pause = |record: &ServiceRecord| {
        Some((record.name.strip_prefix(PAUSE_RECORD)?.into(), decode::<Option<_>>(record)?))
    };
    records.iter().filter_map(pause).collect()
}

impl Node {
    pub(crate) async fn paused_services(&self) -> Result<BTreeMap<Name, ServicePause>, Error> {
        Ok(pauses(&self.call_store(self.store.services()).await?))
    }

    /// Learns which of this node's services are paused.
    pub(in crate::engine) async fn refresh_services(&self) -> Result<(), Error> {
        if !self.catalog.services.is_empty() {
            let paused = self.paused_services().await?;
            for service in &self.catalog.services {
                service.set_paused(paused.contains_key(&service.name));
            }
        }
        Ok(())
    }

    pub(crate) async fn set_service_pause(
        &self,
        name: &Name,
        pause: Option<ServicePause>,
    ) -> Result<(), StoreError> {
        let set = |stored: &mut Option<ServicePause>| stored.clone_from(&pause);
        self.update_record(format!("{PAUSE_RECORD}{name}"), set).await?;
        self.catalog.service(name).inspect(|service| service.set_paused(pause.is_some()));
        Ok(())
    }

    /// What any release on this store has marked as secret. `None` if the record is damaged.
    pub(crate) async fn stored_secret_names(&self) -> Result<Option<SecretNames>, Error> {
        let records = self.call_store(self.store.services()).await?;
        Ok(match records.iter().find(|it| it.name == *SECRETS_RECORD) {
            Some(record) => json::decode(&record.body).ok(),
            None => Some(SecretNames::default()),
        })
    }

    /// Adds to the stored names. None is ever removed, since old data may still have it.
    pub(in crate::engine) async fn store_secret_names(
        &self,
        names: &SecretNames,
    ) -> Result<(), Error> {
        // An engine with no sagas, such as a console's, may be on a read-only server.
        let is_reader = self.catalog.registered().next().is_none();
        // A damaged record is left for a person, since replacing it would lose its names.
        if names.is_empty()
            || is_reader
            || self.stored_secret_names().await?.is_none_or(|it| it.includes(names))
        {
            return Ok(());
        }
        let add = |stored: &mut SecretNames| stored.add(names);
        self.call_store(self.update_record(SECRETS_RECORD.to_owned(), add)).await
    }

    /// Changes a record, starting again whenever another node was first.
    async fn update_record<R: Serialize + DeserializeOwned + Default, T>(
        &self,
        name: String,
        change: impl Fn(&mut R) -> T,
    ) -> Result<T, StoreError> {
        loop {
            let stored = self.store.services().await?.into_iter().find(|it| it.name == *name);
            let mut body = stored.as_ref().map(decode).unwrap_or_default();
            let answer = change(&mut body);
            let record =
                ServiceRecord::new(name.as_str().into(), random::value(), json::encode(&body));
            if self.store.put_service(&record, stored.map(|it| it.version)).await? {
                return Ok(answer);
            }
        }
    }

    /// Waits until the service's rate, if it has one, allows an attempt.
    pub(in crate::engine) async fn turn_at(&self, service: &Service) {
        let Some(rate) = &service.rate else { return };
        let now = || self.clock.now().as_millis().saturating_mul(NANOS_PER_MILLI);
        let reserve = |earliest: i64, length: i64| {
            let take = move |taken: &mut Reservations| {
                let is_void = has_stepped_back(taken.changed_at, now());
                let begins = if is_void { earliest } else { taken.free_from.max(earliest) };
                *taken =
                    Reservations { free_from: begins.saturating_add(length), changed_at: now() };
                begins
            };
            let record = || format!("{RATE_RECORD}{}", service.name);
            self.retry(&self.rate_outage, move || self.update_record(record(), take))
        };
        rate.turn(now, reserve).await;
    }
}
