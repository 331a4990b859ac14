use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay, // here
    ship: Ship,
    notify: Notify,
}

#[saga_executor(command, state = Order, in_doubt = revert, next(Ship))]
#[revert_after(start_from = Notify)]
struct Pay;

#[saga_executor(command, state = Order, in_doubt = revert)]
struct Ship;

#[saga_executor(revert_after, of = Ship)]
struct Notify;

stubs!(Command for Pay, Command for Ship, RevertAfter for Notify);

fn main() {}
