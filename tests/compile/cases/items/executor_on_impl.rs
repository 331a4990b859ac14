use saga_compile_tests::*;

struct Pay;

#[saga_executor(query, state = Order)] // here
impl Pay {}

fn main() {}
