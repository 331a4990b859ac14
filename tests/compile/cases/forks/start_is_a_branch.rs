use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    book_hotel: BookHotel, // here
}

fn main() {}
