use saga_compile_tests::*;

#[saga_executor(query, state = Order, blocking)] // here
struct Pay;

stubs!(Query for Pay);

fn main() {}
