use saga_compile_tests::*;

#[saga_executor(command, state = Order, in_doubt = revert)]
#[revert_after(start_from = Notify)]
struct Pay;

stubs!(Command for Pay);

#[saga_executor(revert_after, of = Pay)]
struct Notify;

impl RevertAfter for Notify {
    async fn run(&self, _: &Order, step: SubStep<Self>) -> RevertResult<Self> {
        Ok(step.pause_then_complete("SENT", None)) // here
    }
}

fn main() {}
