use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay, // here
    ship: Ship,
}

#[saga_executor(pivot, state = Order, next(Ship))]
struct Pay;

#[saga_executor(command, state = Order, in_doubt = revert)]
struct Ship;

stubs!(Pivot for Pay, Command for Ship);

fn main() {}
