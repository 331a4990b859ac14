use saga_compile_tests::*;

#[revert_before(start_from = Finish)] // here
#[saga_executor(query, state = Order)]
struct Pay;

stubs!(Query for Pay);

fn main() {}
