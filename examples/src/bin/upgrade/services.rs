//! The participants.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use saga_core::ResumeToken;
use saga_examples::Supplier;
use serde::{Deserialize, Serialize};

#[derive(Default)]
pub struct Services {
    pub stock: Supplier,
    pub approvals: Approvals,
    pub payments: Supplier,
}

/// Stands in for the managers' inbox: a token for each order that waits.
#[derive(Clone, Default)]
pub struct Approvals(Arc<Mutex<HashMap<String, ResumeToken>>>);

impl Approvals {
    pub fn ask(&self, business_key: &str, token: ResumeToken) {
        self.0.lock().insert(business_key.to_owned(), token);
    }

    pub fn token(&self, business_key: &str) -> Option<ResumeToken> {
        self.0.lock().get(business_key).cloned()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Approval {
    pub granted: bool,
}
