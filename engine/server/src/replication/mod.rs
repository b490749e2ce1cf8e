//! The snapshot half of Redis's replication protocol, which backups use.

mod transfer;

use std::io;
use std::time::Duration;

use amber_commands::Handshake;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::server::Server;
use transfer::Piece;
pub(crate) use transfer::{Transfers, run_transfers};

/// A client that waits for a snapshot gets a line feed this often.
const KEEPALIVE: Duration = Duration::from_secs(1);
/// One that takes nothing for this long is given up, as it keeps a child alive. Those that
/// share its snapshot usually wait twice as long.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn send_snapshot(
    server: &'static Server,
    stream: &mut (impl AsyncWrite + Unpin),
    handshake: Handshake,
) -> io::Result<()> {
    let mut pieces = server.shared.transfers.join(handshake.reads_mark);
    let mut send = async |bytes: &[u8]| {
        timeout(PATIENCE, async { stream.write_all(bytes).await.and(stream.flush().await) })
            .await??;
        server.shared.bytes_written.add(bytes.len());
        io::Result::Ok(())
    };
    let mut has_begun = false;
    loop {
        match timeout(KEEPALIVE, pieces.recv()).await {
            Err(_) if has_begun => {}
            Err(_) => send(b"\n").await?,
            Ok(Some(Piece::Cut { id })) if handshake.expects_answer => {
                send(format!("+FULLRESYNC {id} 0\r\n").as_bytes()).await?;
            }
            Ok(Some(Piece::Cut { .. })) => {}
            Ok(Some(Piece::Bytes(bytes))) => {
                has_begun = true;
                send(&bytes).await?;
            }
            Ok(Some(Piece::Failed(error))) if !has_begun => {
                return send(format!("-{}\r\n", error.replace(char::is_control, " ")).as_bytes())
                    .await;
            }
            Ok(Some(Piece::Failed(_)) | None) => return Ok(()),
        }
    }
}
