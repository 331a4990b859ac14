//! Figures beside their targets, printed as a Markdown table while they come in.

use std::fmt::Display;

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

pub struct Verdicts(());

impl Verdicts {
    pub fn begin() -> Self {
        println!("\n| what | store | figure | target | |\n|---|---|--:|--:|---|");
        Self(())
    }

    pub fn row(
        &self,
        what: &str,
        store: impl Display,
        figure: f64,
        target: impl Into<Option<Target>>,
    ) {
        let verdict = |met| if met { "met" } else { "**missed**" };
        let target = match target.into() {
            Some(Target::AtLeast(least)) => format!("≥ {least} | {}", verdict(figure >= least)),
            Some(Target::AtMost(most)) => format!("≤ {most} | {}", verdict(figure <= most)),
            None => " | ".to_owned(),
        };
        let decimals = if figure < 100.0 { 2 } else { 0 };
        println!("| {what} | {store} | {figure:.decimals$} | {target} |");
    }
}
