use saga_compile_tests::*;

#[saga_executor(query, state = Order, resume = Receipt)]
struct Review;

stubs!(Query for Review);

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    pay: Pay,
}

#[saga_executor(query, state = Order, resume = Receipt)]
struct Pay;

stubs!(Query for Pay);

async fn approve(run: saga_core::Run<Shop>, receipt: Receipt) {
    let _ = run.resume::<Review>(receipt).await; // here
}

fn main() {}
