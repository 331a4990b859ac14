use saga_compile_tests::*;

#[saga_executor(query, state = Order, next(Finnish))] // here
struct Pay;

stubs!(Query for Pay);

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
    finish: Finish,
}

fn main() {}
