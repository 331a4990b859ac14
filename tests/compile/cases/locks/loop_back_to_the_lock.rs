use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    hold: Hold, // here
    pay: Pay,
}

#[saga_executor(query, state = Order, next(Pay), lock = notes)]
struct Hold;

#[saga_executor(query, state = Order, next(Hold, End))]
struct Pay;

stubs!(Query for Hold, Query for Pay);

fn main() {}
