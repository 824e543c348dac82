//! How a run stands, in words.

use muster::{Gate, GateKind, Report, RunStatus, Spend};

const LISTED_GATES: usize = 10;

pub fn spend(spend: &Spend) -> String {
    let cost = spend.cost_usd.map_or_else(
        || "cost unknown".to_owned(),
        |dollars| format!("${dollars:.4}"),
    );
    format!(
        "{} tokens in, {} out, {cost}",
        spend.input_tokens, spend.output_tokens
    )
}

/// Rows in columns. The last column is not padded.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count().min(40))
            .max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
    };
    rows.iter()
        .map(|row| line(row).trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

/// The risks, the open gates, the status, and the command that goes on.
pub fn closing(report: &Report) -> String {
    let run = &report.run;
    let mut lines = match report.risks.as_slice() {
        [] => vec!["risks: none".to_owned()],
        risks => ["risks:".to_owned()]
            .into_iter()
            .chain(risks.iter().map(|risk| format!("  - {risk}")))
            .collect(),
    };
    for gate in report.gates.iter().take(LISTED_GATES) {
        let which = if report.gates.len() > 1 {
            format!("{run} --gate {}", gate.id)
        } else {
            run.clone()
        };
        lines.push(format!(
            "\ngate {}:\n{}\n\n{}\n",
            gate.id,
            gate.prompt.trim_end(),
            ways_through(gate, run, &which)
        ));
    }
    lines.extend((report.gates.len() > LISTED_GATES).then(|| {
        format!(
            "`muster show {run} --json` has all {} gates",
            report.gates.len()
        )
    }));
    lines.extend(report.error.as_ref().map(|error| {
        format!(
            "{}: {error}",
            if report.status == RunStatus::Failed {
                "error"
            } else {
                "why"
            }
        )
    }));
    lines.push(format!(
        "run {run} {}: {}",
        report.status,
        spend(&report.usage)
    ));
    match report.status {
        RunStatus::Running => lines
            .push(format!("it goes on; `muster events {run} --follow` watches it, and `muster cancel {run}` ends it")),
        RunStatus::Interrupted => lines.push(format!("go on with: muster resume {run}")),
        RunStatus::Paused if report.gates.is_empty() => lines.push(format!("go on with: muster resume {run}")),
        RunStatus::Failed => lines.push(format!("try the failed work again with: muster resume {run} --retry-failed")),
        _ => {}
    }
    lines.join("\n")
}

fn ways_through(gate: &Gate, run: &str, which: &str) -> String {
    let ways = match gate.kind {
        GateKind::Budget => vec![
            format!("resume {run} --max-tokens N"),
            format!("resume {run} --max-cost USD"),
        ],
        GateKind::Provider => vec![format!("resume {run}")],
        GateKind::Criteria => vec![format!("answer {which} -m \"CRITERIA\"")],
        GateKind::Escalation => {
            vec![
                format!("answer {which} -m \"GUIDANCE\""),
                format!("approve {which}"),
                format!("reject {which}"),
            ]
        }
        GateKind::Round => vec![format!("approve {which}"), format!("reject {which}")],
        _ => vec![
            format!("approve {which}"),
            format!("reject {which} -m \"WHY\""),
        ],
    };
    ways.iter()
        .map(|way| format!("  muster {way}"))
        .collect::<Vec<_>>()
        .join("\n")
}
