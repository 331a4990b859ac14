use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    #[step(then = warn)]
    hold: Hold, // here
    warn: Warn,
}

#[revert_after(start_from = Warn)]
#[saga_executor(command, state = Order, next(_), in_doubt = revert)]
struct Hold;
stubs!(Command for Hold);

#[saga_executor(revert_after, of = Hold)]
struct Warn;
stubs!(RevertAfter for Warn);

fn main() {}
