//! `cargo saga`, run as users run it.

mod operate;
mod privacy;
mod scaffold;

use std::path::Path;

use tokio::process::Command;

struct Ran {
    code: i32,
    out: String,
    err: String,
}

fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-saga"));
    command.arg("saga").args(arguments).current_dir(folder).kill_on_drop(true);
    command.env_remove("DATABASE_URL").env_remove("SAGA_KEYS").env("SAGA_OPERATOR", "ada");
    command
}

async fn run(command: &mut Command) -> Ran {
    let output = command.output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

impl Ran {
    #[track_caller]
    fn printed(self) -> String {
        assert_eq!(self.code, 0, "{}", self.err);
        self.out
    }

    #[track_caller]
    fn refused(self, code: i32, cause: &str) {
        assert!(
            self.code == code && self.err.contains(cause),
            "{cause}: {} {}",
            self.code,
            self.err
        );
    }
}
