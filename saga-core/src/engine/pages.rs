//! Walking through every saga that matches a filter.

use std::time::Duration;

use super::{error::Error, node::Node};
use crate::store::{Row, query::Filter};

pub(super) struct Pages<'a> {
    node: &'a Node,
    filter: Filter,
}

impl Node {
    /// Oldest first. Sagas that start meanwhile are left out, so the walk ends.
    pub fn pages(&self, filter: Filter) -> Pages<'_> {
        let mut filter = Filter { oldest_first: true, after: None, limit: 500, ..filter };
        filter.created_before.get_or_insert(self.clock.now() + Duration::from_millis(1));
        Pages { node: self, filter }
    }
}

impl Pages<'_> {
    pub async fn next(&mut self) -> Result<Option<Vec<Row>>, Error> {
        let page = self.node.patiently(self.node.store.list(&self.filter)).await?;
        let Some(last) = page.last() else { return Ok(None) };
        self.filter.after = Some((last.identity.created_at, last.id.clone()));
        Ok(Some(page))
    }
}
