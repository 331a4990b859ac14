use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[cfg(false)]
    finish: Finish,
    #[start]
    pay: Pay, // here
}

#[saga_executor(query, state = Order, next(Finish))]
struct Pay;

stubs!(Query for Pay);

fn main() {}
