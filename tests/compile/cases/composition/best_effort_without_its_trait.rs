use saga_compile_tests::*;

#[saga_executor(best_effort, state = Order)] // here
struct Pay;

fn main() {}
