use saga_compile_tests::*;

#[saga_executor(query, state = Order, fork_each(BookHotel), wait = settled, join = Collect)]
struct Split;
stubs!(Query for Split);

#[saga_executor(query, state = Order)]
struct Collect;

impl Query for Collect {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let _: Vec<Room> = step.branches::<Split>()?; // here
        Ok(step.complete("COLLECTED"))
    }
}

fn main() {}
