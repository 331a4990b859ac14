//! Deletes a place whose saga can no longer leave it, because its journal is damaged or purged.

use std::sync::Arc;

use super::unreadable;
use crate::{
    engine::{error::Error, journal::Journal, node::Node},
    store::{Place, Write},
};

/// `loaded` is the place's saga, read after the place was.
pub(super) async fn delete_if_abandoned(
    node: &Node,
    place: Place,
    loaded: Result<Arc<Journal>, Error>,
) -> Option<()> {
    let is_abandoned = match loaded {
        // A damaged saga may have had effects, so it keeps its lock until a person has closed it.
        Ok(journal) => {
            let saga = &journal.instance;
            journal.is_salvaged
                && saga.head >= place.seq
                && !saga.places().contains(&place)
                && (!place.holds() || saga.status().is_finished())
        }
        Err(Error::Corrupt { reason, .. }) if !place.holds() => {
            unreadable::park(node, &place.saga_id, reason).await.is_some()
        }
        // Otherwise a failover has lost it, and its node may store it again.
        Err(Error::NotFound(_)) => place.since < node.journals.purged_before().await.ok()?,
        Err(Error::Erased(_)) => true,
        Err(_) => false,
    };
    if is_abandoned {
        let queue = place.queue.clone();
        let write = Write { old_places: vec![place], ..Write::default() };
        node.journals.commit(Arc::new(write)).await.ok()?;
        node.note_queue(&queue);
    }
    Some(())
}
