use saga_compile_tests::*;

#[saga_executor(pivot, state = Order, in_doubt = confirm)]
struct Pay;

stubs!(Pivot for Pay);

impl Confirm for Pay {
    async fn confirm(&self, _: &mut Order, step: Check<Self>) -> ConfirmResult<Self> {
        Ok(step.applied("PAID")) // here
    }
}

fn main() {}
