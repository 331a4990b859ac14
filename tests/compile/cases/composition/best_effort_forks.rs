use saga_compile_tests::*;

#[saga_executor(best_effort, state = Order, fork(BookHotel))] // here
struct Pay;

fn main() {}
