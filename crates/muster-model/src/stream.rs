//! Reads a server-sent event stream into one reply, in bounded memory.

use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use sse_stream::SseByteStream;

use crate::client::causes;
use crate::protocol::{Decoder, Progress};
use crate::{Fault, ModelError, OnText, Reply};

/// Several times what the longest output cap of any model can hold.
const REPLY_BYTES: usize = 4 << 20;
const EVENT_BYTES: usize = 4 << 20;
const STREAM_BYTES: usize = 256 << 20;
/// Ends a stream that keeps sending and never finishes.
pub(crate) const LONGEST_CALL: Duration = Duration::from_secs(3600);

/// Why no more events came.
enum StreamEnd {
    /// The protocol's last event arrived.
    LastEvent,
    /// The server closed the stream without one.
    Closed,
    /// The connection broke or went silent.
    Broken(ModelError),
}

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
    let end = {
        let decoding = pin!(decode_events(body, &mut *decoder, idle_timeout, on_text));
        muster_clock::timeout(LONGEST_CALL, decoding).await
    };
    let usage = Some(decoder.usage()).filter(|usage| usage.total() > 0);
    let reply = match end {
        Ok(Ok(StreamEnd::LastEvent)) => decoder.finish(Progress::Ended),
        Ok(Ok(StreamEnd::Closed)) => decoder.finish(Progress::Open),
        // The reply may be whole already, and then it need not be paid for twice.
        Ok(Ok(StreamEnd::Broken(error))) => decoder.finish(Progress::Open).or(Err(error)),
        Ok(Err(error)) => Err(error),
        Err(_) => Err(ModelError::lost(
            Fault::Rejected,
            "the reply had not ended after an hour",
        )),
    };
    reply.map_err(|error| ModelError { usage, ..error })
}

async fn decode_events(
    body: BoxStream<'_, reqwest::Result<Bytes>>,
    decoder: &mut dyn Decoder,
    idle_timeout: Duration,
    on_text: OnText<'_>,
) -> Result<StreamEnd, ModelError> {
    let bytes_since_event = AtomicUsize::new(0);
    let bytes = within_limits(body, idle_timeout, &bytes_since_event);
    // Some servers leave out the blank line after their last event.
    let blank_line = stream::iter([Ok(Bytes::from_static(b"\n\n"))]);
    let mut events = pin!(SseByteStream::new(bytes.chain(blank_line).boxed()));

    while let Some(event) = events.next().await {
        bytes_since_event.store(0, Relaxed);
        let event = match event.map_err(unreadable) {
            Ok(event) => event,
            Err(error) if error.fault == Fault::Transient => return Ok(StreamEnd::Broken(error)),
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
            return Ok(StreamEnd::LastEvent);
        }
    }
    Ok(StreamEnd::Closed)
}

/// Limits the raw bytes, because comments and half-sent events never reach the decoder.
fn within_limits<'a>(
    body: BoxStream<'a, reqwest::Result<Bytes>>,
    idle_timeout: Duration,
    bytes_since_event: &'a AtomicUsize,
) -> impl Stream<Item = Result<Bytes, ModelError>> + Send + 'a {
    stream::unfold((body, 0), move |(mut body, mut total)| async move {
        let piece = match muster_clock::timeout(idle_timeout, body.next()).await {
            Err(_) => Err(silent(idle_timeout)),
            Ok(None) => return None,
            Ok(Some(Err(error))) => Err(ModelError::lost(
                Fault::Transient,
                format!("the stream broke: {}", causes(&error.without_url())),
            )),
            Ok(Some(Ok(piece))) => {
                total += piece.len();
                let pending = bytes_since_event.fetch_add(piece.len(), Relaxed);
                if pending > EVENT_BYTES || total > STREAM_BYTES {
                    Err(endless())
                } else {
                    Ok(piece)
                }
            }
        };
        Some((piece, (body, total)))
    })
}

fn unreadable(error: sse_stream::Error) -> ModelError {
    if let sse_stream::Error::Body(cause) = &error
        && let Some(ours) = cause.downcast_ref::<ModelError>()
    {
        return ours.clone();
    }
    ModelError::lost(
        Fault::Transient,
        format!("the stream cannot be read: {error}"),
    )
}
