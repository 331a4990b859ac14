use saga_compile_tests::*;

#[saga_executor(query, state = Order, fork(Receipt), join = Finish)] // here
struct Split;

stubs!(Query for Split);

fn main() {}
