use saga_compile_tests::*;

#[revert_before] // here
#[saga_executor(command, state = Order, in_doubt = revert)]
struct Pay;

stubs!(Command for Pay);

fn main() {}
