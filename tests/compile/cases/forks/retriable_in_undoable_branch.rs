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

#[saga_executor(command, state = Order, in_doubt = revert, fork_each(Ticket), join = Finish)]
struct Split;

#[saga_executor(retriable, state = Order)]
struct Issue;

stubs!(Command for Split, Retriable for Issue);

fn main() {}
