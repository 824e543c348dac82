//! Reads a server-sent event stream into one reply, in bounded memory.

use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use sse_stream::SseByteStream;

use crate::client::causes;
use crate::protocol::{Decoder, Progress};
use crate::{Fault, ModelError, OnText, Reply};

/// Several times what the longest output cap of any model can hold.
const REPLY_BYTES: usize = 4 << 20;
const EVENT_BYTES: usize = 4 << 20;
const STREAM_BYTES: usize = 256 << 20;

pub(crate) fn silent(idle_timeout: Duration) -> ModelError {
    ModelError::lost(
        Fault::Transient,
        format!("the server sent nothing for {idle_timeout:?}"),
    )
}

fn endless() -> ModelError {
    ModelError::lost(
        Fault::Rejected,
        "the reply passed its size limit (4 MiB) and was given up",
    )
}

pub(crate) async fn read(
    body: BoxStream<'_, reqwest::Result<Bytes>>,
    mut decoder: Box<dyn Decoder>,
    idle_timeout: Duration,
    on_text: OnText<'_>,
) -> Result<Reply, ModelError> {
    let since_event = &AtomicUsize::new(0);
    // The limits sit on the bytes: comments and half-sent events never reach the decoder.
    let bytes = stream::unfold((body, 0), |(mut body, mut total)| async move {
        let piece = match tokio::time::timeout(idle_timeout, body.next()).await {
            Err(_) => Err(silent(idle_timeout)),
            Ok(None) => return None,
            Ok(Some(Err(error))) => Err(ModelError::lost(
                Fault::Transient,
                format!("the stream broke: {}", causes(&error.without_url())),
            )),
            Ok(Some(Ok(piece))) => {
                total += piece.len();
                let pending = since_event.fetch_add(piece.len(), Relaxed);
                if pending > EVENT_BYTES || total > STREAM_BYTES {
                    Err(endless())
                } else {
                    Ok(piece)
                }
            }
        };
        Some((piece, (body, total)))
    });
    // Some servers leave out the blank line after their last event.
    let flushed = bytes
        .chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]))
        .boxed();
    let mut events = pin!(SseByteStream::new(flushed));

    while let Some(event) = events.next().await {
        since_event.store(0, Relaxed);
        let event = match event.map_err(unreadable) {
            Ok(event) => event,
            // The reply may be whole already, and then it need not be paid for twice.
            Err(error) if error.fault == Fault::Transient => {
                return decoder.finish(Progress::Open).or(Err(error));
            }
            Err(error) => return Err(error),
        };
        let Some(data) = event.data.filter(|data| !data.trim().is_empty()) else {
            continue;
        };
        let progress = decoder.event(&data, on_text).map_err(|error| ModelError {
            maybe_billed: error.maybe_billed || decoder.size() > 0,
            ..error
        })?;
        if decoder.size() > REPLY_BYTES {
            return Err(endless());
        }
        if progress == Progress::Ended {
            // Reading on to the body's end lets the connection be used again.
            let _ = tokio::time::timeout(Duration::from_millis(20), events.count()).await;
            return decoder.finish(Progress::Ended);
        }
    }
    decoder.finish(Progress::Open)
}

fn unreadable(error: sse_stream::Error) -> ModelError {
    match &error {
        sse_stream::Error::Body(cause) => cause.downcast_ref::<ModelError>().cloned(),
        _ => None,
    }
    .unwrap_or_else(|| {
        ModelError::lost(
            Fault::Transient,
            format!("the stream cannot be read: {error}"),
        )
    })
}
