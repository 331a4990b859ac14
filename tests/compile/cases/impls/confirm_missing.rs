use saga_compile_tests::*;

#[saga_executor(command, state = Order, in_doubt = confirm)] // here
struct Pay;

stubs!(Command for Pay);

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
}

fn main() {}
