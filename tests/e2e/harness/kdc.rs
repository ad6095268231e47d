//! An MIT Kerberos realm of a test's own, which `scripts/setup.sh kerberos` installs the programs for.

use std::net::TcpStream;
use std::process::Command;

use tempfile::TempDir;

use super::{Process, free_port, run, wait_until};

pub const REALM: &str = "FRESHET.TEST";

pub struct Kdc {
    _process: Process,
    dir: TempDir,
}

fn tool(program: &str, dir: &TempDir) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    command.envs(["KRB5_CONFIG", "KRB5_KDC_PROFILE"].map(|name| (name, dir.path().join("krb5.conf"))));
    command
}

impl Kdc {
    /// Its tickets last for `seconds`.
    pub fn start(seconds: u64) -> Kdc {
        let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
        let folder = dir.path().display();
        let config = format!(
            "[libdefaults]
             default_realm = {REALM}
             dns_lookup_kdc = false
             dns_lookup_realm = false
             dns_canonicalize_hostname = false
             rdns = false
             qualify_shortname = \"\"
             [realms]
             {REALM} = {{
                 kdc = 127.0.0.1:{port}
                 kdc_listen = 127.0.0.1:{port}
                 kdc_tcp_listen = 127.0.0.1:{port}
                 database_name = {folder}/principals
                 key_stash_file = {folder}/stash
                 max_life = {seconds}s
             }}
             [logging]
             kdc = FILE:{folder}/log
            "
        );
        let lines: String = config.lines().map(|line| format!("{}\n", line.trim())).collect();
        std::fs::write(dir.path().join("krb5.conf"), lines).unwrap();
        run(tool("kdb5_util", &dir).args(["create", "-s", "-P", "master"]), "").success();
        let process = Process::start(tool("krb5kdc", &dir).arg("-n"));
        wait_until("the KDC listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Kdc { _process: process, dir }
    }

    /// Adds the principal, and returns the path of its keytab.
    pub fn keytab(&self, principal: &str) -> String {
        let file = self.path(&format!("{}.keytab", principal.replace('/', "-")));
        for query in [format!("addprinc -randkey {principal}"), format!("ktadd -k \"{file}\" {principal}")] {
            run(tool("kadmin.local", &self.dir).args(["-p", "root", "-q", &query]), "").success();
        }
        file
    }

    /// Its folder has `krb5.conf` and `log`.
    pub fn path(&self, file: &str) -> String {
        self.dir.path().join(file).to_str().unwrap().to_owned()
    }
}
