use saga_compile_tests::*;

fn wallet(_: &Room) -> Vec<String> {
    Vec::new()
}

#[saga_executor(query, state = Order, lock = wallet)] // here
struct Hold;

stubs!(Query for Hold);

fn main() {}
