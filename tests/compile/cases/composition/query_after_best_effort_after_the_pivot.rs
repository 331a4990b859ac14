use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    pay: Pay, // here
    tell: Tell,
    finish: Finish,
}

#[saga_executor(pivot, state = Order, next(_))]
struct Pay;
stubs!(Pivot for Pay);

#[saga_executor(best_effort, state = Order, next(_))]
struct Tell;
stubs!(BestEffort for Tell);

fn main() {}
