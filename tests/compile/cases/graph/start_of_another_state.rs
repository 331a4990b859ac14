use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
    ship: Ship, // here
}

#[saga_executor(query, state = Room, next(Ship))]
struct Pay;

#[saga_executor(query, state = Order)]
struct Ship;

stubs!(Query for Pay, Query for Ship);

fn main() {}
