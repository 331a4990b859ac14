use saga_compile_tests::*;

#[saga_executor(query, state = Order, wait = settled)] // here
struct Pay;

fn main() {}
