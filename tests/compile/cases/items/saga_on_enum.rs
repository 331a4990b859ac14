use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)] // here
enum PlaceOrder {
    #[start]
    Finish(Finish),
}

fn main() {
    let _ = PlaceOrder::Finish(Finish);
}
