use saga_compile_tests::*;

#[saga_executor(query, state = Order, fork(BookHotel), wait = any)] // here
struct Pay;

fn main() {}
