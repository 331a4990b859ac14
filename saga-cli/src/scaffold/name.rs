//! Checks a name that the user typed, and converts it to the cases that the generated code needs.

use std::str::FromStr;

use anyhow::ensure;
use heck::{ToKebabCase, ToSnakeCase, ToUpperCamelCase};

const MAX_LENGTH: usize = 60;

#[derive(Clone)]
pub struct Name {
    /// In `snake_case`, for its module and its field.
    pub snake: String,
    /// In `UpperCamelCase`, for its type.
    pub camel: String,
}

impl Name {
    /// The name that the macros will store the type under.
    pub fn stored(&self) -> String {
        self.camel.to_kebab_case()
    }
}

impl FromStr for Name {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> anyhow::Result<Self> {
        let typed = typed.trim();
        ensure!(typed.len() <= MAX_LENGTH, "a name has at most {MAX_LENGTH} characters");
        ensure!(
            typed.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | ' ')),
            "{typed:?} becomes a file's name, so it can have only ASCII letters, digits, `_`, `-` \
             and spaces"
        );
        let snake = typed.to_snake_case();
        ensure!(!snake.is_empty(), "a name is missing");
        ensure!(snake.starts_with(char::is_alphabetic), "`{typed}` must begin with a letter");
        // syn knows no editions, and `gen` is a keyword only from 2024.
        ensure!(
            syn::parse_str::<syn::Ident>(&snake).is_ok() && snake != "gen",
            "`{snake}` is a Rust keyword: choose another name"
        );
        Ok(Self { camel: snake.to_upper_camel_case(), snake })
    }
}
