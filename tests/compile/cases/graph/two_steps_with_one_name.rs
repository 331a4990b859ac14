use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
    finish: Finish, // here
}

#[saga_executor(query, state = Order, name = "finish", next(Finish))]
struct Pay;

stubs!(Query for Pay);

fn main() {}
