use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
    poll: Poll, // here
}

#[saga_executor(query, state = Order, next(Poll, End))]
struct Pay;

#[saga_executor(query, state = Order, next(Poll))]
struct Poll;

stubs!(Query for Pay, Query for Poll);

fn main() {}
