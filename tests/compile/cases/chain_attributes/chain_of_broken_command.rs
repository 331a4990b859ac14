use saga_compile_tests::*;

#[saga_executor(command, state = Order)] // here
#[revert_after(start_from = Notify)]
struct Pay;

stubs!(Command for Pay);

#[saga_executor(revert_after, of = Pay)]
struct Notify;

impl RevertAfter for Notify {
    async fn run(&self, _: &Order, step: SubStep<Self>) -> RevertResult<Self> {
        Ok(step.complete("SENT"))
    }
}

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
    notify: Notify,
}

fn main() {}
