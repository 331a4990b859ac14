use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
    notify: Notify, // here
}

#[saga_executor(command, state = Order, in_doubt = revert)]
struct Pay;

#[saga_executor(revert_after, of = Pay)]
struct Notify;

stubs!(Command for Pay, RevertAfter for Notify);

fn main() {}
