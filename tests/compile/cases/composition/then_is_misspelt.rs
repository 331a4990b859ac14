use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    #[step(then = finnish)] // here
    look: Look,
    finish: Finish,
}

#[saga_executor(query, state = Order, next(_))]
struct Look;
stubs!(Query for Look);

fn main() {}
