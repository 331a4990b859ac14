use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay, // here
    close: Close,
}

#[saga_executor(query, state = Order, next(Settle))]
struct Pay;

#[saga_executor(query, state = Order, resume = Receipt)]
struct Settle;

#[saga_executor(query, state = Order, name = "settle")]
struct Close;

stubs!(Query for Pay, Query for Settle, Query for Close);

fn main() {}
