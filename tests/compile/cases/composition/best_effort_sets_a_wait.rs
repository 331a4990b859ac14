use saga_compile_tests::*;

#[saga_executor(best_effort, state = Order, next(_))]
struct Remind;

impl BestEffort for Remind {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.proceed_after("REMINDED", std::time::Duration::from_hours(24))) // here
    }
}

fn main() {}
