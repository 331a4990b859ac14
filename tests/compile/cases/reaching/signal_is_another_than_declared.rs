use saga_compile_tests::*;

#[derive(serde::Serialize, serde::Deserialize)]
struct Hurry;

impl Signal<Order> for Hurry {
    fn apply(self, _: &mut Order, _: &Progress) -> Result<(), Rejected> {
        Ok(())
    }
}

#[saga(name = "shop", version = 1, signals(Hurry))]
struct Shop {
    #[start]
    pay: Pay,
}

#[saga_executor(query, state = Order, resume = Receipt)]
struct Pay;

stubs!(Query for Pay);

struct Wait;

async fn wait(run: saga_core::Run<Shop>) {
    let _ = run.signal(Wait).await; // here
}

fn main() {}
