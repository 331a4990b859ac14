//! Prints tables, JSON and progress.
//!
//! Control characters in stored text are escaped, so that it cannot send commands to the terminal.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use clap::Args;
use comfy_table::{ContentArrangement, presets};
use saga_core::Printable;
use serde::Serialize;

const COLUMN_GAP: u16 = 2;

#[derive(Args, Clone, Copy)]
pub struct Output {
    /// Print JSON
    #[arg(long, help_heading = None)]
    pub json: bool,
}

impl Output {
    /// Prints `value` as JSON, or else the text.
    pub fn print<T: Display>(
        self,
        value: &impl Serialize,
        text: impl FnOnce() -> T,
    ) -> anyhow::Result<()> {
        let text = if self.json { json(value)? } else { text().to_string() };
        Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
    }
}

/// Pretty JSON, in which everything that [`Printable`] would escape is escaped.
///
/// `serde_json` escapes only the characters below a space. The other control characters can occur
/// only inside strings, so replacing them in the finished text keeps it valid.
fn json(value: &impl Serialize) -> serde_json::Result<String> {
    let text = serde_json::to_string_pretty(value)?;
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter > '~' && Printable(letter.encode_utf8(&mut [0; 4])).to_string().starts_with('\\')
        {
            safe += &format!("\\u{:04x}", u32::from(letter));
        } else {
            safe.push(letter);
        }
    }
    Ok(safe)
}

/// Columns without rules, wrapped to the terminal if there is one.
pub fn table<const N: usize>(
    header: Option<[&str; N]>,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    if let Some(header) = header {
        table.set_header(header);
    }
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| Printable(&cell).to_string())));
    for column in table.column_iter_mut() {
        column.set_padding((0, COLUMN_GAP));
    }
    table.trim_fmt()
}

const TERMINAL_INTERVAL: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(1);
const ERASE_LINE: &str = "\r\x1b[K";

/// Reports progress on standard error: on one line of a terminal, or else in a new line each time.
pub struct Progress {
    last: Instant,
    terminal: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { last: Instant::now(), terminal: io::stderr().is_terminal() }
    }

    pub fn show(&mut self, text: impl FnOnce() -> String) {
        let interval = if self.terminal { TERMINAL_INTERVAL } else { LOG_INTERVAL };
        if self.last.elapsed() >= interval {
            self.last = Instant::now();
            if self.terminal { eprint!("{ERASE_LINE}{}", text()) } else { eprintln!("{}", text()) }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.terminal {
            eprint!("{ERASE_LINE}");
        }
    }
}
