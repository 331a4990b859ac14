use saga_compile_tests::*;

#[saga_executor(pivot, state = Order, fork_each(BookHotel), wait = first)] // here
struct Pay;

fn main() {}
