//! `cargo saga keys`: makes a key, says which are in use, and re-encrypts.

use std::io::{Write, stdout};

use anyhow::bail;
use clap::{Args, Subcommand};
use saga_store_seaorm::{KeyUsage, Keyring, Keys as _, Reencryption};

use super::{
    database::{Database, keyring},
    exit::UserError,
    output::{Output, Progress, table},
};

#[derive(Subcommand)]
pub enum Keys {
    /// Print a new random key, as SAGA_KEYS takes it
    New {
        /// Such as k1, or acme/k1 for the tenant acme
        name: String,
    },
    /// Say which keys the stored data still needs
    List(List),
    /// Encrypt all stored data with the first key in SAGA_KEYS, while the application runs
    Reencrypt(Reencrypt),
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: Database,
}

#[derive(Args)]
pub struct Reencrypt {
    /// Confirm that every process of the application has the first key
    #[arg(long, short)]
    yes: bool,
    /// Also encrypt rows in clear that came after the last re-encryption, and so may be forged
    #[arg(long)]
    trust_clear_rows: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: Database,
}

impl Keys {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::New { name } => {
                let key = Keyring::generate(name.trim())
                    .map_err(|why| UserError::Usage(why.to_string()))?;
                Ok(writeln!(stdout(), "{key}")?)
            }
            Self::List(list) => list.run().await,
            Self::Reencrypt(reencrypt) => reencrypt.run().await,
        }
    }
}

impl List {
    async fn run(self) -> anyhow::Result<()> {
        let usage = self.database.store().await?.key_usage().await?;
        self.output.print(&usage, || describe(&usage))
    }
}

fn describe(usage: &KeyUsage) -> String {
    if !usage.is_encrypted {
        return format!("The store is not encrypted. It has {} values in clear.", usage.clear);
    }
    let row = |(name, values): (&String, &u64)| {
        let unreadable = usage.unreadable.get(name).copied().unwrap_or(0);
        [name.clone(), values.to_string(), (values - unreadable).to_string()]
    };
    let table =
        table(Some(["KEY", "VALUES", "READABLE WITH SAGA_KEYS"]), usage.keys.iter().map(row));
    match usage.clear {
        0 => format!("{table}\n\nNothing is in clear."),
        clear => {
            format!("{table}\n\n{clear} values are in clear: run `cargo saga keys reencrypt`.")
        }
    }
}

impl Reencrypt {
    async fn run(self) -> anyhow::Result<()> {
        let Some(first) = keyring()?.and_then(|keys| keys.current(None)) else {
            return Err(UserError::Usage(
                "set SAGA_KEYS; `cargo saga keys new k1` makes a key".into(),
            )
            .into());
        };
        if !self.yes {
            Err(UserError::Usage(format!(
                "afterwards, a process without the key `{}` can run no saga: add --yes to go ahead",
                first.name()
            )))?;
        }
        let store = self.database.store().await?;
        let mut progress = Progress::new();
        let show = |done: &Reencryption| {
            let Reencryption { table, checked, rewritten, .. } = done;
            progress
                .show(|| format!("{table}: checked {checked} values, re-encrypted {rewritten}"));
        };
        let done = match self.trust_clear_rows {
            true => store.reencrypt_trusting_clear_rows(show).await?,
            false => store.reencrypt(show).await?,
        };
        drop(progress);
        self.output.print(&done, || {
            format!("Re-encrypted {} of {} values.", done.rewritten, done.checked)
        })?;
        if !done.skipped.is_empty() {
            let reasons = done.skipped.iter().map(|(why, values)| format!("\n  {values} in {why}"));
            bail!("some values stay as they were:{}", String::from_iter(reasons));
        }
        Ok(())
    }
}
