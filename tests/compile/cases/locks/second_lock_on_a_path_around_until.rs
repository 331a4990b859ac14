use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    hold: Hold,
    settle: Settle,
    pay: Pay, // here
}

#[saga_executor(query, state = Order, next(Settle, Pay), lock = notes, until = Settle)]
struct Hold;

#[saga_executor(query, state = Order, next(Pay))]
struct Settle;

#[saga_executor(query, state = Order, lock = notes)]
struct Pay;

stubs!(Query for Hold, Query for Settle, Query for Pay);

fn main() {}
