//! The journal behind a real PgBouncer, and under a role with few rights.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use muster_testkit::{Script, Turn};
use tempfile::TempDir;

use crate::desk::{Background, assert_has, until};
use crate::services::Cluster;

/// Gives the server's port, once the role `owner` has a schema in the database `ready` and no other right.
fn with_a_ready_made_schema(cluster: &Cluster) -> String {
    cluster
        .desk
        .shell(
            r#"psql "$MUSTER_JOURNAL" -v ON_ERROR_STOP=1 -c "CREATE ROLE owner LOGIN PASSWORD 'made-up'" \
                -c 'CREATE DATABASE ready' -c '\connect ready' -c 'CREATE SCHEMA muster AUTHORIZATION owner'"#,
        )
        .exits(0);
    let port = std::fs::read_to_string(cluster.folder.path().join("postgres.port"));
    port.unwrap().trim().to_owned()
}

fn start_pgbouncer(server_port: &str, folder: &TempDir) -> (Background, u16) {
    let free = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr();
    let port = free.unwrap().port();
    let server =
        format!("host=127.0.0.1 port={server_port} dbname=ready user=owner password=made-up");
    let settings = format!(
        "[databases]\nsession = {server}\ntransaction = {server} pool_mode=transaction\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
    );
    let file = folder.path().join("pgbouncer.ini");
    std::fs::write(&file, settings).unwrap();
    std::fs::set_permissions(folder, PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = Command::new("pgbouncer");
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    command
        .env_clear()
        .env("PATH", path)
        .arg("--quiet")
        .arg(file);
    if rustix::process::geteuid().is_root() {
        command.args(["--user", "postgres"]);
    }
    let pooler = Background(command.spawn().unwrap());
    until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    (pooler, port)
}

#[test]
fn a_schemas_owner_runs_through_session_pooling_and_transaction_pooling_is_refused() {
    let script = Script::turns([Turn::bash("echo ran >> log"), "done".into()]);
    let cluster = Cluster::start(script, 0, 0);
    let folder = TempDir::new().unwrap();
    let (_pooler, port) = start_pgbouncer(&with_a_ready_made_schema(&cluster), &folder);
    let through = |mode: &str, command: &str| {
        let journal = format!("postgres://owner@127.0.0.1:{port}/{mode}");
        cluster
            .desk
            .shell(&format!("MUSTER_JOURNAL={journal} muster {command}"))
    };

    through("session", "agent Go --approve bash").exits(3);
    through("session", "approve").exits(0);
    through("session", "resume").exits(0);
    let refused = through("transaction", "agent Go").exits(1);

    assert_eq!(cluster.desk.read("log"), "ran\n");
    assert_has(&refused.stderr, "use session pooling");
}
