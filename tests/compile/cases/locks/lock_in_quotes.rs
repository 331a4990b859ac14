use saga_compile_tests::*;

#[saga_executor(query, state = Order, lock = "wallet")] // here
struct Hold;

stubs!(Query for Hold);

fn main() {}
