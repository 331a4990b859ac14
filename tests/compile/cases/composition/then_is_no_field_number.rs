use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop(#[start] #[step(then = 2)] Look, Finish); // here

#[saga_executor(query, state = Order, next(_))]
struct Look;
stubs!(Query for Look);

fn main() {}
