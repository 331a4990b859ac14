//! Tables, JSON and progress. Stored text cannot drive the terminal through any of them.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use clap::Args;
use comfy_table::{ContentArrangement, presets};
use saga_core::Printable;
use serde::Serialize;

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

/// JSON escapes only the controls below a space. The rest can be nowhere but in strings.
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
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Says on standard error how far long work has come: in place on a terminal, else a line at a time.
pub struct Progress {
    last: Instant,
    terminal: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { last: Instant::now(), terminal: io::stderr().is_terminal() }
    }

    pub fn show(&mut self, text: impl FnOnce() -> String) {
        if self.last.elapsed() >= Duration::from_millis(if self.terminal { 100 } else { 1000 }) {
            self.last = Instant::now();
            if self.terminal { eprint!("\r{}", text()) } else { eprintln!("{}", text()) }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.terminal {
            eprint!("\r\x1b[K");
        }
    }
}
