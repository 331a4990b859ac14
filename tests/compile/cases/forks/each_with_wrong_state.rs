use saga_compile_tests::*;

#[saga_executor(query, state = Order, fork_each(BookHotel), join = Finish)]
struct Pay;

impl Query for Pay {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.fork_each(vec![Order::default()], "SPLIT")) // here
    }
}

fn main() {}
