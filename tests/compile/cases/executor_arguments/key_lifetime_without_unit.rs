use saga_compile_tests::*;

#[saga_executor(query, state = Order, key_lifetime = "24")] // here
struct Hold;

stubs!(Query for Hold);

fn main() {}
