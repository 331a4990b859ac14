use saga_compile_tests::*;

#[saga(name = "ticket", version = 1)]
struct Ticket {
    #[start]
    issue: Issue,
}

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    split: Split, // here
    ticket: Ticket,
    finish: Finish,
}

#[saga_executor(query, state = Order, fork(Ticket), join = Finish)]
struct Split;

#[saga_executor(pivot, state = Order)]
struct Issue;

stubs!(Query for Split, Pivot for Issue);

fn main() {}
