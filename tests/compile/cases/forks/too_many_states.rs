use saga_compile_tests::*;

#[saga_executor(query, state = Order, fork(BookHotel), join = Finish)]
struct Pay;

impl Query for Pay {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.fork((Room, Room), "SPLIT")) // here
    }
}

fn main() {}
