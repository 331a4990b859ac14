use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    check: Look,
    hold: Hold, // here
}

#[saga_executor(query, state = Order, next(Hold))]
struct Look;

#[saga_executor(query, state = Order, lock = notes, until = Look)]
struct Hold;

stubs!(Query for Look, Query for Hold);

fn main() {}
