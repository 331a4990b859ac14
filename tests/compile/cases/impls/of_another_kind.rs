use saga_compile_tests::*;

#[saga_executor(command, state = Order, in_doubt = revert)] // here
struct Pay;

stubs!(Query for Pay);

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
}

fn main() {}
