use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    #[step(then = finish)]
    look: Look, // here
    finish: Finish,
}

#[saga_executor(query, state = Order, next(Finish))]
struct Look;
stubs!(Query for Look);

fn main() {}
