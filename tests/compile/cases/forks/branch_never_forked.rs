use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    finish: Finish,
    book_hotel: BookHotel, // here
}

fn main() {}
