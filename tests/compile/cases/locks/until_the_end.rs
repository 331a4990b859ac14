use saga_compile_tests::*;

#[saga_executor(query, state = Order, lock = notes, until = End)] // here
struct Hold;

stubs!(Query for Hold);

fn main() {}
