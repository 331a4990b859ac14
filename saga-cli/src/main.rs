//! `cargo saga`: scaffolding and operator commands.

fn main() {}
