//! `cargo saga flows`: lists the choreographed flows that have stalled, or prints the events of one.

use clap::Args;
use saga_core::{
    Printable,
    operate::{Capped, FlowEvent, FlowInspector, FlowSummary, format::age, parse_age},
};

use super::{
    database::{Database, client},
    exit::UserError,
    output::{Output, table},
};

#[derive(Args)]
pub struct Flows {
    /// Show the events of the flow with this id or business key
    #[arg(value_name = "ID_OR_KEY", conflicts_with = "quiet_for")]
    text: Option<String>,
    /// List the unfinished flows that have had no event for this long
    #[arg(long, default_value_t = age(FlowInspector::DEFAULT_QUIET_FOR), value_name = "AGE")]
    quiet_for: String,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: Database,
}

impl Flows {
    pub async fn run(self) -> anyhow::Result<()> {
        let quiet_for = parse_age(&self.quiet_for)?;
        let store = self.database.store().await?;
        let flows = FlowInspector::new(store.flows());
        let Some(text) = &self.text else {
            let stalled = flows.stalled(quiet_for).await.map_err(anyhow::Error::from_boxed)?;
            return self.output.print(&stalled, || match stalled.items.as_slice() {
                [] => "No flow has stalled.".to_owned(),
                _ => flow_table(&stalled),
            });
        };
        let found = flows.lookup(text).await.map_err(anyhow::Error::from_boxed)?;
        let text = Printable(text);
        let flow = match found.items.as_slice() {
            [] => Err(UserError::NotFound(format!("no flow has the id or business key `{text}`")))?,
            [only] => only,
            _ => Err(UserError::Usage(format!(
                "several flows have the business key `{text}`: give an id\n{}",
                flow_table(&found)
            )))?,
        };
        let mut events =
            flows.events(&flow.last.saga_id).await.map_err(anyhow::Error::from_boxed)?;
        client(store).await?.inspector().hide_secrets(&mut events.items).await?;
        let row = |record: &FlowEvent| {
            [record.at.to_string(), record.service.clone(), record.event.name().to_owned()]
        };
        self.output.print(&events, || {
            let timeline = capped_table(["TIME", "SERVICE", "EVENT"], &events, row);
            format!("{}\n\n{timeline}", flow_table(&found))
        })
    }
}

fn flow_table(flows: &Capped<FlowSummary>) -> String {
    capped_table(["KEY", "STATUS", "FLOW", "LAST EVENT", "AT", "ID"], flows, |flow| {
        [
            flow.last.business_key.clone(),
            if flow.finished { "FINISHED" } else { "UNFINISHED" }.to_owned(),
            flow.last.flow.clone(),
            flow.last.event.name().to_owned(),
            flow.updated_at.to_string(),
            flow.last.saga_id.to_string(),
        ]
    })
}

fn capped_table<T, const N: usize>(
    header: [&str; N],
    list: &Capped<T>,
    row: impl Fn(&T) -> [String; N],
) -> String {
    let table = table(Some(header), list.items.iter().map(row));
    if list.more { format!("{table}\n(only the first {})", list.items.len()) } else { table }
}
