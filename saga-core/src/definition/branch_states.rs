//! The typed forms in which a fork gives its branches their states, and a join gets their results.

use bytes::Bytes;

use super::state::{self, SagaState};
use crate::model::{failure::Failure, json::JsonError};

/// A branch's stored state or, for one that was dropped, its failure if the join is told that.
pub(crate) type StoredBranch = Result<Bytes, Option<Failure>>;

/// All the branches of a fork: a tuple, or a `Vec` for `fork_each`, or the winner among those.
pub trait BranchStates: Sized {
    #[doc(hidden)]
    fn store(&self) -> Result<Vec<StoredBranch>, JsonError>;
    #[doc(hidden)]
    fn load(branches: &[StoredBranch]) -> Result<Self, JsonError>;
}

/// One branch: its state, a `Result` of that with `wait = settled`, or an `Option` with `wait = first`.
pub trait BranchState: Sized {
    #[doc(hidden)]
    fn store_one(&self) -> Result<StoredBranch, JsonError>;
    #[doc(hidden)]
    fn load_one(branch: &StoredBranch) -> Result<Self, JsonError>;
}

fn missing() -> JsonError {
    JsonError("the fork has no such branch that has succeeded".to_owned())
}

#[diagnostic::do_not_recommend]
impl<S: SagaState> BranchState for S {
    fn store_one(&self) -> Result<StoredBranch, JsonError> {
        Ok(Ok(state::store::<S>(self, 0)?.0))
    }

    fn load_one(branch: &StoredBranch) -> Result<Self, JsonError> {
        state::load(branch.as_ref().map_err(|_| missing())?)
    }
}

#[diagnostic::do_not_recommend]
impl<S: SagaState> BranchState for Result<S, Failure> {
    fn store_one(&self) -> Result<StoredBranch, JsonError> {
        self.as_ref().map_or_else(|failure| Ok(Err(Some(failure.clone()))), S::store_one)
    }

    fn load_one(branch: &StoredBranch) -> Result<Self, JsonError> {
        match branch {
            Err(Some(failure)) => Ok(Err(failure.clone())),
            other => S::load_one(other).map(Ok),
        }
    }
}

#[diagnostic::do_not_recommend]
impl<S: SagaState> BranchState for Option<S> {
    fn store_one(&self) -> Result<StoredBranch, JsonError> {
        self.as_ref().map_or(Ok(Err(None)), S::store_one)
    }

    fn load_one(branch: &StoredBranch) -> Result<Self, JsonError> {
        branch.as_ref().ok().map(|state| state::load(state)).transpose()
    }
}

/// The winner of a `fork_each`.
#[diagnostic::do_not_recommend]
impl<S: SagaState> BranchStates for S {
    fn store(&self) -> Result<Vec<StoredBranch>, JsonError> {
        Ok(vec![self.store_one()?])
    }

    fn load(branches: &[StoredBranch]) -> Result<Self, JsonError> {
        S::load_one(branches.iter().find(|branch| branch.is_ok()).ok_or_else(missing)?)
    }
}

impl<T: BranchState> BranchStates for Vec<T> {
    fn store(&self) -> Result<Vec<StoredBranch>, JsonError> {
        self.iter().map(T::store_one).collect()
    }

    fn load(branches: &[StoredBranch]) -> Result<Self, JsonError> {
        branches.iter().map(T::load_one).collect()
    }
}

macro_rules! tuples {
    ($(($($branch:ident $index:tt),+))*) => {$(
        impl<$($branch: BranchState),+> BranchStates for ($($branch,)+) {
            fn store(&self) -> Result<Vec<StoredBranch>, JsonError> {
                Ok(vec![$(self.$index.store_one()?),+])
            }

            fn load(branches: &[StoredBranch]) -> Result<Self, JsonError> {
                Ok(($($branch::load_one(branches.get($index).ok_or_else(missing)?)?,)+))
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
