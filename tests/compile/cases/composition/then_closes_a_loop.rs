use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    look: Look,
    #[step(name = "again", then = look)]
    again: Look, // here
}

#[saga_executor(query, state = Order, next(_))]
struct Look;
stubs!(Query for Look);

fn main() {}
