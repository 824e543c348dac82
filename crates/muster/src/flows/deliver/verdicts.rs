//! The verdicts of a delivery's agents, each with when to give it.

type Verdicts = &'static [(&'static str, &'static str)];

pub(super) const PLAN_READY: &str = "PLAN_READY";
pub(super) const APPROVED: &str = "APPROVED";
pub(super) const EXECUTION_DONE: &str = "EXECUTION_DONE";
pub(super) const BLOCKED: &str = "BLOCKED";
pub(super) const PASS: &str = "PASS";
pub(super) const FINAL_ACCEPT: &str = "FINAL_ACCEPT";

pub(super) const ON_PLANNING: Verdicts = &[(PLAN_READY, "the plan is written")];
pub(super) const ON_REVIEW: Verdicts = &[
    (APPROVED, "the plan will work"),
    ("NEEDS_REVISION", "it will not"),
];
pub(super) const ON_EXECUTION: Verdicts = &[
    (EXECUTION_DONE, "the work is done"),
    (BLOCKED, "only a person can unblock you"),
];
pub(super) const ON_VERIFYING: Verdicts =
    &[(PASS, "every criterion is met"), ("FAIL", "one is not")];
pub(super) const ON_ACCEPTING: Verdicts = &[
    (FINAL_ACCEPT, "the task is done"),
    ("FINAL_REJECT", "it is not"),
];
