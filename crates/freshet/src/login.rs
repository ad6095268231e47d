//! The flags with which a client logs in, and `freshet password`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use freshet_cli::{Client, Credentials, Error, Login};
use freshet_session::Role;
use freshet_tls::{KeyStore, TrustStore};

#[derive(clap::Args)]
#[command(next_help_heading = "Logging in")]
pub struct LoginArguments {
    /// For HTTP Basic authentication. Wins over a token
    #[arg(short, long, env = "FRESHET_USER")]
    user: Option<String>,
    /// Asked for if it is not given
    #[arg(short, long, env = "FRESHET_PASSWORD", hide_env_values = true, allow_hyphen_values = true)]
    password: Option<String>,
    /// An OAuth2 bearer token
    #[arg(long, env = "FRESHET_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,
    /// The authorities to trust in place of the system's, as PEM or PKCS #12
    #[arg(long, value_name = "FILE", env = "FRESHET_CA_CERT")]
    ca_cert: Option<PathBuf>,
    /// The client's certificate, as PEM or PKCS #12
    #[arg(long, value_name = "FILE", env = "FRESHET_CERT")]
    cert: Option<PathBuf>,
    /// Its PEM key, unless the same file holds it
    #[arg(long, value_name = "FILE", env = "FRESHET_KEY", requires = "cert")]
    key: Option<PathBuf>,
    /// Opens PKCS #12 files and an encrypted key
    #[arg(
        long,
        value_name = "PASSWORD",
        env = "FRESHET_STORE_PASSWORD",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    store_password: Option<String>,
}

#[derive(clap::Args)]
pub struct PasswordArguments {
    user: String,
    /// reader, writer or admin
    #[arg(long)]
    role: Role,
    /// Each step doubles the time that a guess takes
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u32).range(4..=16))]
    cost: u32,
}

impl LoginArguments {
    pub fn client(&self, url: &str) -> Result<Client, Error> {
        Client::with_login(url, self.login()?)
    }

    pub fn login(&self) -> Result<Login, Error> {
        let credentials = match (self.user.clone(), self.password.clone()) {
            (Some(user), Some(password)) => Some(Credentials::Password { user, password }),
            (Some(user), None) if io::stderr().is_terminal() => {
                Some(Credentials::Password { user, password: rpassword::prompt_password("Password: ")? })
            }
            (Some(_), None) => return Err(Error::Input("--user needs --password, or FRESHET_PASSWORD".to_owned())),
            (None, _) => self.token.as_ref().map(|token| Credentials::Token(token.trim().to_owned())),
        };
        let password = self.store_password.as_deref().unwrap_or_default();
        let trusted = self.ca_cert.as_ref().map(|file| TrustStore::read(file, password)).transpose();
        let certificate =
            self.cert.as_ref().map(|file| KeyStore::read(file, self.key.as_deref(), password)).transpose();
        let (trusted, certificate) = (trusted.map_err(Error::Input)?, certificate.map_err(Error::Input)?);
        Ok(Login { credentials, trusted, certificate, ..Login::default() })
    }
}

/// Prints a line of a password file. The password is typed twice at a terminal, or is the first line of piped input.
pub fn print_password_line(arguments: &PasswordArguments) -> Result<(), Error> {
    let password = if io::stdin().is_terminal() {
        let password = rpassword::prompt_password("Password: ")?;
        if password != rpassword::prompt_password("Again: ")? {
            return Err(Error::Input("the two passwords differ".to_owned()));
        }
        password
    } else {
        io::stdin().lines().next().transpose()?.unwrap_or_default()
    };
    let line = freshet_server::password_line(&arguments.user, &password, arguments.role, arguments.cost);
    Ok(io::Write::write_all(&mut io::stdout(), format!("{}\n", line.map_err(Error::Input)?).as_bytes())?)
}
