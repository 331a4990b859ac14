//! Stands in for a mail service that sends one mail for each key.

use std::sync::Arc;

use parking_lot::Mutex;
use saga_core::StepKey;

#[derive(Clone, Default)]
pub struct Mailer {
    sent: Arc<Mutex<Vec<Mail>>>,
}

struct Mail {
    key: StepKey,
    order_id: String,
    text: String,
}

impl Mailer {
    pub fn send(&self, key: &StepKey, order_id: &str, text: &str) {
        let mut sent = self.sent.lock();
        if sent.iter().all(|mail| mail.key != *key) {
            let (order_id, text) = (order_id.to_owned(), text.to_owned());
            sent.push(Mail { key: key.clone(), order_id, text });
        }
    }

    pub fn sent_about(&self, order_id: &str) -> Vec<String> {
        let sent = self.sent.lock();
        sent.iter().filter(|mail| mail.order_id == order_id).map(|mail| mail.text.clone()).collect()
    }
}
