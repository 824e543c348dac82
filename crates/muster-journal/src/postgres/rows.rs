//! From the server's rows to the journal's types.

use tokio_postgres::Row;

use crate::{Entry, EventRow, MemoryRow, RunRow, Totals};

pub(super) type Read<T> = Result<T, tokio_postgres::Error>;

pub(super) fn count(row: &Row, column: &str) -> Read<u64> {
    row.try_get::<_, i64>(column).map(i64::unsigned_abs)
}

pub(super) fn entry(row: &Row) -> Read<Entry> {
    Ok(Entry {
        number: count(row, "number")?,
        key: row.try_get("key")?,
        seq: count(row, "seq")? as u32,
        body: row.try_get("body")?,
    })
}

pub(super) fn memory(row: &Row) -> Read<MemoryRow> {
    Ok(MemoryRow {
        id: row.try_get(0)?,
        workspace: row.try_get(1)?,
        agent: row.try_get(2)?,
        text: row.try_get(3)?,
        importance: row.try_get(4)?,
    })
}

pub(super) fn run(row: &Row) -> Read<RunRow> {
    Ok(RunRow {
        id: row.try_get("id")?,
        workspace: row.try_get("workspace")?,
        flow: row.try_get("flow")?,
        title: row.try_get("title")?,
        fleet: row.try_get("fleet")?,
        status: row.try_get("status")?,
        created: row.try_get("created")?,
        last_event: count(row, "last_event")?,
        totals: Totals {
            input_tokens: row.try_get("input_tokens")?,
            output_tokens: row.try_get("output_tokens")?,
            cost: row.try_get("cost")?,
            unpriced_calls: row.try_get("unpriced_calls")?,
            held_tokens: row.try_get("held_tokens")?,
            held_cost: row.try_get("held_cost")?,
        },
    })
}

pub(super) fn event(row: &Row) -> Read<EventRow> {
    Ok(EventRow {
        seq: count(row, "seq")?,
        time: row.try_get("time")?,
        body: row.try_get("body")?,
    })
}
