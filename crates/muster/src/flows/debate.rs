use super::Steps;
use crate::Halt;
use crate::agent::Prompt;

/// Pro, then con, for each round, each seeing all so far. Then the judge's ruling.
pub(super) async fn debate(steps: &Steps, topic: &str, rounds: u32) -> Result<String, Halt> {
    let mut record = Prompt::new(format!("The motion: {topic}"));
    for round in 1..=rounds {
        let mut speeches = Vec::new();
        for (side, stance) in [("pro", "for"), ("con", "against")] {
            let prompt = record.clone().then(format!(
                "Round {round} of {rounds}. Argue {stance} the motion."
            ));
            let speech = steps
                .ask_about(&format!("debate/round/{round}/{side}"), side, prompt)
                .await?;
            speeches.push(format!("{side}: {}", speech.text));
            record = record.section(format_args!("Round {round}, {stance}"), speech.text);
        }
        if round < rounds {
            steps.between_rounds("debate", round, &speeches.join("\n\n"))?;
        }
    }
    Ok(steps
        .ask_about("debate/judge", "judge", record.then("Give your ruling."))
        .await?
        .text)
}
