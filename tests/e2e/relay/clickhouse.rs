//! A private ClickHouse server on loopback, behind a proxy that can drop requests and responses.

use std::fs::{self, File};

use std::path::{Path, PathBuf};

use test_postgres::Proxy;

use crate::support::*;

const CONFIG: &str = include_str!("../../clickhouse.xml");
const PASSWORD_IN_URL: &str = "p%40ss%2FMARKER";

pub struct ClickHouse {
    /// Gives relays a stable port, although the server's port changes on each restart.
    pub proxy: Proxy,
    process: Option<Process>,
    port: u16,
    directory: Home,
}

impl ClickHouse {
    pub fn start() -> Self {
        let mut server = Self::stopped();
        server.restart();
        server
    }

    pub fn stopped() -> Self {
        Self { proxy: Proxy::start_for_port(0), process: None, port: 0, directory: Home::new() }
    }

    pub fn kill(&mut self) {
        self.proxy.set_upstream_port(0);
        self.process = None;
    }

    pub fn restart(&mut self) {
        self.kill();
        // Retry, because another process may bind the free port before the server does.
        let process = (0..3).find_map(|_| self.launch());
        self.process = Some(
            process.unwrap_or_else(|| panic!("ClickHouse did not start: {}", self.read_log())),
        );
        self.proxy.set_upstream_port(self.port);
    }

    pub fn url(&self) -> String {
        self.url_for_user("default")
    }

    pub fn url_for_user(&self, user: &str) -> String {
        format!("http://{user}:{PASSWORD_IN_URL}@127.0.0.1:{}", self.proxy.port())
    }

    /// The directory that contains the tables' files.
    pub fn data_path(&self) -> PathBuf {
        self.directory.join("data/data")
    }

    pub fn read_log(&self) -> String {
        read_text(self.directory.join("log"))
    }

    /// Runs `sql`, and returns one line of tab-separated values per row.
    #[track_caller]
    pub fn run_sql(&self, sql: &str) -> String {
        let agent = create_http_agent();
        let url = format!("http://127.0.0.1:{}/?password={PASSWORD_IN_URL}", self.port);
        let mut response = agent.post(url).send(sql).unwrap();
        let body = response.body_mut().read_to_vec().unwrap();
        let body = String::from_utf8_lossy(&body);
        assert!(response.status().is_success(), "{sql}: {body}");
        body.trim_end_matches('\n').into()
    }

    #[track_caller]
    pub fn count_rows(&self, from: &str) -> u64 {
        self.run_sql(&format!("SELECT count() FROM agent_bridge.{from}")).parse().unwrap()
    }

    fn launch(&mut self) -> Option<Process> {
        self.port = find_free_port();
        let config = CONFIG.replace("@port@", &self.port.to_string());
        fs::write(self.directory.join("config.xml"), config).unwrap();
        let log = File::create(self.directory.join("log")).unwrap();
        // The server exits with the test process, even if that process is killed.
        let mut command = self.directory.build_program("setpriv", "--pdeathsig KILL");
        let mut process =
            command.arg(find_server_binary()).arg("--config-file=config.xml").stderr(log).start();
        let is_ready = wait_for("ClickHouse to start or exit", || {
            if process.is_running() {
                self.read_log().contains("Ready for connections").then_some(true)
            } else {
                Some(false)
            }
        });
        is_ready.then_some(process)
    }
}

fn find_server_binary() -> PathBuf {
    let unpacked = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/clickhouse/usr/sbin");
    let path = std::env::var_os("PATH").unwrap_or_default();
    let directories = std::env::split_paths(&path).chain([unpacked]);
    let mut programs = directories.map(|directory| directory.join("clickhouse-server"));
    programs.find(|program| program.exists()).expect("ClickHouse is not installed; run tests/run")
}
