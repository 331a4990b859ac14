use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay, // here
    book_hotel: BookHotel,
}

#[saga_executor(query, state = Order, next(BookHotel))]
struct Pay;

stubs!(Query for Pay);

fn main() {}
