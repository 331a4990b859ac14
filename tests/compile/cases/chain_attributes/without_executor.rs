use saga_compile_tests::*;

#[revert_after(start_from = Finish)] // here
struct Pay;

fn main() {
    let _ = Pay;
}
