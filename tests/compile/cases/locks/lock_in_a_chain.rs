use saga_compile_tests::*;

#[saga_executor(command, state = Order, in_doubt = revert)]
struct Hold;

#[saga_executor(revert_after, of = Hold, lock = notes)] // here
struct Tell;

stubs!(Command for Hold, RevertAfter for Tell);

fn main() {}
