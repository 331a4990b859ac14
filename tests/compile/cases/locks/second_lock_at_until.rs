use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    hold: Hold,
    pay: Pay, // here
}

#[saga_executor(query, state = Order, next(Pay), lock = notes, until = Pay)]
struct Hold;

#[saga_executor(query, state = Order, lock = notes)]
struct Pay;

stubs!(Query for Hold, Query for Pay);

fn main() {}
