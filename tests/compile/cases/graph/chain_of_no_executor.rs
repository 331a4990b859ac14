use saga_compile_tests::*;

#[saga_executor(revert_after, of = Receipt)] // here
struct Notify;

stubs!(RevertAfter for Notify);

fn main() {}
