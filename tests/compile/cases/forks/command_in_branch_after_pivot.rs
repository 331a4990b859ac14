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
    mail: Mail,
}

#[saga_executor(pivot, state = Order, fork(Ticket), join = Mail)]
struct Pay;

#[saga_executor(command, state = Order, in_doubt = revert)]
struct Issue;

#[saga_executor(retriable, state = Order)]
struct Mail;

stubs!(Pivot for Pay, Command for Issue, Retriable for Mail);

fn main() {}
