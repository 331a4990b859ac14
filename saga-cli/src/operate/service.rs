//! `cargo saga service`: lists the services that steps call, and pauses or resumes one.

use clap::{Args, Subcommand};
use saga_core::operate::{ServiceReport, format::age};

use super::{
    act::OperatorName,
    database::Database,
    output::{Output, table},
};

#[derive(Subcommand)]
pub enum Service {
    /// List the services, with how many sagas wait for each
    List(Common),
    /// Make every step and compensation wait that calls a service
    Pause {
        /// The service, as its steps name it
        service: String,
        /// Why, for other operators
        #[arg(long, short)]
        reason: String,
        #[command(flatten)]
        by: OperatorName,
        #[command(flatten)]
        common: Common,
    },
    /// End a service's pause
    Resume {
        /// The service, as its steps name it
        service: String,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: Database,
}

impl Service {
    pub async fn run(self) -> anyhow::Result<()> {
        let (Self::List(common) | Self::Pause { common, .. } | Self::Resume { common, .. }) = &self;
        let engine = common.database.engine().await?;
        match &self {
            Self::List(_) => {}
            Self::Pause { service, reason, by, .. } => {
                engine.operator(by.name()?).pause_service(service, reason).await?;
            }
            Self::Resume { service, .. } => {
                engine.operator("resume").resume_service(service).await?
            }
        }
        let inspector = engine.inspector();
        let services = inspector.services().await?;
        let row = |service: &ServiceReport| {
            let longest = service.waiting_since.map(|since| age(inspector.now().since(since)));
            let pause = service
                .paused
                .as_ref()
                .map(|it| format!("{}, at {}: {}", it.by, it.since, it.reason));
            [
                service.name.clone(),
                service.state().to_owned(),
                service.waiting.to_string(),
                longest.unwrap_or_default(),
                pause.unwrap_or_default(),
            ]
        };
        common.output.print(&services, || match services.as_slice() {
            [] => "No step names a service.".to_owned(),
            all => table(
                Some(["SERVICE", "STATE", "WAITING", "LONGEST", "PAUSED BY"]),
                all.iter().map(row),
            ),
        })
    }
}
