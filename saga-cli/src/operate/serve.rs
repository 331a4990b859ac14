//! `cargo saga serve`: runs the web console on a database, without the application.

use std::{env, io::Write, net::SocketAddr};

use anyhow::Context;
use clap::Args;
use saga_console::{Caller, Console, random_token};
use tokio::net::TcpListener;

use super::{
    act::OperatorName,
    database::{Database, client},
    exit::UserError,
};

/// Tokens come from the environment, because other users of the machine can read a command's flags.
const TOKENS: &str = "Tokens:
  SAGA_CONSOLE_TOKEN         an operator's, who acts under the name of --by
  SAGA_CONSOLE_VIEWER_TOKEN  a viewer's
With neither set, an operator's token is made up and printed in the address.";

#[derive(Args)]
#[command(after_help = TOKENS)]
pub struct Serve {
    /// The address to listen on. Port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:7878", value_name = "IP:PORT", value_parser = address)]
    listen: SocketAddr,
    /// Allow an address that is not loopback, because a proxy in front encrypts the traffic
    #[arg(long)]
    behind_tls: bool,
    #[command(flatten)]
    by: OperatorName,
    #[command(flatten)]
    database: Database,
}

/// Takes `7878`, `:7878` and `localhost:7878` too.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let port = text.trim_start_matches("localhost").trim_start_matches(':').parse();
    let on_loopback = port.map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
    on_loopback.or_else(|_| text.parse()).map_err(|_| "write a port, or an IP address and a port")
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        if !self.listen.ip().is_loopback() && !self.behind_tls {
            Err(UserError::Usage(format!(
                "{} is not loopback, and tokens would cross the network in the clear: \
                 use an SSH tunnel, or put a TLS proxy in front and add --behind-tls",
                self.listen
            )))?;
        }
        let viewer = env::var("SAGA_CONSOLE_VIEWER_TOKEN").ok();
        let operator = env::var("SAGA_CONSOLE_TOKEN").ok();
        let generated = (viewer.is_none() && operator.is_none()).then(random_token);
        let store = self.database.store().await?;
        let mut console = Console::new(&client(store.clone()).await?).flows(store.flows());
        if let Some(token) = operator.as_ref().or(generated.as_ref()) {
            console = console.token(Caller::operator(self.by.name()?), token);
        }
        if let Some(token) = viewer {
            console = console.token(Caller::viewer("viewer"), token);
        }
        let router = console.router().map_err(|error| UserError::Usage(error.to_string()))?;
        let listening = TcpListener::bind(self.listen).await;
        let listener = listening.with_context(|| format!("cannot listen on {}", self.listen))?;
        let token = generated.map(|token| format!("#token={token}")).unwrap_or_default();
        writeln!(std::io::stdout(), "Open http://{}/{token}", listener.local_addr()?)?;
        let interrupted = async { drop(tokio::signal::ctrl_c().await) };
        Ok(axum::serve(listener, router).with_graceful_shutdown(interrupted).await?)
    }
}
