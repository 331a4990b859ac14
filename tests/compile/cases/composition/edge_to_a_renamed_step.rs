use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    look: Look,
    #[step(name = "last")]
    finish: Finish, // here
}

#[saga_executor(query, state = Order, next(Finish))]
struct Look;
stubs!(Query for Look);

fn main() {}
