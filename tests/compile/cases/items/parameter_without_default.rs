use saga_compile_tests::*;

#[saga_executor(query, state = Order)]
struct Pay<G>(G); // here

stubs!(Query for Pay<u64>);

fn main() {}
