//! The rows that one commit writes.

pub struct Instance {
    pub id: i64,
    pub key: String,
    pub status: &'static str,
}

pub struct Entry {
    pub saga: i64,
    pub position: i32,
    pub event: &'static str,
    pub state: String,
}

pub enum Write {
    Start(Instance),
    Append(Entry),
    Finish(Instance),
}

/// Holds at most one write a saga, since each saga awaits its last; so order does not matter.
#[derive(Default)]
pub struct Batch {
    pub started: Vec<Instance>,
    pub entries: Vec<Entry>,
    pub finished: Vec<Instance>,
}

impl Batch {
    pub fn push(&mut self, write: Write) {
        match write {
            Write::Start(instance) => self.started.push(instance),
            Write::Append(entry) => self.entries.push(entry),
            Write::Finish(instance) => self.finished.push(instance),
        }
    }
}
