use saga_compile_tests::*;

#[saga_executor(command, state = Order, in_doubt = confirm)]
struct Pay;

stubs!(Command for Pay);

impl Confirm for Pay {
    async fn confirm(&self, _: &mut Order, step: Check<Self>) -> ConfirmResult<Self> {
        Ok(step.applied_and_complete("PAID")) // here
    }
}

fn main() {}
