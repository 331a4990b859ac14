//! Asks for the locks of the step that is due.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{
    call::panic_message,
    state::{Driver, Lost},
};
use crate::{
    engine::error::Error,
    model::{
        Name,
        entry::Change,
        queue::{MAX_LOCK_NAME, MAX_LOCK_NAMES, Queue},
    },
};

impl Driver<'_> {
    /// Takes them if nobody has or awaits any, and otherwise joins their queues.
    pub(super) async fn request_locks(&mut self) -> Result<(), Lost> {
        let saga = &self.journal.instance;
        let state = match self.node.journals.state(&self.journal, saga.state).await {
            Ok(state) => state,
            Err(error) => return self.decline_or_drop(error).await,
        };
        if saga.state < self.first_own_entry
            && let Err(reason) = self.definition.read_state(&state)
        {
            return self.decline(reason).await;
        }
        let names = match self.lock_names(&state) {
            Ok(names) => names,
            Err(why) => {
                return self.stop_for_person(format!("its lock cannot be taken: {why}")).await;
            }
        };
        let queues: Vec<_> = names.iter().map(|name| Queue::Lock(name.clone()).key()).collect();
        let granted = self.node.journals.first_places(&queues).await?.iter().all(Option::is_none);
        self.commit(Change::LockRequested { names, granted }).await
    }

    fn lock_names(&self, state: &[u8]) -> Result<Vec<Name>, String> {
        let saga = &self.journal.instance;
        let step = saga.visit().and_then(|visit| self.definition.step(&visit.step));
        let name_them = step.and_then(|step| step.bound.lock.as_ref()).ok_or("it has none")?;
        let loaded = self.typed_state.as_ref().filter(|(seq, _)| *seq == saga.state);
        let named =
            catch_unwind(AssertUnwindSafe(|| name_them(state, loaded.map(|(_, it)| &**it as _))));
        let named = named.map_err(|panic| panic_message(&*panic).to_owned())?;
        let mut names = named.map_err(|error| format!("the state does not load: {error}"))?;
        names.sort();
        names.dedup();
        if names.len() > MAX_LOCK_NAMES {
            return Err(format!("it has {} names, and the limit is {MAX_LOCK_NAMES}", names.len()));
        }
        let check = |name: String| match Error::check_text("name", &name, MAX_LOCK_NAME) {
            Ok(()) => Ok(name.into()),
            Err(why) => Err(why.to_string()),
        };
        names.into_iter().map(check).collect()
    }
}
