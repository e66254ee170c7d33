//! Serves a request that another node of this process has sent, as a connection would, but with no socket.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::oneshot;

use super::connection::run_until_parked;
use crate::api::{self, Frame, KafkaApis, Peer, Reply};
use crate::config::{Address, IN_PROCESS_LISTENER, Listener, ListenerRole, Protocol};
use crate::metrics::ClientActivity;
use crate::protocol::messages::BrokerId;
use crate::security::Principal;

const SIZE_BYTES: usize = 4;

/// Both frames are without their size. The request runs as one of its broker's tasks, so that it ends with that broker,
/// and is not cut short when its caller gives up.
pub(crate) async fn serve_in_process(apis: Arc<KafkaApis>, frame: Bytes) -> io::Result<Bytes> {
    let (mut caller, response) = oneshot::channel();
    apis.shared.tasks.clone().spawn(async move {
        let answered = answer(&apis, frame, caller.closed()).await;
        let _ = caller.send(answered);
    });
    response.await.or(Err(ErrorKind::ConnectionReset))?
}

async fn answer(apis: &KafkaApis, frame: Bytes, caller_gone: impl Future<Output = ()>) -> io::Result<Bytes> {
    let peer = sibling_of(apis.shared.metadata.config().node_id);
    let mut call = api::dispatch(apis, &peer, frame).map_err(io::Error::other)?;
    let reply = tokio::select! {
        biased;
        reply = &mut call.answer => reply.map_err(io::Error::other)?,
        () = caller_gone => {
            run_until_parked(call, &peer).await;
            Reply::Never
        }
    };
    let frame = match reply {
        Reply::Now(frame) => frame,
        Reply::Later(frame) => frame.await.map_err(io::Error::other)?,
        Reply::Never => return Err(ErrorKind::UnexpectedEof.into()),
    };
    let bytes = if frame.files.is_empty() {
        frame.bytes
    } else {
        let is_cold = frame.files.iter().any(|(_, slice)| slice.is_cold);
        apis.shared.gate().read_records(is_cold, || with_files(&frame)).await?
    };
    Ok(Bytes::from(bytes).slice(SIZE_BYTES..))
}

fn with_files(Frame { bytes, files, .. }: &Frame) -> io::Result<Vec<u8>> {
    let size = bytes.len() + files.iter().map(|(_, slice)| slice.size as usize).sum::<usize>();
    let (mut whole, mut copied) = (Vec::with_capacity(size), 0);
    for (position, slice) in files {
        whole.extend_from_slice(&bytes[copied..*position]);
        let start = whole.len();
        whole.resize(start + slice.size as usize, 0);
        slice.file.read_at(&mut whole[start..], slice.position)?;
        copied = *position;
    }
    whole.extend_from_slice(&bytes[copied..]);
    Ok(whole)
}

/// Another node of the process, as this broker sees it. It has every right, and no client can pass for it.
fn sibling_of(broker_id: i32) -> Peer {
    let listener = Listener {
        name: IN_PROCESS_LISTENER.into(),
        address: Address::in_process(broker_id),
        advertised: None,
        protocol: Protocol::default(),
        role: ListenerRole::ControllerAndBrokers,
    };
    Peer {
        connection_id: u64::MAX,
        client_host: Default::default(),
        address: Ipv4Addr::LOCALHOST.into(),
        port: 0,
        principal: Principal::node().into(),
        has_token_login: false.into(),
        broker_id: BrokerId(broker_id),
        listener: listener.into(),
        advertised_host: Default::default(),
        advertised_ports: Arc::default(),
        has_reached_advertised_address: true.into(),
        activity: Arc::new(ClientActivity::new(String::new(), Ipv4Addr::LOCALHOST.into())).into(),
        parked: false.into(),
        throttle_time_ms: 0.into(),
        has_positions_from_before_reset: false.into(),
    }
}
