use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    split: Split, // here
    pay: Pay,
    finish: Finish,
}

#[saga_executor(query, state = Order, fork(Pay), join = Finish)]
struct Split;

#[saga_executor(query, state = Order)]
struct Pay;

stubs!(Query for Split, Query for Pay);

fn main() {}
