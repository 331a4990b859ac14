use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
    book_room: BookRoom, // here
}

#[saga_executor(query, state = Order, next(BookRoom))]
struct Pay;

stubs!(Query for Pay);

fn main() {}
