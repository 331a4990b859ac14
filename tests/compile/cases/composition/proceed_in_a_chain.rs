use saga_compile_tests::*;

#[saga_executor(command, state = Order, in_doubt = revert)]
struct Hold;
stubs!(Command for Hold);

#[saga_executor(revert_after, of = Hold, next(_))] // here
struct Pay;

fn main() {}
