use saga_compile_tests::*;

#[saga_executor(query, state = Order)]
#[saga_executor(query, state = Order)] // here
struct Pay;

stubs!(Query for Pay);

fn main() {}
