use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    look: Look,
    tell: Tell<Room>, // here
}

#[saga_executor(query, state = Order, next(_))]
struct Look;
stubs!(Query for Look);

#[saga_executor(best_effort, state = S, next(_))]
struct Tell<S>(std::marker::PhantomData<S>);

impl<S: SagaState> BestEffort for Tell<S> {
    stubs!(@BestEffort);
}

fn main() {}
