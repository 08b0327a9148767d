//! The server's life: lock the folder, listen, serve, and stop cleanly on Ctrl-C or SIGTERM.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use lakeyard_cli::ServerFile;
use lakeyard_redshift::DEFAULT_NAMESPACE;
use lakeyard_redshift_wire::Tls;
use lakeyard_store::{DataFolder, Store};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::keys::Keys;
use crate::options::ServeOptions;
use crate::wiring::wire;

const PG_PORT: u16 = 5439;

pub async fn run(options: ServeOptions, with_demo: bool) -> Result<()> {
    ensure!(
        options.bind.is_loopback() || options.allow_plain_text,
        "{} is not a loopback address, and the traffic is not encrypted; pass --allow-plain-text \
         if the network is private or a TLS proxy stands in front",
        options.bind
    );
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(std::io::stderr)
        .init();
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);

    let folder = DataFolder::lock(&options.data)?;
    let address = SocketAddr::new(options.bind, options.port);
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address} (--port picks another)"))?;
    let pg_listener = listen_for_redshift(options.bind, options.pg_port).await?;
    let pg_address = reachable(pg_listener.local_addr()?);
    let tls = Tls::open(&folder, options.bind, &options.domain)?;
    let store = Store::open(&folder)?;
    let keys = Keys::find(&folder)?;
    let (door, timers, redshift) = wire(&options, &folder, &store, &keys, pg_address).await?;
    let Keys { access_key_id, secret_access_key, db_password } = keys;
    let endpoint = format!("http://{}", reachable(listener.local_addr()?));
    let file = ServerFile {
        endpoint,
        access_key_id,
        secret_access_key,
        db_password,
        pg_port: pg_address.port(),
        ca_file: Some(tls.ca_file.clone()),
    };
    folder.write_private(ServerFile::NAME, &serde_json::to_string_pretty(&file)?)?;

    let (stop, stopped) = oneshot::channel::<()>();
    let serving = tokio::spawn(lakeyard_protocol::serve(listener, Arc::new(door), async {
        _ = stopped.await
    }));
    let (pg_stop, pg_stopped) = oneshot::channel::<()>();
    let pg_serving = tokio::spawn(lakeyard_redshift_wire::serve(
        pg_listener,
        redshift,
        DEFAULT_NAMESPACE.into(),
        tls,
        async { _ = pg_stopped.await },
    ));
    let (endpoint, data) = (&file.endpoint, options.data.display());
    eprintln!("lakeyard serves {endpoint} from {data}, and Redshift on {pg_address}");
    let work = async {
        if with_demo {
            lakeyard_cli::demo(&file).await?;
        }
        std::future::pending().await
    };
    let outcome: Result<()> = tokio::select! {
        failed = work => failed,
        () = timers.run() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    drop((stop, pg_stop));
    serving.await?;
    pg_serving.await?;
    store.close();
    outcome
}

/// Only a port that was asked for has to be free, so that one in use does not keep S3 from serving.
async fn listen_for_redshift(bind: IpAddr, port: Option<u16>) -> Result<TcpListener> {
    let address = SocketAddr::new(bind, port.unwrap_or(PG_PORT));
    let listener = match TcpListener::bind(address).await {
        Err(error) if port.is_none() => {
            eprintln!("cannot listen on {address} ({error}), so Redshift takes a free port");
            TcpListener::bind((bind, 0)).await
        }
        listener => listener,
    };
    listener.with_context(|| format!("cannot listen on {address} (--pg-port picks another)"))
}

/// Where a client on this machine reaches a listener.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}
