use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay, // here
    ship: Ship,
}

#[saga_executor(pivot, state = Order, next(Ship))]
struct Pay;

#[saga_executor(pivot, state = Order)]
struct Ship;

stubs!(Pivot for Pay, Pivot for Ship);

fn main() {}
