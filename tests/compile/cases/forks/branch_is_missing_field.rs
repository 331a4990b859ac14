use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    split: Split, // here
    finish: Finish,
}

#[saga_executor(query, state = Order, fork(BookHotel), join = Finish)]
struct Split;

stubs!(Query for Split);

fn main() {}
