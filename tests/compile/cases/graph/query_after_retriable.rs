use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay, // here
    finish: Finish,
}

#[saga_executor(retriable, state = Order, next(Finish))]
struct Pay;

stubs!(Retriable for Pay);

fn main() {}
