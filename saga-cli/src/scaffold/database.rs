//! The databases that a new crate can be written for.

use clap::ValueEnum;

#[derive(Clone, Copy, ValueEnum)]
pub enum Database {
    #[value(alias = "sqlite3")]
    Sqlite,
    #[value(aliases = ["postgresql", "pg"])]
    Postgres,
    #[value(alias = "mariadb")]
    Mysql,
}

impl Database {
    /// The store's Cargo feature, which is also the scheme of its URLs.
    pub fn feature(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "the PostgreSQL at DATABASE_URL",
            Self::Mysql => "the MySQL or MariaDB at DATABASE_URL",
        }
    }

    /// The expression with which `main` gets the URL.
    pub fn url(self, package: &str) -> String {
        match self {
            Self::Sqlite => format!("\"sqlite://{package}.db\""),
            _ => format!(
                "&std::env::var(\"DATABASE_URL\").map_err(|_| \"set DATABASE_URL to {}\")?",
                self.example_url()
            ),
        }
    }

    /// What to type before `cargo run`.
    pub fn setup(self) -> String {
        match self {
            Self::Sqlite => String::new(),
            _ => format!("export DATABASE_URL={}\n", self.example_url()),
        }
    }

    fn example_url(self) -> String {
        format!("{}://USER:PASSWORD@HOST/DATABASE", self.feature())
    }
}
