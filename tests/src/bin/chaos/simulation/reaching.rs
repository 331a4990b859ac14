//! Parcels, whose signals and callbacks race with time-outs, cancels, holds and every fault.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use saga_core::{Delivery, Engine, Error, Run, Status, operate::Filter, prelude::Reach};
use saga_tests::delivery::{
    Authorize, CALL, ChangeAddress, Deliver, Parcel, Review, WAIT, approved,
};
use tokio::time::{sleep, timeout};

use super::{
    calls::{hold, reach, unless_refused},
    nodes::Cluster,
};

/// The names of its sagas: the parcels, and the callbacks that wait for one.
pub const NAMES: [&str; 2] = ["deliver", "unclaimed-callback"];
const ADDRESSES: [&str; 2] = ["work", "hotel"];

/// What the senders of each parcel were told.
#[derive(Default)]
pub struct Senders(RefCell<BTreeMap<String, Told>>);

struct Told {
    /// Each callback is sent twice, with its note as the delivery id.
    callbacks: [(&'static str, [Option<Delivery>; 2]); 2],
    /// Whether the signal with each address was applied, twice.
    signals: [[bool; 2]; 2],
}

/// Near a start, near a time-out, or at any time.
fn moment(random: &mut StdRng) -> Duration {
    let near = CALL.mul_f64(random.random_range(0.0..12.0));
    match random.random_range(0..4) {
        0 | 1 => near,
        2 => WAIT + near,
        _ => WAIT.mul_f64(random.random_range(0.0..2.0)),
    }
}

impl Senders {
    pub async fn send(&self, cluster: &Cluster, number: u64, seed: u64) {
        let (random, key) = (&RefCell::new(StdRng::seed_from_u64(seed)), &format!("pi-{number}"));
        let wait = || sleep(moment(&mut random.borrow_mut()));
        let one_in = |count| random.borrow_mut().random_ratio(1, count);
        let parcel = Parcel { is_trusted: one_in(2), is_patient: false, ..Parcel::new(key) };
        let start = async {
            sleep(3 * CALL).await;
            let start = async |engine: Engine| engine.start::<Deliver>(key, parcel.clone()).await;
            cluster.call_until_answered(start).await;
        };
        let bank = async || {
            wait().await;
            let send = async |engine: Engine| {
                engine
                    .resume_correlated::<Authorize>(key, approved("bank"))
                    .delivery_id("bank")
                    .await
            };
            Some(cluster.call_until_answered(send).await)
        };
        let analyst = async || {
            wait().await;
            let send = async |_, run: Run<Deliver>| {
                run.resume::<Review>(approved("analyst")).delivery_id("analyst").await
            };
            reach(cluster, key, send).await
        };
        let signal = async |address: &str| {
            wait().await;
            let send = async |engine, run: Run<Deliver>| {
                let signal = run.signal(ChangeAddress(address.to_owned())).delivery_id(address);
                match timeout(WAIT, signal).await {
                    Ok(Err(Error::SignalRejected(_) | Error::Refused(_))) => Ok(false),
                    Ok(applied) => applied.map(|()| true),
                    // A failover may have lost the end of a hold.
                    Err(_) => {
                        hold(&engine, run.id(), Duration::ZERO).await.and(Err(Error::Unconfirmed))
                    }
                }
            };
            reach(cluster, key, send).await
        };
        let twice = async |address| {
            let (first, second) = tokio::join!(signal(address), signal(address));
            [first.or(second), second.or(first)].map(Option::unwrap_or_default)
        };
        let cancel = async {
            wait().await;
            let cancel = async |engine: Engine, run: Run<Deliver>| {
                unless_refused(engine.cancel(run.id(), "the buyer left").await)
            };
            if one_in(4) {
                reach(cluster, key, cancel).await;
            }
        };
        let hold = async {
            wait().await;
            let duration = moment(&mut random.borrow_mut()) / 4;
            let hold = async |engine, run: Run<Deliver>| hold(&engine, run.id(), duration).await;
            if one_in(4) {
                reach(cluster, key, hold).await;
            }
        };
        let [work, hotel] = ADDRESSES.map(twice);
        let (.., a, b, c, d, work, hotel) =
            tokio::join!(start, cancel, hold, bank(), bank(), analyst(), analyst(), work, hotel);
        let callbacks = [("bank", [a, b]), ("analyst", [c, d])];
        self.0.borrow_mut().insert(key.clone(), Told { callbacks, signals: [work, hotel] });
    }

    /// Judges each parcel once it has ended, and then clears what waits for a person.
    pub async fn audit(
        self,
        client: &Engine,
        has_lost_commits: bool,
    ) -> Result<Vec<String>, Error> {
        let (operator, mut violations) = (client.operator("ops"), Vec::new());
        for (key, told) in self.0.into_inner() {
            let run = client.find::<Deliver>(&key).await?;
            if let Some(run) = &run {
                while client.inspector().report(run.id()).await?.held_by.is_some() {
                    hold(client, run.id(), Duration::ZERO).await?;
                }
                run.wait().await?;
            }
            let mut is_still_kept = false;
            for kept in client.inspector().list(&Filter::field("correlation_id", &key)).await? {
                if !kept.status.is_finished() {
                    unless_refused(client.cancel(&kept.id, "it has waited enough").await)?;
                }
                let status =
                    async || client.inspector().report(&kept.id).await.map(|it| it.summary.status);
                while !status().await?.is_finished() {
                    sleep(CALL).await;
                }
                is_still_kept |= status().await? != Status::Succeeded;
            }
            let Some(run) = run else { continue };
            let unanswered = client.inspector().report(run.id()).await?.unanswered;
            let parcel = run.wait().await?.into_state();
            let untruths = told.untruths(&parcel, &unanswered, is_still_kept);
            if !has_lost_commits {
                violations.extend(untruths.iter().map(|what| format!("reaching: {key}: {what}")));
            }
            if !unanswered.is_empty() {
                operator.dismiss(run.id(), "it has been seen").await?;
            }
        }
        Ok(violations)
    }
}

impl Told {
    fn untruths(&self, parcel: &Parcel, unanswered: &[String], is_still_kept: bool) -> Vec<String> {
        let count = |all: &[String], text| all.iter().filter(|it| it.contains(text)).count();
        let mut untruths = Vec::new();
        for (address, answers) in ADDRESSES.into_iter().zip(self.signals) {
            let applied = count(&parcel.addresses, address);
            if answers.iter().any(|was_applied| usize::from(*was_applied) != applied) {
                untruths.push(format!("{address} was applied {applied} times; told {answers:?}"));
            }
        }
        for (note, answers) in self.callbacks {
            let (taken, reported) = (count(&parcel.notes, note), count(unanswered, note));
            let is_waiting = note == "bank" && is_still_kept && taken + reported == 0;
            let is_true = |answer: &Delivery| match answer {
                Delivery::Stale => (taken, reported) == (0, 1),
                // Its step's time-out may be running already.
                Delivery::Accepted => taken + reported == 1,
                Delivery::Kept | Delivery::Duplicate => taken + reported == 1 || is_waiting,
                _ => false,
            };
            if !answers.iter().flatten().all(is_true) {
                untruths
                    .push(format!("{note}: {taken} taken, {reported} reported; told {answers:?}"));
            }
        }
        untruths
    }
}
