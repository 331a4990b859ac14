use saga_compile_tests::*;

#[saga(name = "line", version = 1)]
struct Line {
    #[start]
    pay: Pay,
}

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    split: Split,
    line: Line, // here
    finish: Finish,
}

#[saga_executor(query, state = Order, fork(Line), join = Finish)]
struct Split;

#[saga_executor(query, state = Order, lock = notes)]
struct Pay;

stubs!(Query for Split, Query for Pay);

fn main() {}
