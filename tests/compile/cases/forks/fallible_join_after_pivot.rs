use saga_compile_tests::*;

#[saga(name = "ticket", version = 1)]
struct Ticket {
    #[start]
    issue: Issue,
}

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay, // here
    ticket: Ticket,
    finish: Finish,
}

#[saga_executor(pivot, state = Order, fork(Ticket), join = Finish)]
struct Pay;

#[saga_executor(retriable, state = Order)]
struct Issue;

stubs!(Pivot for Pay, Retriable for Issue);

fn main() {}
