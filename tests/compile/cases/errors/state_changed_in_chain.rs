use saga_compile_tests::*;

#[saga_executor(command, state = Order, in_doubt = revert)]
#[revert_after(start_from = Notify)]
struct Pay;

stubs!(Command for Pay);

#[saga_executor(revert_after, of = Pay)]
struct Notify;

impl RevertAfter for Notify {
    async fn run(&self, order: &Order, step: SubStep<Self>) -> RevertResult<Self> {
        order.notes.clear(); // here
        Ok(step.complete("SENT"))
    }
}

fn main() {}
