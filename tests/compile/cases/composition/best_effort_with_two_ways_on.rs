use saga_compile_tests::*;

#[saga_executor(best_effort, state = Order, next(Finish, End))] // here
struct Pay;

fn main() {}
