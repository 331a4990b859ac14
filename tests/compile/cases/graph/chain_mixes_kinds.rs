use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
    notify: Notify, // here
    audit: Audit,
}

#[saga_executor(command, state = Order, in_doubt = revert)]
#[revert_after(start_from = Notify)]
struct Pay;

#[saga_executor(revert_after, of = Pay, next(Audit))]
struct Notify;

#[saga_executor(revert_before, of = Pay)]
struct Audit;

stubs!(Command for Pay, RevertAfter for Notify, RevertBefore for Audit);

fn main() {}
