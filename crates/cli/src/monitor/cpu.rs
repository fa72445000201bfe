//! CPU profiles, at the address and in the format that `go tool pprof` expects.

use std::time::Duration;

use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use pprof::protos::Message;

const SAMPLES_A_SECOND: i32 = 99;
const SECONDS: std::ops::RangeInclusive<u64> = 1..=300;

#[derive(serde::Deserialize)]
pub struct Request {
    seconds: Option<u64>,
}

pub async fn profile(Query(Request { seconds }): Query<Request>) -> Response {
    let seconds = seconds.unwrap_or(30);
    if !SECONDS.contains(&seconds) {
        return (StatusCode::BAD_REQUEST, format!("seconds must be from 1 to {}\n", SECONDS.end()))
            .into_response();
    }
    let taken = tokio::task::spawn_blocking(move || take(Duration::from_secs(seconds))).await;
    match taken.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(bytes) => ([(header::CONTENT_TYPE, "application/octet-stream")], bytes).into_response(),
        Err(error) if matches!(error.downcast_ref(), Some(pprof::Error::Running)) => {
            (StatusCode::CONFLICT, "another profile is being taken; ask again when it is done\n")
                .into_response()
        }
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}\n")).into_response(),
    }
}

fn take(length: Duration) -> anyhow::Result<Vec<u8>> {
    // Unwinding a stack that stands in one of these can deadlock.
    let profiler = pprof::ProfilerGuardBuilder::default().blocklist(&["libc", "libgcc", "pthread", "vdso"]);
    let profiler = profiler.frequency(SAMPLES_A_SECOND).build()?;
    std::thread::sleep(length);
    Ok(profiler.report().build()?.pprof()?.write_to_bytes()?)
}
