//! The statements for agent memory.

use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};

use super::Failure;
use crate::MemoryRow;

fn memory(row: &Row<'_>) -> rusqlite::Result<MemoryRow> {
    let (id, workspace, agent, text, importance) = row.try_into()?;
    Ok(MemoryRow {
        id,
        workspace,
        agent,
        text,
        importance,
    })
}

/// The number under which an agent's memories in a workspace are indexed, once it has any.
fn scope(connection: &Connection, workspace: &str, agent: &str) -> rusqlite::Result<Option<i64>> {
    connection
        .prepare_cached("SELECT number FROM memory_scopes WHERE workspace = ? AND agent = ?")?
        .query_row([workspace, agent], |row| row.get(0))
        .optional()
}

/// The words of `terms` as the index holds them. The prefix has no vowel, so stemming still works.
fn scoped_words(scope: i64, terms: &[String]) -> impl Iterator<Item = String> {
    terms
        .iter()
        .flat_map(|term| term.split(|c: char| !c.is_alphanumeric()))
        .filter(|word| !word.is_empty())
        .map(move |word| format!("{scope}x{word}"))
}

pub(super) fn remember(
    connection: &mut Connection,
    memory: &MemoryRow,
    terms: &[String],
) -> Result<(), Failure> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let added = transaction.execute(
        "INSERT OR IGNORE INTO memories (id, workspace, agent, text, importance) VALUES (?, ?, ?, ?, ?)",
        params![memory.id, memory.workspace, memory.agent, memory.text, memory.importance],
    )?;
    if added > 0 {
        let number = transaction.last_insert_rowid();
        let scope = match scope(&transaction, &memory.workspace, &memory.agent)? {
            Some(scope) => scope,
            None => transaction
                .prepare("INSERT INTO memory_scopes (workspace, agent) VALUES (?, ?)")?
                .insert([&memory.workspace, &memory.agent])?,
        };
        let words: Vec<_> = scoped_words(scope, terms).collect();
        transaction.execute(
            "INSERT INTO memory_terms (rowid, terms) VALUES (?, ?)",
            params![number, words.join(" ")],
        )?;
    }
    Ok(transaction.commit()?)
}

pub(super) fn recall(
    connection: &Connection,
    workspace: &str,
    agent: &str,
    terms: &[String],
    limit: u32,
) -> Result<Vec<MemoryRow>, Failure> {
    let Some(scope) = scope(connection, workspace, agent)? else {
        return Ok(Vec::new());
    };
    // Each word is a quoted string, so nothing in it is read as query syntax.
    let quoted: Vec<_> = scoped_words(scope, terms)
        .map(|word| format!("\"{word}\""))
        .collect();
    if quoted.is_empty() {
        return Ok(Vec::new());
    }
    // bm25 is negative, and lower is better.
    let mut select = connection.prepare_cached(
        "SELECT id, workspace, agent, text, importance FROM memory_terms JOIN memories ON number = memory_terms.rowid
         WHERE memory_terms MATCH ? AND workspace = ? AND agent = ?
         ORDER BY bm25(memory_terms) * (0.5 + importance), number DESC LIMIT ?",
    )?;
    Ok(select
        .query_map(
            params![quoted.join(" OR "), workspace, agent, limit],
            memory,
        )?
        .collect::<Result<_, _>>()?)
}

pub(super) fn list(connection: &Connection, workspace: &str) -> Result<Vec<MemoryRow>, Failure> {
    let mut select = connection.prepare(
        "SELECT id, workspace, agent, text, importance FROM memories WHERE workspace = ? ORDER BY number DESC",
    )?;
    Ok(select
        .query_map([workspace], memory)?
        .collect::<Result<_, _>>()?)
}

pub(super) fn forget(
    connection: &mut Connection,
    workspace: &str,
    id: &str,
) -> Result<bool, Failure> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let number: Option<i64> = transaction
        .query_row(
            "DELETE FROM memories WHERE workspace = ? AND id = ? RETURNING number",
            [workspace, id],
            |row| row.get(0),
        )
        .optional()?;
    transaction.execute("DELETE FROM memory_terms WHERE rowid = ?", [number])?;
    transaction.commit()?;
    Ok(number.is_some())
}
