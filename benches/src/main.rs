//! Benchmarks of every interface that users call.

fn main() {}
