use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    hold: Hold, // here
}

#[saga_executor(query, state = Order, lock = notes, until = Finish)]
struct Hold;

stubs!(Query for Hold);

fn main() {}
