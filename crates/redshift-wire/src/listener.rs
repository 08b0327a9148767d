//! Accepts connections, and sees each from its first byte to its last.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use lakeyard_redshift::{Redshift, Visit};
use lakeyard_sql::Error;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::conversation::converse;
use crate::link::{self, Failure};
use crate::login::{self, Greeting};
use crate::tls::Tls;

/// Fewer if the process may open too few files. AWS's quota, which is lower, is the service's.
const SESSIONS_MAX: usize = 8000;
const LOGIN_TIME_MAX: Duration = Duration::from_secs(30);
/// How long a client may take to accept our last words.
const FAREWELL_MAX: Duration = Duration::from_secs(1);
/// A client whose machine has vanished loses its locks after about ten of these.
const KEEPALIVE: Duration = Duration::from_secs(30);

struct Server {
    redshift: Arc<Redshift>,
    namespace: String,
    tls: Tls,
    sessions: Semaphore,
    sessions_max: usize,
    stopping: CancellationToken,
}

/// Serves one namespace until `stop` resolves. Then it ends every session, which rolls it back.
pub async fn serve(
    listener: TcpListener,
    redshift: Arc<Redshift>,
    namespace: String,
    tls: Tls,
    stop: impl Future<Output = ()>,
) {
    let files = rlimit::increase_nofile_limit(SESSIONS_MAX as u64 * 8).unwrap_or(1024);
    let sessions_max = SESSIONS_MAX.min(files as usize / 8);
    // The places beyond the sessions' are for logins, refusals and cancel requests.
    let places = Arc::new(Semaphore::new(sessions_max * 3 / 2));
    let (sessions, stopping) = (Semaphore::new(sessions_max), CancellationToken::new());
    let server = Arc::new(Server { redshift, namespace, tls, sessions, sessions_max, stopping });
    let (connections, mut stop) = (TaskTracker::new(), pin!(stop));
    loop {
        let next = async { (places.clone().acquire_owned().await, listener.accept().await) };
        match tokio::select! { next = next => next, () = &mut stop => break } {
            (place, Ok((socket, peer))) => {
                let server = server.clone();
                connections.spawn(async move {
                    server.attend(socket, peer).await;
                    drop(place);
                });
            }
            (_, Err(error)) => {
                tracing::warn!(%error, "could not accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    server.stopping.cancel();
    connections.close();
    connections.wait().await;
}

impl Server {
    async fn attend(&self, socket: TcpStream, peer: SocketAddr) {
        let keepalive = TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE);
        let _only_hints =
            (socket.set_nodelay(true), SockRef::from(&socket).set_tcp_keepalive(&keepalive));

        let greeting = async {
            let (mut input, mut output) =
                login::negotiate(link::split(Box::new(socket)), &self.tls).await?;
            let greeting =
                login::greet(&mut input, &mut output, &self.redshift, &self.namespace, peer).await;
            Ok::<_, Failure>((input, output, greeting))
        };
        let greeted = self.stopping.run_until_cancelled(timeout(LOGIN_TIME_MAX, greeting)).await;
        let Some(Ok(Ok((mut input, mut output, greeting)))) = greeted else { return };

        let life = async {
            let Greeting::Login(login, visitor) = greeting? else { return Ok(()) };
            let _place = self.sessions.try_acquire().map_err(|_| {
                let cause = format!("connection limit \"{}\" exceeded", self.sessions_max);
                Error::state("53300", cause)
            })?;
            let session = self.redshift.connect(login).await?;
            let (handle, pid) = (session.handle(), session.process_id());
            let began_at = self.redshift.log_visit(&self.namespace, &visitor, Visit::Began(pid));
            let ended = tokio::select! {
                biased;
                ended = converse(session, &mut input, &mut output) => Some(ended),
                () = handle.terminated() => None,
                () = self.stopping.cancelled() => None,
            };
            self.redshift.log_visit(&self.namespace, &visitor, Visit::Ended(pid, began_at));
            let cause = "terminating connection due to administrator command";
            ended.unwrap_or_else(|| Err(Error::state("57P01", cause).into()))
        };
        // The session is gone by now, so a client that does not read holds nothing up.
        match life.await {
            Ok(()) => {}
            Err(Failure::Error(error) | Failure::Fatal(error)) => {
                output.error("FATAL", &error, None)
            }
            Err(Failure::Gone) => return,
        }
        let _ends_either_way = timeout(FAREWELL_MAX, output.close()).await;
    }
}
