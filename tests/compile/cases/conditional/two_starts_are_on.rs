use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    book: BookRoom,
    #[cfg_attr(true, start)] // here
    finish: Finish,
}

fn main() {}
