use saga_compile_tests::*;

#[saga(name = "line", version = 1)]
struct Line {
    #[start]
    pay: Pay,
}

#[saga(name = "seller", version = 1)]
struct Seller {
    #[start]
    split: Split,
    line: Line,
    finish: Finish,
}

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    hold: Hold,
    seller: Seller, // here
    finish: Finish,
}

#[saga_executor(query, state = Order, fork(Seller), join = Finish, lock = notes)]
struct Hold;

#[saga_executor(query, state = Order, fork(Line), join = Finish)]
struct Split;

#[saga_executor(query, state = Order, lock = notes, until = Pay)]
struct Pay;

stubs!(Query for Hold, Query for Split, Query for Pay);

fn main() {}
