use saga_compile_tests::*;

#[derive(serde::Serialize, serde::Deserialize)]
struct Hurry;

impl Signal<Room> for Hurry {
    fn apply(self, _: &mut Room, _: &Progress) -> Result<(), Rejected> {
        Ok(())
    }
}

#[saga(name = "shop", version = 1, signals(Hurry))] // here
struct Shop {
    #[start]
    pay: Pay,
}

#[saga_executor(query, state = Order, resume = Receipt)]
struct Pay;

stubs!(Query for Pay);

fn main() {}
