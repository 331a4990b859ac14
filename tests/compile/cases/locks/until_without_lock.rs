use saga_compile_tests::*;

#[saga_executor(query, state = Order, next(Finish), until = Finish)] // here
struct Hold;

stubs!(Query for Hold);

fn main() {}
