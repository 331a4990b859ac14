use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
    poll: Poll, // here
}

#[saga_executor(query, state = Order, next(Poll))]
struct Pay;

#[saga_executor(query, state = Order, next(Pay))]
struct Poll;

stubs!(Query for Pay, Query for Poll);

fn main() {}
