//! Walking through every saga that matches a filter.

use std::time::Duration;

use crate::{
    engine::{error::Error, node::Node},
    store::{Row, filter::Filter},
};

const PAGE: usize = 500;

pub(super) struct Pages<'a> {
    node: &'a Node,
    filter: Filter,
    is_over: bool,
}

impl<'a> Pages<'a> {
    /// Oldest first. Sagas that start meanwhile are left out, so the walk ends.
    pub fn new(node: &'a Node, filter: Filter) -> Self {
        let mut filter = Filter { oldest_first: true, after: None, limit: PAGE, ..filter };
        filter.created_before.get_or_insert(node.clock.now() + Duration::from_millis(1));
        Self { node, filter, is_over: false }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Row>>, Error> {
        if self.is_over {
            return Ok(None);
        }
        let page = self.node.list(&self.filter).await?;
        let Some(last) = page.last() else { return Ok(None) };
        self.is_over = page.len() < PAGE;
        self.filter.after = Some((last.identity.created_at, last.id.clone()));
        Ok(Some(page))
    }
}
